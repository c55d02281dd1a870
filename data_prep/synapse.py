"""Synapse: BTCV's labelled abdominal CT (Landman et al., 2015), with TransUNet's split and labels.

python data_prep/synapse.py SOURCE -o DATA
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from warpseg import console
from warpseg.datasets.download import files_of, read_arrays, write_data_set
from warpseg.errors import InputError, refuse
from warpseg.published import SYNAPSE_ORGANS, SYNAPSE_WINDOW
from warpseg.volumes.read import read_labels, read_volume
from warpseg.volumes.volume import Volume, header_for

CASES = [*range(1, 11), *range(21, 41)]
TEST = (1, 2, 3, 4, 8, 22, 25, 29, 32, 35, 36, 38)
TRAINING_SLICES = 2211
AORTA, GALLBLADDER, LEFT_KIDNEY, RIGHT_KIDNEY, LIVER, PANCREAS, SPLEEN, STOMACH = range(1, 9)
FROM_BTCV = np.zeros(14, np.uint8)
FROM_BTCV[[8, 4, 3, 2, 6, 11, 1, 7]] = range(1, 9)

_RAW = re.compile(r"(img|label)(\d{4})\.nii(\.gz)?")
_COPY = re.compile(r"case(\d{4})(?:_slice(\d+)\.npz|\.npy\.h5)")
_OTHER_SET = re.compile(r"DET\d+_avg.*")
_LAS = np.diag([-1.0, 1.0, 1.0, 1.0])
_REMEDY = "Download RawData.zip from the Abdomen folder of the BTCV challenge."


def _from_btcv(file: Path, labels: np.ndarray) -> np.ndarray:
    if labels.max() >= len(FROM_BTCV):
        raise InputError(f"{file}: holds label {labels.max()}, but BTCV's end at 13. {_REMEDY}")
    return FROM_BTCV[labels]


def _read_raw(files: dict[str, Path]) -> tuple[Volume, np.ndarray]:
    scan, labels = read_volume(files["img"]), read_labels(files["label"])
    if labels.voxels.max() <= STOMACH:  # numbered again already, and mapping twice would scramble the organs
        raise InputError(f"{labels.path}: has no label above 8, so it is not BTCV's own file. {_REMEDY}")
    return scan, _from_btcv(labels.path, labels.on_grid_of(scan))


def _to_las(file: Path, image: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The copies have no header, and differ in their orders of axes and labels. The anatomy shows both."""
    where = np.nonzero(labels)
    organ, points = labels[where], np.transpose(where)

    def centre(*organs: int) -> np.ndarray:
        present = [points[organ == one].mean(0) for one in organs if one in organ]
        return np.mean(present, axis=0) if present else np.full(3, np.nan)

    left = centre(SPLEEN, LEFT_KIDNEY) - centre(LIVER, RIGHT_KIDNEY)
    front = centre(GALLBLADDER, STOMACH, PANCREAS) - centre(LEFT_KIDNEY, RIGHT_KIDNEY)
    up = centre(LIVER, SPLEEN, STOMACH) - centre(LEFT_KIDNEY, RIGHT_KIDNEY)
    z = next((axis for axis, n in enumerate(labels.shape) if labels.shape.count(n) == 1), 0)  # slices are square
    x, y = sorted({0, 1, 2} - {z}, key=lambda axis: -abs(left[axis]))

    heights = [len(np.unique(points[organ == one, z])) for one in range(9)]
    across = [RIGHT_KIDNEY, AORTA, LEFT_KIDNEY], [LIVER, PANCREAS, SPLEEN], [GALLBLADDER, STOMACH]
    places = [np.array([centre(one)[x] * np.sign(left[x]) for one in row if heights[one]]) for row in across]
    is_ordered = all((np.diff(row) > 0).all() for row in places) and np.isfinite([left, front, up]).all()
    if not is_ordered or heights[AORTA] < heights[PANCREAS]:
        raise InputError(f"{file}: its labels are not in TransUNet's order ({', '.join(SYNAPSE_ORGANS)}). {_REMEDY}")
    flips = tuple(axis for axis, way in enumerate((left[x], front[y], up[z])) if way < 0)
    return np.flip(image.transpose(x, y, z), flips), np.flip(labels.transpose(x, y, z), flips)


def _read_copy(files: dict[str, Path]) -> tuple[Volume, np.ndarray]:
    if "volume" in files:
        file = files["volume"]
        image, labels = read_arrays(file)
    else:
        slices = [files[number] for number in sorted(files, key=int)]
        file = slices[0]
        if gaps := sorted(set(range(max(map(int, files)))) - set(map(int, files))):
            raise InputError(f"{file}: slices {gaps} of its case are missing. Download the copy again.")
        images, maps = zip(*map(read_arrays, slices), strict=True)
        if len({one.shape for one in images}) > 1:
            raise InputError(f"{file}: the slices of its case differ in size. Download the copy again.")
        image, labels = np.stack(images), np.stack(maps)
    if image.ndim != 3 or not -0.01 <= image.min() <= image.max() <= 1.01:
        raise InputError(f"{file}: is not a volume scaled to 0..1, as in TransUNet's copy. {_REMEDY}")
    image, labels = _to_las(file, image, _from_btcv(file, labels) if labels.max() > STOMACH else labels)
    low, high = SYNAPSE_WINDOW
    hounsfield = np.rint(image * (high - low) + low).astype(np.int16)  # so that its models take ordinary CT
    return Volume(file, hounsfield[..., None], _LAS, header_for(_LAS, has_spacing=False)), labels[..., None]


def prepare(source: Path, output: Path) -> None:
    with files_of(source, re.compile("|".join(p.pattern for p in (_RAW, _COPY, _OTHER_SET)))) as files:
        raw: dict[int, dict[str, Path]] = defaultdict(dict)
        copy: dict[int, dict[str, Path]] = defaultdict(dict)
        for file in files:
            if match := _RAW.fullmatch(file.name):
                raw[int(match[2])][match[1]] = file
            elif match := _COPY.fullmatch(file.name):
                copy[int(match[1])][match[2] or "volume"] = file
        if not raw and not copy:
            cause = "is another data set: its files are named DET*_avg*" if files else "holds no img0001.nii.gz"
            raise InputError(f"{source}: {cause}. {_REMEDY}")
        if raw:
            missing = [f"{kind}{n:04}" for n in CASES for kind in ("img", "label") if kind not in raw[n]]
        else:
            missing = [f"case{n:04}" for n in CASES if not copy[n]]
        refuse([f"{source}: lacks {', '.join(missing)}. Download the whole set again."] * bool(missing))
        slices = sum(len(copy[n]) for n in CASES if n not in TEST)
        if not raw and slices != TRAINING_SLICES:  # a case's last slices leave no gap when they are lost
            console.progress.print(
                f"Note: {source}: has {slices} training files, and the whole copy {TRAINING_SLICES}."
            )

        def make(case: str) -> tuple[Volume, np.ndarray]:
            number = int(case.removeprefix("case"))
            return _read_raw(raw[number]) if raw else _read_copy(copy[number])

        write_data_set(output, {f"case{n:04}": "test" if n in TEST else "train" for n in CASES}, SYNAPSE_ORGANS, make)


if __name__ == "__main__":
    from warpseg.cli.main import main

    main(["prepare", "synapse", *sys.argv[1:]])
