"""Seconds per slice for training and segmenting in float32, beside a plain implementation in the same run.

    python scripts/benchmarks/speed.py YARDSTICK

YARDSTICK is a script with the commands `step [--guided]` and `segment SCAN MASK`, each of which prints its seconds
last. Both sides run the published network at 224×224 with 9 classes, and neither counts its imports.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from warpseg.data_prep.phantoms import phantom

from warpseg.console import print_table

SLICES, BATCH = 120, 24
_TIMED_SEGMENT = """
import sys, time, warpseg
from warpseg.cli.main import main
[getattr(warpseg, name) for name in warpseg.__all__]
start = time.perf_counter()
main(sys.argv[1:])
print(time.perf_counter() - start)
"""


def last_word(*words: object) -> str:
    return subprocess.run(
        [sys.executable, *map(str, words)], check=True, capture_output=True, text=True
    ).stdout.split()[-1]


def make_data(folder: Path) -> Path:
    scan, labels = phantom(0, (512, 512, SLICES))
    labels[: 512 // 2] += 4 * (labels[: 512 // 2] > 0).astype(np.uint8)
    labels[:8, 0, 0, 0] = range(1, 9)  # all nine classes
    for kind, voxels in (("images", scan.voxels), ("labels", labels)):
        (folder / kind).mkdir(parents=True)
        nib.save(nib.Nifti1Image(voxels[..., 0], scan.affine), folder / kind / "scan.nii.gz")
    return folder / "images/scan.nii.gz"


def train(data: Path, run: Path, *settings: object) -> float:
    """Data loading and augmentation included. The first step warms up, and the last one saves."""
    common = ["--config", "published", "--precision", "fp32", "--device", "cpu", "--max_steps", 5]
    last_word("-m", "warpseg", "train", data, "-o", run, *common, *settings)
    with (run / "history.csv").open() as history:
        ends = [float(row["seconds"]) for row in csv.DictReader(history)]
    return float(np.median(np.diff(ends[:-1]))) / BATCH


def measure(yardstick: Path, scan: Path, folder: Path) -> dict[str, tuple[float, float]]:
    data, run = scan.parents[1], folder / "plain"
    guided = ["--config", "hard", "--conf_warmup", 0]
    segment = ["segment", run, scan, "-o", folder / "masks", "--precision", "fp32", "--device", "cpu"]
    return {
        "training": (float(last_word(yardstick, "step")), train(data, run)),
        "guided training": (float(last_word(yardstick, "step", "--guided")), train(data, folder / "guided", *guided)),
        "segmenting, file to file": (
            float(last_word(yardstick, "segment", scan, folder / "mask.nii.gz")) / SLICES,
            float(last_word("-c", _TIMED_SEGMENT, *segment)) / SLICES,
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("yardstick", type=Path)
    parser.add_argument("--rounds", type=int, default=1, help="the median of so many is shown")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scan = make_data(Path(scratch, "data"))
        rounds = [measure(args.yardstick, scan, Path(scratch, str(index))) for index in range(args.rounds)]
    rows = []
    for work in rounds[0]:
        theirs, ours = (statistics.median(one[work][side] for one in rounds) for side in (0, 1))
        rows.append([work, f"{theirs:.3f}", f"{ours:.3f}", f"{theirs / ours:.2f}×"])
    print_table(["seconds per slice", "yardstick", "warpseg", "ratio"], rows)


if __name__ == "__main__":
    main()
