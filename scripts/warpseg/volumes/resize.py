"""Resizing slices, as one sparse product per axis."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import ndimage, sparse


@lru_cache(maxsize=64)
def _weights(old: int, new: int, spline: bool) -> sparse.csr_array:
    if spline:
        weights = ndimage.zoom(np.eye(old), (new / old, 1), order=3, mode="mirror")
        weights[np.abs(weights) < 1e-6] = 0
    else:
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        weights = np.maximum(0, 1 - np.abs(np.arange(old) - centres[:, None]) / max(1, old / new))
        weights /= weights.sum(axis=1, keepdims=True)
    return sparse.csr_array(weights.astype(np.float32))


def resize(slices: np.ndarray, shape: Sequence[int], spline: bool = False) -> np.ndarray:
    """Resizes the last two axes: linearly and without aliasing, or by SciPy's cubic `zoom`, as Swin-Unet does."""
    for axis in (-1, -2):
        lines = np.moveaxis(slices, axis, 0)
        resized = _weights(len(lines), shape[axis], spline) @ lines.reshape(len(lines), -1)
        slices = np.moveaxis(resized.reshape(-1, *lines.shape[1:]), 0, axis)
    return slices


def resize_labels(slices: np.ndarray, shape: Sequence[int], spline: bool = False) -> np.ndarray:
    """Nearest neighbours on the same grid as `resize`."""
    for axis in (-1, -2):
        old, new = slices.shape[axis], shape[axis]
        centres = np.linspace(0.5, old - 0.5, new) if spline else (np.arange(new) + 0.5) * old / new
        slices = slices.take(centres.astype(int), axis)
    return slices
