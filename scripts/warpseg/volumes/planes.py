"""Turning a volume to one orientation and cutting it into slices, and back."""

from collections.abc import Sequence

import numpy as np
from nibabel import orientations

from warpseg.volumes.volume import Volume

PLANES = ("sagittal", "coronal", "axial")  # across the first, second and third axis
_LAS = orientations.axcodes2ornt("LAS")  # as BTCV is stored, so that Swin-Unet's checkpoints see what they know
_THICK = 1.5


class Slicing:
    """Cuts a scan in the plane it was acquired in, unless that is far from all the `known` planes."""

    def __init__(self, volume: Volume, known: Sequence[str] = PLANES[::-1]) -> None:
        stored = orientations.io_orientation(volume.affine)
        self._turn = orientations.ornt_transform(stored, _LAS)
        self._turn_back = orientations.ornt_transform(_LAS, stored)
        order = np.argsort(stored[:, 0])
        shape, spacing = np.array(volume.shape)[order], volume.spacing[order]
        # Rounded, so that a header's last digits, which differ from format to format, decide nothing.
        spacing = np.array([float(f"{value:.5g}") for value in spacing])

        thickest = int(spacing.argmax())
        direction = np.abs(volume.affine[:3, order[thickest]]) / spacing[thickest]
        is_known = any(direction[PLANES.index(plane)] > 0.5 for plane in known)
        is_thick = spacing[thickest] >= _THICK * np.median(spacing)
        if shape.min() == 1:
            self._axis = int(shape.argmin())
        elif is_thick and is_known:
            self._axis = thickest
        else:
            self._axis = PLANES.index(known[0])
        self.plane = PLANES[self._axis]
        self.resliced = bool(is_thick and self._axis != thickest and shape.min() > 1)
        self.count = int(shape[self._axis])
        self.shape: np.ndarray = np.delete(shape, self._axis)
        self.spacing: np.ndarray = np.delete(spacing, self._axis)

    def turn(self, voxels: np.ndarray) -> np.ndarray:
        return orientations.apply_orientation(voxels, self._turn)

    def cut(self, voxels: np.ndarray) -> np.ndarray:
        """x, y, z, channels to slices, channels, rows, columns: a view, not a copy."""
        return np.moveaxis(self.turn(voxels), (self._axis, 3), (0, 1))

    def join(self, slices: np.ndarray) -> np.ndarray:
        return orientations.apply_orientation(np.moveaxis(slices, (0, 1), (self._axis, 3)), self._turn_back)
