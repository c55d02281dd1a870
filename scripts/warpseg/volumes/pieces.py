"""Connected pieces of labels."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy import ndimage

type Box = tuple[slice, ...]


def boxes(labels: np.ndarray) -> dict[int, Box]:
    """Each label's bounding box. Work inside it costs what the organ's size does, not the scan's."""
    by_stride = np.argsort(np.abs(labels.strides))[::-1]  # SciPy walks in C order, and NIfTI is stored the other way
    found = ndimage.find_objects(labels.transpose(*by_stride))
    return {label: tuple(box[i] for i in np.argsort(by_stride)) for label, box in enumerate(found, 1) if box}


def centred_patch(labels: np.ndarray, patch: Sequence[int]) -> Box | None:
    """The slices that hold labels and one more each way, with a patch about the labels' centre.

    None if there are no labels, or if the patch holds a whole slice.
    """
    if np.less_equal(labels.shape[1:], patch).all() or not (found := boxes((labels > 0).view(np.uint8))):
        return None
    slices, *plane = found[1]
    starts = [
        max(0, min((side.start + side.stop - size) // 2, length - size))
        for side, size, length in zip(plane, patch, labels.shape[1:], strict=True)
    ]
    return slice(max(0, slices.start - 1), slices.stop + 1), *map(slice, starts, np.add(starts, patch).tolist())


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
        if not pending:
            return
        grown: set[int] = set()
        for _, box, mask in masks(labels, pending):
            stray = strays(mask, margins[box])
            labels[box][stray], margins[box][stray] = fallback[box][stray], 0
            grown.update(np.unique(labels[box][stray]))
        pending &= grown
