"""Changes of brightness, for whole batches. Labels stay as they are."""

import math

import torch
import torch.nn.functional as F

from warpseg.augment.warp import uniform
from warpseg.datasets.batches import Batch
from warpseg.errors import require


class RandomIntensity:
    """Gamma and gain, each up to the given factor either way, and a smooth bias field of log-deviation `bias`."""

    def __init__(self, gamma: float = 1.8, gain: float = 1.3, bias: float = 0.3) -> None:
        require(min(gamma, gain) >= 1 and bias >= 0, "gamma and gain must be at least 1, and bias at least 0")
        self.gamma, self.gain, self.bias = gamma, gain, bias

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"]
        count, channels = image.shape[:2]

        def factor(limit: float) -> torch.Tensor:
            return uniform(count * channels, math.log(limit)).exp().view(count, channels, 1, 1).to(image)

        low = image.amin((2, 3), keepdim=True)
        span = (image.amax((2, 3), keepdim=True) - low).clamp(min=1e-6)
        knots = torch.randn(count, 1, 3, 3).to(image) * self.bias
        field = F.interpolate(knots, image.shape[2:], mode="bicubic", align_corners=True).exp()
        return batch | {"image": ((image - low) / span) ** factor(self.gamma) * span * factor(self.gain) * field + low}
