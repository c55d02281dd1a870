"""Passes without a gradient in 8-bit integers, for x86 CPUs that have no bf16."""

import copy
import math

import torch
from timm.layers import Mlp
from torch import Tensor, nn

from warpseg.networks.swin_unet import Head

_WEIGHT_STEPS = 63  # with 127, AVX2's 16-bit sums of two products would saturate
_INPUT_STEPS = 254  # leaves room for rounding the zero point


class Int8Linear(nn.Module):
    """Weights are scaled row by row, and each input by its own range."""

    def __init__(self, linear: nn.Linear, activation: str = "none") -> None:
        super().__init__()
        weight = linear.weight.detach()
        self.steps = (weight.abs().amax(1) / _WEIGHT_STEPS).clamp(min=1e-12)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.steps[:, None]).round_().to(torch.int8), None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.bias, self.activation = linear.bias, activation

    def forward(self, x: Tensor) -> Tensor:
        low, high = map(float, x.aminmax())
        if not math.isfinite(high - low):  # diverged weights, which the trainer goes on to report
            return x.new_full((*x.shape[:-1], len(self.steps)), math.nan)
        step = (max(high, 0) - min(low, 0)) / _INPUT_STEPS or 1.0
        zero = round(-min(low, 0) / step)
        whole = torch.add(torch.tensor(zero + 0.5), x, alpha=1 / step).short().byte()  # a direct cast is slower
        operands = (whole, step, zero, self.packed, self.steps, self.zeros, self.bias)
        return torch.ops.onednn.qlinear_pointwise(*operands, 1.0, 0, torch.float32, self.activation, [], "none")


def in_int8(network: nn.Module) -> nn.Module:
    """A copy that shares the original's weights, but for those of its linear layers."""
    network = copy.deepcopy(network, {id(parameter): parameter for parameter in network.parameters()})
    for module in network.modules():
        if isinstance(module, Mlp):
            module.fc1, module.act = Int8Linear(module.fc1, "gelu"), nn.Identity()
        for name, child in module.named_children():
            if isinstance(child, nn.Linear) and not isinstance(module, Head):
                setattr(module, name, Int8Linear(child))
    return network
