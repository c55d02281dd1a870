"""timm's Swin block, with windows that fit any map."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from timm.models.swin_transformer import SwinTransformerBlock
from torch import Tensor

WINDOW = 7
APART = -1e4  # Swin uses -100, whose exponential is a denormal, which is slow on many CPUs


class Windows(NamedTuple):
    gather: Tensor  # the token in each slot of each window
    scatter: Tensor  # the slot of each token
    offsets: Tensor  # slots, slots: rows of the bias table
    mask: Tensor | None  # windows, 1, slots, slots; None if all of a window may attend


def _line(length: int, shifted: bool) -> Tensor:
    """Positions along one axis, a row per window. Those from `length` on are padding."""
    if length <= WINDOW:
        return torch.arange(length)[None]
    padded = math.ceil(length / WINDOW) * WINDOW
    return torch.arange(padded).roll(-(WINDOW // 2) * shifted).view(-1, WINDOW)


@lru_cache(maxsize=64)
def windows(height: int, width: int, shifted: bool, device: torch.device) -> Windows:
    """Padding, rolling and partitioning as one permutation, which spares their three copies."""
    rows, columns = _line(height, shifted), _line(width, shifted)
    y, x = (
        rearrange(position, "a b p q -> (a b) (p q)")
        for position in torch.broadcast_tensors(rows[:, None, :, None], columns[None, :, None, :])
    )
    real = (y < height) & (x < width)
    gather = torch.where(real, y * width + x, 0).flatten()
    scatter = torch.where(real, y * width + x, height * width).flatten().argsort()[: height * width]

    dy, dx = y[:, :, None] - y[:, None], x[:, :, None] - x[:, None]
    slot_y, slot_x = torch.unravel_index(torch.arange(y.shape[1]), (rows.shape[1], columns.shape[1]))
    slot_dy, slot_dx = slot_y[:, None] - slot_y, slot_x[:, None] - slot_x
    neighbours = (dy == slot_dy) & (dx == slot_dx)  # false for tokens that only the roll brought together
    mask = torch.where(neighbours & real[:, None], 0.0, APART)[:, None]
    offsets = (slot_dy + WINDOW - 1) * (2 * WINDOW - 1) + slot_dx + WINDOW - 1
    return Windows(gather.to(device), scatter.to(device), offsets.to(device), mask.to(device) if mask.any() else None)


def _attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    """q, k and v are (B·windows, heads, slots, C)."""
    if q.is_cpu and bias.requires_grad:  # the CPU's fused kernel cannot train a bias, and torch's fallback is slow
        return torch.add(bias, q @ k.mT, alpha=q.shape[-1] ** -0.5).softmax(-1) @ v
    return F.scaled_dot_product_attention(q, k, v, bias)


class Block(SwinTransformerBlock):
    """Nothing attends to padding, and a small map is one window, so the same weights fit any size."""

    def __init__(self, width: int, heads: int, shifted: bool, drop_path: float) -> None:
        super().__init__(width, (WINDOW, WINDOW), heads, window_size=WINDOW)
        self.shifted, self.drop_path = shifted, drop_path

    def _attn(self, x: Tensor) -> Tensor:
        layout = windows(x.shape[1], x.shape[2], self.shifted, x.device)
        qkv = self.attn.qkv(x.flatten(1, 2).index_select(1, layout.gather))
        sizes = {"n": len(layout.offsets), "h": self.attn.num_heads}
        q, k, v = rearrange(qkv, "b (w n) (three h c) -> (b w) n three h c", three=3, **sizes).unbind(2)
        bias = F.embedding(layout.offsets, self.attn.relative_position_bias_table).permute(2, 0, 1).contiguous()
        bias = (
            bias[None] if layout.mask is None else (bias + layout.mask.expand(x.shape[0], -1, -1, -1, -1)).flatten(0, 1)
        )
        mixed = _attend(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), bias.to(q.dtype))
        slots = rearrange(mixed, "(b w) h n c -> b (w n) (h c)", w=len(layout.gather) // sizes["n"])
        return self.attn.proj(slots.index_select(1, layout.scatter)).view(x.shape)

    def _residual(self, x: Tensor, branch: Callable[[Tensor], Tensor]) -> Tensor:
        """Drop path that does not compute what it drops."""
        if not (self.training and self.drop_path):
            return x + branch(x)
        kept = (torch.rand(len(x)) >= self.drop_path).nonzero()[:, 0].to(x.device)
        scale = 1 / (1 - self.drop_path)
        if len(kept) == len(x):
            return x.add(branch(x), alpha=scale)
        return x.index_add(0, kept, branch(x.index_select(0, kept)).to(x.dtype), alpha=scale)

    def forward(self, x: Tensor) -> Tensor:
        x = self._residual(x, lambda kept: self._attn(self.norm1(kept)))
        return self._residual(x, lambda kept: self.mlp(self.norm2(kept)))
