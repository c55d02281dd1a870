"""Classifiers of images (B, C, H, W) that are scaled from −1 to 1."""

import itertools
import math
from collections.abc import Sequence

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from warpseg.errors import InputError, require, suggest


class SmallConvNet(nn.Sequential):
    """The network of the published consistency experiments."""

    def __init__(self, shape: Sequence[int], classes: int, hidden: int = 512) -> None:
        def stage(inputs: int, width: int) -> nn.Sequential:
            first, second = nn.Conv2d(inputs, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)
            pool = nn.MaxPool2d(2, ceil_mode=True)  # before the ReLU: the same result for a quarter of the work
            return nn.Sequential(first, nn.ReLU(True), second, pool, nn.ReLU(True), nn.Dropout2d(0.25))

        features = 64 * math.ceil(shape[1] / 4) * math.ceil(shape[2] / 4)
        dense = nn.Linear(features, hidden), nn.ReLU(True), nn.Dropout(0.5), nn.Linear(hidden, classes)
        super().__init__(stage(shape[0], 32), stage(32, 64), nn.Flatten(), *dense)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> Tensor:
        return super().forward(image.contiguous(memory_format=torch.channels_last))


class MLPSet(nn.Module):
    """Several perceptrons with two hidden layers, run as one batched product. Its own logits are their mean."""

    def __init__(self, shape: Sequence[int], classes: int, members: int = 1, hidden: int = 32) -> None:
        super().__init__()
        require(members >= 1 and hidden >= 1, "members and hidden must be at least 1")
        sizes = list(itertools.pairwise([math.prod(shape), hidden, hidden, classes]))
        self.members = members
        self.weights = nn.ParameterList((torch.rand(members, i, o) * 2 - 1) / math.sqrt(i) for i, o in sizes)
        self.biases = nn.ParameterList(torch.zeros(members, 1, o) for _, o in sizes)

    def each(self, images: Tensor) -> Tensor:
        """From a batch for each member, (M, B, C, H, W), to (M, B, classes)."""
        features = images.flatten(2)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            features = torch.baddbmm(bias, F.leaky_relu(features) if layer else features, weight)
        return features

    def forward(self, image: Tensor) -> Tensor:
        return self.each(image.expand(self.members, *image.shape)).mean(0)


class TimmClassifier(nn.Module):
    """Any of timm's models, on images resized to `size`. Building it downloads nothing: `load_timm` does."""

    def __init__(self, name: str, classes: int, size: int = 224) -> None:
        super().__init__()
        if not timm.is_model(name) or ":" in name:
            raise InputError(f"timm_model: '{name}' is not one of timm's models. {suggest(name, timm.list_models())}")
        settings = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        self.name, self.classes = name, classes
        self.size = list(settings.input_size[1:]) if settings.fixed_input_size else [size, size]
        self.model = timm.create_model(name, num_classes=classes)
        self.register_buffer("mean", torch.tensor(settings.mean)[:, None, None] * 2 - 1)
        self.register_buffer("std", torch.tensor(settings.std)[:, None, None] * 2)

    def forward(self, image: Tensor) -> Tensor:
        if list(image.shape[2:]) != self.size:
            image = F.interpolate(image, self.size, mode="bilinear", antialias=True)
        return self.model((image - self.mean) / self.std)  # type: ignore[operator]  # grey spreads over the colours


def load_timm(network: TimmClassifier, source: bool | str) -> TimmClassifier:
    """Gives it the model's pretrained weights: from the hub (true) or a file."""
    if source is False:
        return network
    file = {} if source is True else {"file": source}
    try:
        network.model = timm.create_model(network.name, True, pretrained_cfg_overlay=file, num_classes=network.classes)
    except Exception as error:  # the hub's client has no common base for its errors
        raise InputError(
            f"timm_model: the weights of {network.name} could not be loaded ({type(error).__name__}). Give its "
            "model.safetensors as --pretrained FILE, or start from random weights with --pretrained false."
        ) from error
    return network
