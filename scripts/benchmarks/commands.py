"""How long a user waits before any training: whole commands, on 3 and on 300 ACDC scans."""

import itertools
from collections.abc import Iterator

from bench import Bench, Row, bundle, warpseg
from warpseg.resources import SEGMENTATION


def measure(bench: Bench) -> Iterator[Row]:
    yield {"work": "--help", "seconds": warpseg("--help").seconds}
    for count in (3, 300):
        source, data = bench.scratch / f"source{count}/train", bench.scratch / f"data{count}"
        source.mkdir(parents=True)
        scans = itertools.cycle(sorted((bench.data / "acdc/train").glob("*.h5")))  # 140 of them, so some repeat
        for number in range(count):
            (source / f"patient{number % 100 + 1:03}_frame{number // 100:02}.h5").write_bytes(next(scans).read_bytes())
        step = ["--max_steps", 1, "--val_fraction", 0, "--device", bench.device]
        for work, timed in {
            "prepare": warpseg("prepare", "acdc", source.parent, "-o", data),
            "check": warpseg("check", data),
            "train one step, warpseg": warpseg("train", data, "-o", source / "first", *step),
            "train one step, monai.bundle": bundle(SEGMENTATION / "train.json", data, source / "second", *step),
        }.items():
            yield {"work": f"{work}, {count} scans", "seconds": timed.seconds, "gigabytes": timed.gigabytes}
