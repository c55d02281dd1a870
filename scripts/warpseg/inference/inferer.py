"""Running a network over slices."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from monai.inferers import Inferer, sliding_window_inference
from torch import Tensor, nn

from warpseg.inference.views import mean_over_views
from warpseg.networks.hardware import autocast

_PIXELS = {"cpu": 8 * 224**2, "cuda": 64 * 224**2}  # per pass
_OVERLAP = 0.25


class SliceInferer(Inferer):
    """Slices (N, C, H, W) to logits on the CPU, in overlapping patches of the size that the network was trained on.

    A whole slice at once is cheaper, but Swin's windows then fall where they never did in training, and cut organs.
    """

    def __init__(self, patch: Sequence[int], device: torch.device, precision: str = "auto", tta: bool = False) -> None:
        self.patch, self.device, self.precision, self.tta = list(patch), device, precision, tta

    def work(self, shape: Sequence[int]) -> int:
        """The pixels that go through the network for one slice."""
        return math.prod(
            patch * (1 + math.ceil(max(0, side - patch) / int(patch * (1 - _OVERLAP))))
            for side, patch in zip(shape, self.patch, strict=True)
        )

    @torch.no_grad()
    def __call__(self, inputs: Tensor | np.ndarray, network: nn.Module) -> Tensor:  # type: ignore[override]
        def predict(patches: Tensor) -> Tensor:
            with autocast(self.device, self.precision):
                return network(patches).float()

        count = max(1, _PIXELS.get(self.device.type, _PIXELS["cpu"]) // math.prod(self.patch))
        slices = torch.as_tensor(inputs).to(self.device)
        blending = {"overlap": _OVERLAP, "mode": "gaussian", "sigma_scale": 0.25, "padding_mode": "replicate"}
        predictor = partial(mean_over_views, predict) if self.tta else predict
        return sliding_window_inference(slices, self.patch, count, predictor, **blending).cpu()
