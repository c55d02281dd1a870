"""Noise, blur and low resolution, drawn for each sample. Labels stay as they are."""

from collections.abc import Callable

import torch
from torch import Tensor

from warpseg.augment.draws import Share
from warpseg.datasets.batches import Batch
from warpseg.errors import require


def _filtered(image: Tensor, weights: Callable[[Tensor], Tensor]) -> Tensor:
    """Along both axes. `weights` takes an axis's positions, and gives each sample's matrix: (B, 1, new, old)."""
    rows, columns = (weights(torch.arange(side).to(image)) for side in image.shape[2:])
    return rows @ image @ columns.mT


class GaussianNoise(Share):
    moves_labels = False

    def __init__(self, deviation: float = 0.02, share: float = 1.0) -> None:
        super().__init__(share)
        require(deviation >= 0, "deviation must be at least 0")
        self.deviation = deviation

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"]
        noise = self.deviation * torch.randn_like(image)
        return batch | {"image": image + (noise if self.share == 1 else noise * self.chosen(image))}


class RandomBlur(Share):
    """Gaussian, with a deviation of up to `most` pixels."""

    moves_labels = False

    def __init__(self, most: float = 1.5, share: float = 0.25) -> None:
        super().__init__(share)
        require(most >= 0, "most must be at least 0")
        self.most = most

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"]
        sigma = (torch.rand(len(image), 1, 1, 1).to(image) * self.most * self.chosen(image)).clamp(min=1e-3)

        def weights(at: Tensor) -> Tensor:
            gaussian = (-((at - at[:, None]) / sigma).square().clamp(max=50) / 2).softmax(3)
            return gaussian * (gaussian > 1e-8)  # tiny products would be subnormal, and slow

        return batch | {"image": _filtered(image, weights)}


class LowResolution(Share):
    """Keeps pixels up to `most` apart, and interpolates linearly between them."""

    moves_labels = False

    def __init__(self, most: float = 2.5, share: float = 0.25) -> None:
        super().__init__(share)
        require(most >= 1, "most must be at least 1")
        self.most = most

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"]
        stride = 1 + torch.rand(len(image), 1, 1, 1).to(image) * (self.most - 1) * self.chosen(image)

        def weights(at: Tensor) -> Tensor:
            cell = (at[:, None] / stride).floor()
            before, after = ((edge * stride).round().clamp(max=len(at) - 1) for edge in (cell, cell + 1))
            along = (at[:, None] - before) / (after - before).clamp(min=1)
            return (at == before) * (1 - along) + (at == after) * along

        return batch | {"image": _filtered(image, weights)}
