"""ACDC (Bernard et al., 2018), from the official NIfTI layout or the h5 copy.

python data_prep/acdc.py SOURCE -o DATA [--crop 128]
"""

import os
import re
import sys
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec

from warpseg.datasets.description import SIDES
from warpseg.datasets.download import files_of, read_arrays, write_data_set
from warpseg.errors import InputError, refuse
from warpseg.published import ACDC_ORGANS
from warpseg.volumes.read import read_labels, read_volume
from warpseg.volumes.volume import Volume, header_for

_FILE = re.compile(r"(?P<case>patient(?P<patient>\d+)_frame\d+)(?P<truth>_gt)?\.(h5|nii|nii\.gz)")
_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # as the official files are stored


def _sides(images: dict[str, Path]) -> dict[str, str]:
    """The source's own split, where it has one. Otherwise by number, which spreads ACDC's five diagnoses evenly."""
    patients = {case: int(re.findall(r"\d+", case)[0]) for case in images}
    root = Path(os.path.commonpath(list(images.values())))
    folders = {
        case: next((SIDES[part.lower()] for part in file.relative_to(root).parts[::-1] if part.lower() in SIDES), "")
        for case, file in images.items()
    }
    is_official = all(side == ("test" if patients[case] > 100 else "train") for case, side in folders.items())
    if all(folders.values()) and not is_official:
        sides = folders
    elif min(patients.values()) <= 100 < max(patients.values()):  # the official test patients are 101 to 150
        sides = {case: "test" if n > 100 else "val" if n % 10 == 3 else "train" for case, n in patients.items()}
    else:
        sides = {case: "test" if n % 5 == 0 else "val" if n % 10 == 3 else "train" for case, n in patients.items()}
    first: dict[int, str] = {}
    refuse(
        [
            f"{images[case]}: its patient is in both {side} and {first[patients[case]]}. Put both frames in one."
            for case, side in sides.items()
            if first.setdefault(patients[case], side) != side
        ]
    )
    return sides


def _read(image: Path, truth: Path | None) -> tuple[Volume, np.ndarray]:
    if image.suffix == ".h5":
        voxels, labels = (array.T[..., None] for array in read_arrays(image))
        return Volume(image, voxels, _LPS, header_for(_LPS, has_spacing=False)), labels
    if truth is None:
        raise InputError(f"{image}: has no _gt file beside it. Download the labels too, or move the patient away.")
    scan, labels = read_volume(image), read_labels(truth).voxels
    if labels.shape != scan.voxels.shape:  # ACDC pairs its files voxel by voxel, whatever their headers say
        raise InputError(f"{truth}: has another shape than {image}. Download both again.")
    return scan, labels


def _centre(scan: Volume, labels: np.ndarray, side: int | None) -> tuple[Volume, np.ndarray]:
    """Of each slice, at most `side` pixels each way."""
    if side is None:
        return scan, labels
    x, y = (max(0, length - side) // 2 for length in scan.shape[:2])
    box, affine = np.s_[x : x + side, y : y + side], scan.affine @ from_matvec(np.eye(3), [x, y, 0])
    return Volume(scan.path, scan.voxels[box], affine, header_for(affine, scan.unit == "mm")), labels[box]


def prepare(source: Path, output: Path, crop: int | None = None) -> None:
    if crop is not None and crop < 32:
        raise InputError(f"--crop: {crop} pixels cannot hold a heart. Give about 128.")
    with files_of(source, _FILE) as files:
        images: dict[str, Path] = {}
        truths: dict[str, Path] = {}
        for file in files:
            match = _FILE.fullmatch(file.name)
            assert match
            if (other := (truths if match["truth"] else images).setdefault(match["case"], file)) != file:
                raise InputError(f"{file}: is the same case as {other}. Give a folder with one copy of ACDC.")
        refuse([f"{truths[case]}: has no scan beside it. Download it too." for case in truths.keys() - images.keys()])
        if not images:
            raise InputError(f"{source}: has no files like patient001_frame01.nii.gz or .h5. Give the ACDC download.")
        write_data_set(
            output, _sides(images), ACDC_ORGANS, lambda case: _centre(*_read(images[case], truths.get(case)), crop)
        )


if __name__ == "__main__":
    from warpseg.cli.main import main

    main(["prepare", "acdc", *sys.argv[1:]])
