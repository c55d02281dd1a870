"""Resizing slices, as one sparse product per axis."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import ndimage, sparse


def _centres(old: int, new: int) -> np.ndarray:
    """Of the new pixels, in old pixels."""
    return (np.arange(new) + 0.5) * old / new - 0.5


@lru_cache(maxsize=64)
def _weights(old: int, new: int, spline: bool) -> sparse.csr_array:
    if spline:
        weights = ndimage.zoom(np.eye(old), (new / old, 1), order=3, mode="mirror")
        weights[np.abs(weights) < 1e-6] = 0
    else:
        weights = np.maximum(0, 1 - np.abs(np.arange(old) - _centres(old, new)[:, None]) / max(1, old / new))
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


def _neighbours(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel, the old one before its centre, and how far the centre lies towards the next."""
    before, share = np.divmod(_centres(old, new).clip(0, old - 1), 1)
    return before.astype(int), share


def resize_votes(labels: np.ndarray, margins: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resizes one slice: each pixel's four neighbours vote, by their nearness and by the margin their label won by.

    A border between two classes then lies where interpolating their logits would put it, and only borders cost time.
    """
    (rows, down), (columns, right) = map(_neighbours, labels.shape, shape)
    labels, margins = (np.pad(one, (0, 1), "edge") for one in (labels, margins))
    own = labels[:-1, :-1]
    at_border = (own != labels[1:, :-1]) | (own != labels[:-1, 1:]) | (own != labels[1:, 1:])
    resized = own.take(columns, 1)[rows]
    y, x = np.divmod(np.flatnonzero(at_border.take(columns, 1)[rows]), shape[1])
    below, beside = np.array([[0], [0], [1], [1]]), np.array([[0], [1], [0], [1]])
    corners = rows[y] + below, columns[x] + beside  # 4, pixels
    votes = np.abs(1 - below - down[y]) * np.abs(1 - beside - right[x]) * (margins[corners].astype(float) + 1e-6)
    voters = labels[corners]
    resized[y, x] = np.choose(((voters[:, None] == voters) * votes).sum(1).argmax(0), voters)
    return resized
