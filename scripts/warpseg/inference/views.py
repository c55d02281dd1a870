"""Test-time augmentation."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from warpseg.augment.warp import linear_grid, rotations

# Degrees and zoom, within what training draws. A mirror would swap left and right.
VIEWS = ((10, 1.12), (-10, 1.12), (10, 0.89), (-10, 0.89))


def mean_over_views(predict: Callable[[Tensor], Tensor], patches: Tensor) -> Tensor:
    """The logits of the patches and of each view, turned back. A view counts only for the pixels that it shows."""

    def moved(maps: Tensor, matrix: Tensor, padding: str) -> Tensor:
        grid = linear_grid(matrix.expand(len(maps), 2, 2), maps, list(maps.shape[2:]))
        return F.grid_sample(maps, grid, padding_mode=padding, align_corners=False)

    total, ones = predict(patches), torch.ones_like(patches[:1, :1])
    weight = ones
    for degrees, zoom in VIEWS:
        matrix = rotations(torch.tensor([math.radians(degrees)])) * zoom
        total = total + moved(predict(moved(patches, matrix, "border")), matrix.inverse(), "zeros")
        weight = weight + moved(ones, matrix.inverse(), "zeros")
    return total / weight
