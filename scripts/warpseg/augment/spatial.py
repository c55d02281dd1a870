"""Rotation, scale, turns, shifts and crops, for whole batches. Label maps move with the image."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from warpseg.augment.draws import factors, uniform
from warpseg.augment.warp import linear_grid, rotations, spacing_of, warp
from warpseg.datasets.batches import Batch
from warpseg.errors import require


def _moved(batch: Batch, theta: Tensor) -> Batch:
    """`theta` (B, 2, 3) is as for `affine_grid`."""
    image = batch["image"]
    return warp(batch, F.affine_grid(theta.to(image), list(image.shape), align_corners=False), "reflection")


def _zoomed(batch: Batch, zoom: Tensor) -> Batch:
    return batch | {"spacing": spacing_of(batch) * zoom[:, None].to(batch["image"])}


class RandomAffine:
    """Rotates and scales each image, and cuts out its centre at `size`, if one is given. It never mirrors."""

    moves_labels = True

    def __init__(self, size: list[int] | None = None, degrees: float = 20.0, scale: float = 1.3) -> None:
        require(degrees >= 0 and scale >= 1, "degrees must be at least 0, and scale at least 1")
        self.size, self.degrees, self.scale = size, degrees, scale

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"]
        zoom = factors(len(image), self.scale)
        matrix = rotations(uniform(len(image), math.radians(self.degrees))) * zoom[:, None, None]
        return _zoomed(warp(batch, linear_grid(matrix, image, list(self.size or image.shape[2:]))), zoom)


class RandomTurn:
    """Swin-Unet's augmentation of square slices: half get quarter turns and a flip, a quarter a small rotation."""

    moves_labels = True

    def __init__(self, degrees: float = 20.0) -> None:
        self.degrees = degrees

    def __call__(self, batch: Batch) -> Batch:
        image, spacing = batch["image"], spacing_of(batch)
        draw = torch.rand(len(image))
        turned, rotated = draw < 0.5, draw >= 0.75
        quarters = torch.randint(4, draw.shape) * turned
        matrix = rotations(quarters * math.pi / 2 + uniform(len(image), math.radians(self.degrees)) * rotated)
        matrix[turned, 0] *= -1  # after a random quarter turn, one flip stands for either
        swapped = (quarters % 2 == 1).to(image.device)[:, None]
        spacing = torch.where(swapped, spacing.flip(1), spacing)
        return warp(batch, linear_grid(matrix, image, list(image.shape[2:])), "zeros") | {"spacing": spacing}


class QuarterTurn:
    """Anticlockwise. An oblong image is stretched to keep its shape."""

    moves_labels = True

    def __call__(self, batch: Batch) -> Batch:
        return _moved(batch, torch.tensor([[0.0, -1, 0], [1, 0, 0]]).expand(len(batch["image"]), 2, 3))


class RandomShift:
    """By whole pixels, up to that `share` of the image's side either way."""

    moves_labels = True

    def __init__(self, share: float = 0.0625) -> None:
        require(0 <= share <= 1, "share must be from 0 to 1")
        self.share = share

    def __call__(self, batch: Batch) -> Batch:
        count, _, rows, columns = batch["image"].shape
        theta = torch.eye(2, 3).repeat(count, 1, 1)
        for axis, side in enumerate((columns, rows)):
            most = round(self.share * side)
            theta[:, axis, 2] = torch.randint(-most, most + 1, (count,)) * 2 / side
        return _moved(batch, theta)


class RandomCrop:
    """Enlarges a part of each image to the whole. The part's sides are at least `smallest` of the image's."""

    moves_labels = True

    def __init__(self, smallest: float = 0.7) -> None:
        require(0 < smallest <= 1, "smallest must be above 0, and at most 1")
        self.smallest = smallest

    def __call__(self, batch: Batch) -> Batch:
        count = len(batch["image"])
        side = torch.empty(count, 1, 1).uniform_(self.smallest, 1)
        centre = uniform(2 * count, 1).view(count, 2, 1) * (1 - side)
        return _zoomed(_moved(batch, torch.cat([torch.eye(2) * side, centre], 2)), side.flatten())
