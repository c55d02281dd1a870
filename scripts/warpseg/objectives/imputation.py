"""Filling in masked regions and channels from the network's own features: a second task, or pretraining."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from monai.networks import eval_mode
from torch import Tensor, nn

from warpseg.datasets.batches import Batch
from warpseg.errors import InputError, require
from warpseg.networks.ranks import ranks
from warpseg.networks.swin_unet import SwinUNet


def _features(network: nn.Module, image: Tensor) -> Tensor:
    """(B, C, h, w): what goes into a Swin-UNet's head, or else into the last convolution."""
    is_swin, convolutions = isinstance(network, SwinUNet), [m for m in network.modules() if isinstance(m, nn.Conv2d)]
    if not is_swin and len(convolutions) < 2:
        raise InputError("network_def: imputation needs a Swin-UNet or a convolutional network. Give one of those.")
    chunks: list[Tensor] = []
    layer = network.get_submodule("head") if is_swin else convolutions[-1]
    with layer.register_forward_pre_hook(lambda _, inputs: chunks.append(inputs[0])):
        network(image)
    return torch.cat(chunks).movedim(3, 1) if is_swin else torch.cat(chunks)


def hidden_parts(image: Tensor, cells: int, share: float) -> Tensor:
    """Of `cells` × `cells` regions, that `share`. Half the samples with several channels also lose a whole one."""
    count, channels, *size = image.shape
    regions = F.interpolate((torch.rand(count, 1, cells, cells) < share).float(), size).bool()
    lost = torch.randint(2 * channels, (count, 1, 1, 1)) == torch.arange(channels)[:, None, None]
    return (regions | (lost & (channels > 1))).to(image.device)


class Imputation(nn.Module):
    """One linear layer turns each feature vector into its own pixels. The loss is their absolute error where hidden."""

    def __init__(
        self,
        network: nn.Module,
        images: Callable[[int], Batch],
        weight: float = 1.0,
        cells: int = 8,
        share: float = 0.4,
    ) -> None:
        super().__init__()
        require(type(cells) is int and cells >= 2, "cells must be a whole number from 2")
        require(0 < share < 1, "share must be between 0 and 1")
        self.images, self.weight, self.cells, self.share = images, weight, cells, share
        image = images(0)["image"][:1].to(next(network.parameters()).device)
        with eval_mode(network):
            _, width, rows, _ = _features(network, image).shape
        scale = math.ceil(image.shape[2] / rows)
        self.head = nn.Sequential(nn.Conv2d(width, image.shape[1] * scale**2, 1), nn.PixelShuffle(scale))
        self.to(image.device)

    def forward(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        image = self.images(batch["step"])["image"].to(batch["image"].device)
        hidden = hidden_parts(image, self.cells, self.share)
        filled = F.interpolate(self.head(_features(network, image * ~hidden)).float(), image.shape[2:])
        return {"imputation": self.weight * ((filled - image).abs() * hidden).sum() / hidden.sum().clamp(min=1)}


class Pretraining(nn.Module):
    """The objective `first` during the warm-up, and `then` after it."""

    def __init__(
        self, first: nn.Module, then: Callable[[nn.Module, Batch], dict[str, Tensor]], warmup: float | None = None
    ) -> None:
        super().__init__()
        require(warmup != 0, "conf_warmup must be above 0, since pretraining takes place in the warm-up")
        self.first, self.then = first, then

    def forward(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        terms = (self.first if batch["warming_up"] else self.then)(network, batch)
        if ranks() == 1:
            return terms
        # DistributedDataParallel wants a gradient for every parameter, and either objective leaves a head unused.
        nothing = sum(0 * p.flatten()[0] for p in (*network.parameters(), *self.parameters()))
        return {name: term + nothing for name, term in terms.items()}
