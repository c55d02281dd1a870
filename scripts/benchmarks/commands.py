"""How long a user waits before any training: whole commands, on few and on many ACDC scans."""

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


def unlabelled(bench: Bench) -> Iterator[Row]:
    """Ten steps on 3 labelled patients, with 60 and with 600 unlabelled scans."""
    warpseg("prepare", "acdc", bench.data / "acdc", "-o", acdc := bench.scratch / "acdc")
    scans = sorted((acdc / "train/images").glob("*.nii.gz"))
    for count in (60, 600):
        data = bench.scratch / f"with{count}"
        for folder in ("images", "labels", "unlabelled"):
            (data / folder).mkdir(parents=True)
        for scan, folder in itertools.product(scans[:6], ("images", "labels")):
            shutil.copy(acdc / "train" / folder / scan.name, data / folder)
        for number, scan in zip(range(count), itertools.cycle(scans[6:]), strict=False):
            shutil.copy(scan, data / f"unlabelled/{number}.nii.gz")
        steps = ["--max_steps", 10, "--device", bench.device]
        for work, timed in {
            "warpseg": warpseg("train", data, "-o", data / "first", *steps),
            "monai.bundle": bundle(SEGMENTATION / "train.json", data, data / "second", *steps),
        }.items():
            yield {"work": f"{work}, {count} unlabelled", "seconds": timed.seconds, "gigabytes": timed.gigabytes}
