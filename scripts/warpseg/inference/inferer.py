"""Running a network over slices and scans."""

import numpy as np
import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from warpseg.networks.hardware import autocast

_PIXELS = {"cpu": 8 * 224**2, "cuda": 64 * 224**2}  # per pass


class SliceInferer(Inferer):
    """Slices (N, C, H, W) to logits on the CPU. They are padded to a `multiple`, for networks that need one."""

    def __init__(self, device: torch.device, precision: str = "auto", multiple: int = 1) -> None:
        self.device, self.precision, self.multiple = device, precision, multiple

    @torch.no_grad()
    def __call__(self, inputs: Tensor | np.ndarray, network: nn.Module) -> Tensor:  # type: ignore[override]
        height, width = inputs.shape[2:]
        padding = (0, -width % self.multiple, 0, -height % self.multiple)
        padded = nn.functional.pad(torch.as_tensor(inputs), padding, "replicate")
        count = max(1, _PIXELS.get(self.device.type, _PIXELS["cpu"]) // (height * width))
        with autocast(self.device, self.precision):
            logits = [network(batch.to(self.device)).cpu() for batch in padded.split(count)]
        return torch.cat(logits)[..., :height, :width].float()
