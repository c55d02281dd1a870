"""How long a user waits before any training: whole commands, on 3 and on 300 ACDC scans."""

import itertools
import shutil
from collections.abc import Iterator

from bench import Bench, Row, bundle, warpseg
from warpseg.resources import SEGMENTATION


def measure(bench: Bench) -> Iterator[Row]:
    yield {"work": "--help", "seconds": warpseg("--help").seconds}
    for count in (3, 300):
        source, data = bench.scratch / f"source{count}", bench.scratch / f"data{count}"
        for side in ("train", "val"):
            (source / side).mkdir(parents=True)
        shutil.copyfile(min((bench.data / "acdc/val").glob("*.h5")), source / "val/patient001_frame01.h5")
        scans = itertools.cycle(sorted((bench.data / "acdc/train").glob("*.h5")))  # 140 of them, so some repeat
        for number in range(1, count):
            shutil.copyfile(next(scans), source / f"train/patient{1000 + number}_frame01.h5")
        step = ["--max_steps", 1, "--val_fraction", 0, "--device", bench.device]
        for work, timed in {
            "prepare": warpseg("prepare", "acdc", source, "-o", data),
            "check": warpseg("check", data),
            "train one step, warpseg": warpseg("train", data, "-o", source / "first", *step),
            "train one step, monai.bundle": bundle(SEGMENTATION / "train.json", data, source / "second", *step),
        }.items():
            yield {"work": f"{work}, {count} scans", "seconds": timed.seconds, "gigabytes": timed.gigabytes}
