"""Training the autoencoder of generative augmentation, beside the network."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn

from warpseg.augment.generative import regenerated
from warpseg.datasets.batches import Batch
from warpseg.errors import require


class Reconstruction(nn.Module):
    """The `generator` learns to give back the `images` from codes with a little noise, which keeps its codes smooth."""

    def __init__(self, generator: nn.Module, images: Callable[[int], Batch], deviation: float = 0.1) -> None:
        super().__init__()
        require(deviation >= 0, "deviation must be at least 0")
        self.generator, self.images, self.deviation = generator, images, deviation

    def forward(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        image = self.images(batch["step"])["image"].to(batch["image"].device)
        return {"reconstruction": F.l1_loss(regenerated(self.generator, image, self.deviation), image)}
