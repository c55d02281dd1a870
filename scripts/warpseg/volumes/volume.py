"""A scan or a label map in memory."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Self

import nibabel as nib
import numpy as np
from nibabel import affines, orientations

from warpseg.errors import InputError

NO_SPACING = b"warpseg: spacing unknown"  # in a header's description
MAX_VOXELS = 2**33
UNORIENTED = "its header gives no orientation, so its format's default is assumed. Check left and right."


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        raise InputError(
            f"{path}: claims {'×'.join(map(str, shape))} voxels, over the limit of {MAX_VOXELS:,}. "
            "If the header is right, crop or split the scan."
        )


def header_for(affine: np.ndarray, has_spacing: bool = True) -> nib.Nifti1Header:
    header = nib.Nifti1Header()
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm" if has_spacing else "unknown")
    header["descrip"] = b"" if has_spacing else NO_SPACING
    return header


@dataclass(frozen=True)
class Volume:
    path: Path
    voxels: np.ndarray  # x, y, z, then frames or channels
    affine: np.ndarray  # voxel indices to RAS millimetres
    header: nib.Nifti1Header  # the file's own geometry, which a mask inherits
    oriented: bool = True  # false if the file does not say where left and right are

    @property
    def shape(self) -> tuple[int, ...]:
        return self.voxels.shape[:3]

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def unit(self) -> str:
        return "voxel" if self.header["descrip"] == NO_SPACING else "mm"

    def frames(self, channels: int = 1) -> list[Self]:
        """The fourth axis is time where one channel is wanted, and channels otherwise."""
        if channels > 1:
            return [self]
        return [replace(self, voxels=self.voxels[..., t : t + 1]) for t in range(self.voxels.shape[3])]

    def describe_grid(self) -> str:
        centre = affines.apply_affine(self.affine, (np.array(self.shape) - 1) / 2)
        return (
            f"{'×'.join(map(str, self.shape))} voxels of {'×'.join(f'{s:.4g}' for s in self.spacing)}, "
            f"{''.join(orientations.aff2axcodes(self.affine))}, centre ({', '.join(f'{c:.1f}' for c in centre)})"
        )

    def on_grid_of(self, other: "Volume") -> np.ndarray:
        """The voxels in `other`'s order. The two must cover the same space, but for rounding."""
        if not (self.oriented and other.oriented) and self.shape == other.shape:  # only the order of voxels is known
            return self.voxels
        to_other = np.linalg.solve(other.affine, self.affine)
        turn = orientations.io_orientation(to_other)
        voxels = orientations.apply_orientation(self.voxels, turn)
        error = (to_other @ orientations.inv_ornt_aff(turn, self.shape) - np.eye(4))[:3]  # in voxels
        corners = np.array(list(product(*((0, n - 1) for n in other.shape), [1])))
        drift = np.abs(corners @ error.T).max(axis=1)
        if voxels.shape[:3] != other.shape or np.abs(error[:, :3]).max() > 0.01 or drift.min() > 0.2 or drift.max() > 1:
            raise InputError(
                f"{self.path}: does not cover the same space as {other.path} ({self.describe_grid()} against "
                f"{other.describe_grid()}). Check that they belong together, and resample one onto the other's grid."
            )
        return voxels
