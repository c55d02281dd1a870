"""Made-up CT scans of the sizes to be timed, with Synapse's nine classes."""

from pathlib import Path

import nibabel as nib
import numpy as np
from warpseg.data_prep.phantoms import phantom


def enlarged(voxels: np.ndarray, affine: np.ndarray, shape: tuple[int, int, int]) -> nib.Nifti1Image:
    scale = np.divide(voxels.shape, shape)
    for axis in range(3):
        voxels = voxels.take((np.arange(shape[axis]) * scale[axis]).astype(int), axis)
    return nib.Nifti1Image(np.asfortranarray(voxels), affine @ np.diag([*scale, 1]))


def write_case(folder: Path, seed: int, slices: int) -> Path:
    """Writes a scan of 512×512×`slices` and its labels, and returns the scan's path."""
    scan, labels = phantom(seed)
    labels[:, :, 12:] += 4 * (labels[:, :, 12:] > 0).astype(np.uint8)
    for kind, voxels in (("labels", labels), ("images", scan.voxels)):
        image = enlarged(voxels[..., 0], scan.affine, (512, 512, slices))
        if kind == "images":  # without noise in each voxel, the file would be unusually quick to unpack
            image.dataobj[...] += np.random.default_rng(seed).integers(-15, 16, image.shape[::-1], np.int8).T
        (folder / kind).mkdir(parents=True, exist_ok=True)
        nib.save(image, folder / kind / f"case{seed}.nii.gz")
    return folder / "images" / f"case{seed}.nii.gz"


def write_cases(folder: Path, count: int) -> Path:
    for seed in range(count):
        write_case(folder, seed, 25)
    return folder
