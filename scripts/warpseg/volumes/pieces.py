"""Connected pieces of labels."""

from collections.abc import Collection, Iterator

import numpy as np
from scipy import ndimage

Box = tuple[slice, ...]


def boxes(labels: np.ndarray) -> dict[int, Box]:
    """Each label's bounding box. Work inside it costs what the organ's size does, not the scan's."""
    by_stride = np.argsort(np.abs(labels.strides))[::-1]  # SciPy walks in C order, and NIfTI is stored the other way
    found = ndimage.find_objects(labels.transpose(by_stride))
    return {label: tuple(box[i] for i in np.argsort(by_stride)) for label, box in enumerate(found, 1) if box}


def strays(mask: np.ndarray) -> np.ndarray:
    """All of a mask but its largest piece. Voxels that touch at a corner are joined."""
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return mask & (pieces != np.bincount(pieces[mask]).argmax())


def masks(labels: np.ndarray, wanted: Collection[int] | None = None) -> Iterator[tuple[int, Box, np.ndarray]]:
    for label, box in boxes(labels).items():
        if wanted is None or label in wanted:
            yield label, box, labels[box] == label


def keep_largest(labels: np.ndarray, single: Collection[int]) -> None:
    """Clears, in place, all but the largest piece of each of the `single` labels."""
    for _, box, mask in masks(labels, single) if single else ():
        labels[box][strays(mask)] = 0
