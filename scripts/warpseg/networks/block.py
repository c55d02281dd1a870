"""timm's Swin block, with windows that fit any map."""

import math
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
    mask: Tensor  # windows, 1, slots, slots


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
    return Windows(gather.to(device), scatter.to(device), offsets.to(device), mask.to(device))


class Block(SwinTransformerBlock):
    """Nothing attends to padding, so a model trained on patches meets nothing new in whole slices."""

    def __init__(self, width: int, heads: int, shifted: bool, drop_path: float) -> None:
        super().__init__(width, (WINDOW, WINDOW), heads, window_size=WINDOW, drop_path=drop_path)
        self.shifted = shifted

    def _attn(self, x: Tensor) -> Tensor:
        batch, height, width, _ = x.shape
        layout = windows(height, width, self.shifted, x.device)
        qkv = self.attn.qkv(x).flatten(1, 2).index_select(1, layout.gather)
        q, k, v = qkv.view(batch * len(layout.mask), len(layout.offsets), 3, self.attn.num_heads, -1).unbind(2)
        bias = F.embedding(layout.offsets, self.attn.relative_position_bias_table).permute(2, 0, 1)
        mask = (bias + layout.mask).to(q.dtype).repeat(batch, 1, 1, 1)  # B·windows, heads, slots, slots
        mixed = F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), mask)
        tokens = mixed.transpose(1, 2).reshape(batch, len(layout.gather), -1).index_select(1, layout.scatter)
        return self.attn.proj(tokens).view(x.shape)
