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


def strays(mask: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """All of a mask but its heaviest piece. Voxels that touch at a corner are joined."""
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[mask], None if weights is None else weights[mask])
    return mask & (pieces != 1 + sizes[1:].argmax())


def masks(labels: np.ndarray, wanted: Collection[int] | None = None) -> Iterator[tuple[int, Box, np.ndarray]]:
    for label, box in boxes(labels).items():
        if wanted is None or label in wanted:
            yield label, box, labels[box] == label


def keep_largest(labels: np.ndarray, single: Collection[int], seconds: np.ndarray, margins: np.ndarray) -> None:
    """Leaves each of the `single` labels one piece, in place. `margins` is used up.

    Voxels count by the network's margin, or a large doubtful blob would win over the organ itself. The other
    pieces go to the network's second choice, so a patch of "left kidney" in the right one leaves no hole.
    """
    pending = set(single)
    for fallback in (seconds, np.broadcast_to(0, labels.shape)):
        grown: set[int] = set()
        for _, box, mask in masks(labels, pending):
            stray = strays(mask, margins[box])
            labels[box][stray], margins[box][stray] = fallback[box][stray], 0
            grown.update(np.unique(labels[box][stray]))
        pending &= grown
