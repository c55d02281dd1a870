"""Rotation, scale and turns, for whole batches."""

import math

import torch

from warpseg.augment.warp import linear_grid, rotations, uniform, warp
from warpseg.datasets.batches import Batch
from warpseg.errors import require


class RandomAffine:
    """Rotates and scales each slice, and cuts out its centre at `size`. It never mirrors."""

    def __init__(self, size: list[int], degrees: float = 20.0, scale: float = 1.3) -> None:
        require(degrees >= 0 and scale >= 1, "degrees must be at least 0, and scale at least 1")
        self.size, self.degrees, self.scale = list(size), degrees, scale

    def __call__(self, batch: Batch) -> Batch:
        count = len(batch["image"])
        zoom = uniform(count, math.log(self.scale)).exp()
        matrix = rotations(uniform(count, math.radians(self.degrees))) * zoom[:, None, None]
        spacing = batch["spacing"] * zoom[:, None].to(batch["spacing"])
        return warp(batch, linear_grid(matrix, batch["image"], self.size)) | {"spacing": spacing}


class RandomTurn:
    """Swin-Unet's augmentation of square slices: half get quarter turns and a flip, a quarter a small rotation."""

    def __init__(self, degrees: float = 20.0) -> None:
        self.degrees = degrees

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"]
        draw = torch.rand(len(image))
        turned, rotated = draw < 0.5, draw >= 0.75
        quarters = torch.randint(4, draw.shape) * turned
        matrix = rotations(quarters * math.pi / 2 + uniform(len(image), math.radians(self.degrees)) * rotated)
        matrix[turned, 0] *= -1  # after a random quarter turn, one flip stands for either
        swapped = (quarters % 2 == 1).to(image.device)[:, None]
        spacing = torch.where(swapped, batch["spacing"].flip(1), batch["spacing"])
        return warp(batch, linear_grid(matrix, image, list(image.shape[2:])), "zeros") | {"spacing": spacing}
