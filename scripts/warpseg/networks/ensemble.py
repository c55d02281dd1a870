"""Several networks as one."""

import torch
from torch import Tensor, nn


class Ensemble(nn.ModuleList):
    def forward(self, image: Tensor) -> Tensor:
        return torch.stack([member(image) for member in self]).mean(0)
