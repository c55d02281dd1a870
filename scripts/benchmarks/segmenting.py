"""Segmenting a CT of 512×512 slices, file to file."""

from collections.abc import Iterator
from pathlib import Path

from bench import Bench, Row, against, bundle, medians, python, warpseg
from inputs import write_case, write_cases

# The yardstick's own figure leaves out its imports.
_AFTER_IMPORTS = """
import sys, time, warpseg
from warpseg.cli.main import main
[getattr(warpseg, name) for name in warpseg.__all__]
start = time.perf_counter()
main(sys.argv[1:])
print(time.perf_counter() - start)
"""


def _round(bench: Bench, published: Path, default: Path, scan: Path) -> Iterator[Row]:
    masks, device = bench.scratch / "masks", ["--device", bench.device]
    plain = python(bench.yardstick, "segment", scan, bench.scratch / "plain.nii.gz", *device)
    for run, precision in [(published, "fp32"), (published, "auto"), (default, "auto")]:
        work, command = f"120 slices, {run.name} network, {precision}", ["segment", run, scan, "-o", masks, *device]
        ours = python("-c", _AFTER_IMPORTS, *command, "--precision", precision)
        yield against(f"{work}, after imports", ours.figure, "yardstick", plain.figure, gigabytes=ours.gigabytes)
    for name, whole in {
        "published network, warpseg": warpseg("segment", published, scan, "-o", masks, *device),
        "default network, warpseg": warpseg("segment", default, scan, "-o", masks, *device),
        "default network, monai.bundle": bundle(default / "configs/inference.json", scan, masks, *device),
    }.items():
        yield against(f"120 slices, {name}", whole.seconds, "yardstick", plain.seconds, gigabytes=whole.gigabytes)


def measure(bench: Bench) -> Iterator[Row]:
    data, masks, device = write_cases(bench.scratch / "data", 3), bench.scratch / "masks", ["--device", bench.device]
    published, default = bench.scratch / "published", bench.scratch / "default"
    warpseg("train", data, "-o", published, "--config", "published", "--max_steps", 3, "--batch_size", 4)
    warpseg("train", data, "-o", default, "--max_steps", 60, "--val_fraction", 0)  # enough to find organs
    scan = write_case(bench.scratch / "120", 100, 120)
    yield from medians(_round(bench, published, default, scan) for _ in bench.seeds)

    long = python("-c", _AFTER_IMPORTS, "segment", default, write_case(data, 101, 1400), "-o", masks, *device)
    work = "1400 slices, default network, auto, after imports"
    yield {"work": work, "seconds": long.figure, "gigabytes": long.gigabytes}
