"""Changes of brightness and colour, for whole batches. Labels stay as they are."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from warpseg.augment.draws import factors, uniform
from warpseg.augment.warp import rotations
from warpseg.datasets.batches import Batch
from warpseg.errors import require

_TO_YIQ = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def value_range(image: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's lowest value, and the span from there to its highest: (B, C, 1, 1)."""
    low = image.amin((2, 3), keepdim=True)
    return low, (image.amax((2, 3), keepdim=True) - low).clamp(min=1e-6)


class RandomIntensity:
    """Gamma and gain, each up to the given factor either way, and a smooth bias field of log-deviation `bias`."""

    moves_labels = False

    def __init__(self, gamma: float = 1.8, gain: float = 1.3, bias: float = 0.3) -> None:
        require(min(gamma, gain) >= 1 and bias >= 0, "gamma and gain must be at least 1, and bias at least 0")
        self.gamma, self.gain, self.bias = gamma, gain, bias

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"]
        low, span = value_range(image)
        knots = torch.randn(len(image), 1, 3, 3).to(image) * self.bias
        field = F.interpolate(knots, image.shape[2:], mode="bicubic", align_corners=True).exp()
        gamma, gain = (factors(low.numel(), limit).view_as(low).to(image) for limit in (self.gamma, self.gain))
        return batch | {"image": ((image - low) / span) ** gamma * span * gain * field + low}


class Brighten:
    """A fixed change of contrast and brightness, clipped to a picture's range."""

    moves_labels = False

    def __init__(self, contrast: float = 1.2, brightness: float = 0.1) -> None:
        self.contrast, self.brightness = contrast, brightness

    def __call__(self, batch: Batch) -> Batch:
        return batch | {"image": (batch["image"] * self.contrast + self.brightness).clamp(-1, 1)}


class ColourJitter:
    """For pictures: brightness, contrast and saturation by up to that factor either way, and hue by `degrees`.

    torchvision's draws once for a whole batch.
    """

    moves_labels = False

    def __init__(
        self, brightness: float = 1.3, contrast: float = 1.3, saturation: float = 1.5, degrees: float = 15.0
    ) -> None:
        require(min(brightness, contrast, saturation) >= 1, "brightness, contrast and saturation must be at least 1")
        require(degrees >= 0, "degrees must be at least 0")
        self.limits, self.degrees = (brightness, contrast, saturation), degrees

    def __call__(self, batch: Batch) -> Batch:
        image, count = batch["image"] + 1, len(batch["image"])  # black is 0
        brightness, contrast, saturation = (factors(count, limit)[:, None, None] for limit in self.limits)
        if image.shape[1] == 3:
            chroma = torch.eye(3).repeat(count, 1, 1)
            chroma[:, 1:, 1:] = rotations(uniform(count, math.radians(self.degrees))) * saturation
            image = torch.einsum("bij,bjhw->bihw", (_TO_YIQ.inverse() @ chroma @ _TO_YIQ).to(image), image)
        image = image.mean((1, 2, 3), keepdim=True).lerp(image, contrast[..., None].to(image))
        return batch | {"image": (image * brightness[..., None].to(image) - 1).clamp(-1, 1)}
