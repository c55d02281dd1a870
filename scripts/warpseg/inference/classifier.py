"""Running a classifier over many images."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from warpseg.datasets.images import Images, scaled
from warpseg.networks.hardware import autocast
from warpseg.networks.ranks import from_all, rank, ranks


class ImageInferer:
    """Takes pixels in 8 bits, and gives each class's probability."""

    def __init__(self, device: torch.device, precision: str = "auto", batch_size: int = 64) -> None:
        self.device, self.precision, self.batch_size = device, precision, batch_size

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray, network: nn.Module) -> Tensor:
        with autocast(self.device, self.precision):
            return network(torch.from_numpy(scaled(pixels)).to(self.device)).float().softmax(-1).cpu()

    def over(self, images: Images, network: nn.Module) -> np.ndarray:
        starts = range(0, len(images), self.batch_size)
        return torch.cat([self(images[start : start + self.batch_size].read(), network) for start in starts]).numpy()


class Accuracy:
    """The share of the validation images that are classified rightly, during training."""

    name = "val_accuracy"

    def __init__(self, images: Images, inferer: ImageInferer) -> None:
        self.images, self.inferer, self.size = images, inferer, len(images)
        self.work = math.ceil(len(images) / ranks()) * math.prod(images.pixels.shape[2:])

    def __call__(self, network: nn.Module, share: float) -> dict[str, float]:
        count = max(1, round(share * len(self.images)))
        chosen = self.images[np.random.default_rng(0).permutation(len(self.images))[:count][rank() :: ranks()]]
        right = (self.inferer.over(chosen, network).argmax(1) == chosen.labels).sum() if len(chosen) else 0
        return {self.name: sum(from_all(int(right))) / count}
