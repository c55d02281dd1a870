"""Whether a network can take the images that it is to train on."""

from collections.abc import Sequence

import torch
from monai.networks import eval_mode
from torch import nn

from warpseg.errors import InputError


def check_fit(network: nn.Module, channels: int, patch: Sequence[int]) -> None:
    """Most convolutional networks need sides that halve evenly at each level."""
    image = torch.zeros(1, channels, *patch).to(next(network.parameters()))
    try:
        with eval_mode(network):
            network(image)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"patch_size: {type(network).__name__} cannot take {'×'.join(map(str, image.shape[1:]))} "
            f"({str(error).splitlines()[0]}). Try a multiple of 16 or 32, and check network_def."
        ) from error
