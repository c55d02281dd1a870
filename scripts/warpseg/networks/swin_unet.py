"""Swin-UNet (Cao et al., ECCV Workshops 2022)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from timm.layers import PatchEmbed
from timm.models.swin_transformer import PatchMerging
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from warpseg.errors import require
from warpseg.networks.block import Block

PATCH = 4
CACHED_VALUES = 400_000  # the size of a map whose block still works within a CPU's cache
KEPT_PIXELS = 7 * 224**2  # about 1.4 GB of activations in float32


def _chunks(x: Tensor) -> Sequence[Tensor]:
    whole = not x.is_cpu or torch.compiler.is_exporting()  # an exported graph must fit any batch
    return [x] if whole else x.split(max(1, CACHED_VALUES // x[0].numel()))


def _smooth(maps: Tensor) -> Tensor:
    """Spares the network learning that the tokens of an expansion are neighbours."""
    return F.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)


class Stage(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        blocks, chunks = super().forward, _chunks(x)
        return torch.cat([blocks(chunk) for chunk in chunks]) if len(chunks) > 1 else blocks(x)


class Expand(nn.Module):
    """Turns each token into `scale` × `scale` tokens."""

    def __init__(self, width: int, out_width: int, scale: int) -> None:
        super().__init__()
        self.scale = scale
        self.expand = nn.Linear(width, out_width * scale**2, bias=False)
        self.norm = nn.LayerNorm(out_width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(rearrange(self.expand(x), "b h w (p q c) -> b (h p) (w q) c", p=self.scale, q=self.scale))

    def equalise_subpixels(self) -> None:
        weight = self.expand.weight.data.view(self.scale**2, -1)
        weight[1:] = weight[0]


class _SquaredLengths(torch.autograd.Function):
    """|Wₚx|² for tokens x (N, C) and matrices W (P, C, C). The products, P times the size of x, are not kept."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrices: Tensor) -> Tensor:
        products = F.linear(x, matrices.flatten(0, 1)).unflatten(1, matrices.shape[:2])
        ctx.save_for_backward(x.to(products.dtype), matrices)
        return torch.linalg.vector_norm(products, dim=-1).float().square()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, matrices = ctx.saved_tensors
        weighted = (2 * gradient.to(x.dtype)[..., None] * x[:, None]).flatten(1)  # N, P·C
        grams = (matrices.mT @ matrices).flatten(0, 1).to(x.dtype)
        return weighted @ grams, matrices @ (weighted.T @ x).view_as(matrices).to(matrices.dtype)


class Head(Expand):
    """The last expansion, its norm and the classifier, folded so that no full-size feature map is normalised."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, width, PATCH)
        self.classify = nn.Linear(width, classes, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        width = x.shape[-1]
        weight = self.expand.weight.view(PATCH**2, width, width)
        centred = weight - weight.mean(1, keepdim=True)
        folded = (self.classify.weight * self.norm.weight) @ centred  # sub-pixels, classes, C
        squares = torch.cat([_SquaredLengths.apply(chunk.flatten(0, 2), centred) for chunk in _chunks(x)])
        scale = (squares / width + self.norm.eps).rsqrt().unflatten(0, x.shape[:3])  # B, h, w, sub-pixels
        logits = F.linear(x, folded.transpose(0, 1).flatten(0, 1)).unflatten(-1, (-1, PATCH**2))
        logits = logits * scale[..., None, :] + (self.classify.weight @ self.norm.bias)[:, None]
        return rearrange(logits, "b h w k (p q) -> b k (h p) (w q)", p=PATCH)


class SwinUNet(nn.Module):
    """Maps images (B, in_channels, H, W) of any size to logits (B, out_channels, H, W).

    The defaults are the published shape. With `plain_start`, every expansion starts as plain upsampling and
    every join as a sum. The pretrained decoder blocks then get the kind of features that they know, and the
    first steps go to finding organs and not to undoing a random mixing.

    There is a level for each of `heads`. A `light_decoder` has one block a level instead of two, and makes up
    for it: it takes each skip after the encoder's blocks instead of before, and smooths what it expands.

    With `spare_memory`, a CPU keeps the activations of only part of a large batch, and computes the others again
    for the backward pass. The loss still sees the whole batch at once, as pooled Dice must.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        width: int = 96,
        heads: Sequence[int] = (3, 6, 12, 24),
        drop_path: float = 0.2,
        plain_start: bool = True,
        light_decoder: bool = False,
        spare_memory: bool = True,
    ) -> None:
        super().__init__()
        require(0 <= drop_path < 1, "drop_path must be from 0 to below 1")
        widths = [width << level for level in range(len(heads))]
        rates = torch.linspace(0, drop_path, 2 * len(heads), device="cpu").tolist()

        def stage(level: int, blocks: int = 2) -> Stage:
            return Stage(*(Block(widths[level], heads[level], bool(i), rates[2 * level + i]) for i in range(blocks)))

        self.in_channels, self.light_decoder, self.spare_memory = in_channels, light_decoder, spare_memory
        # The original repeats a grey image to three channels, and its weights have that shape.
        colours = 3 if in_channels == 1 else in_channels
        self.embed = PatchEmbed(None, PATCH, colours, width, nn.LayerNorm, output_fmt="NHWC", dynamic_img_pad=True)
        self.encode = nn.ModuleList(stage(level) for level in range(len(widths)))
        self.merge = nn.ModuleList(PatchMerging(c) for c in widths[:-1])
        self.bottom_norm = nn.LayerNorm(widths[-1])
        self.expand = nn.ModuleList(Expand(2 * c, c, 2) for c in widths[:-1])
        self.join = nn.ModuleList(nn.Linear(2 * c, c) for c in widths[:-1])
        self.decode = nn.ModuleList(stage(level, 1 if light_decoder else 2) for level in range(len(widths) - 1))
        self.top_norm = nn.LayerNorm(width)
        self.head = Head(width, out_channels)

        for module in self.modules():
            # The original's classifier is a convolution, and keeps torch's own initialisation.
            if isinstance(module, nn.Linear) and module is not self.head.classify:
                nn.init.normal_(module.weight, std=0.02)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        if plain_start:
            for expand in (*self.expand, self.head):
                expand.equalise_subpixels()
            for join, c in zip(self.join, widths, strict=False):
                join.weight.data = torch.cat([torch.eye(c) / 2, torch.eye(c)], 1)

    def forward(self, image: Tensor) -> Tensor:
        kept = max(1, KEPT_PIXELS * (2 if torch.is_autocast_enabled("cpu") else 1) // image[0, 0].numel())
        if not (self.spare_memory and image.is_cpu and torch.is_grad_enabled() and len(image) > kept):
            return self._logits(image)
        again = [checkpoint(self._logits, part, use_reentrant=False) for part in image[:-kept].split(kept)]
        return torch.cat([*again, self._logits(image[-kept:])])  # last in, so the backward pass frees it first

    def _logits(self, image: Tensor) -> Tensor:
        x = self.embed(image.expand(-1, 3, -1, -1) if self.in_channels == 1 else image)  # B, H/4, W/4, C
        skips = []
        for encode, merge in zip(self.encode, self.merge, strict=False):
            encoded = encode(x)
            skips.append(encoded if self.light_decoder else x)
            x = merge(encoded)
        x = self.bottom_norm(self.encode[-1](x))
        for level, skip in reversed(list(enumerate(skips))):
            x = self.expand[level](x)[:, : skip.shape[1], : skip.shape[2]]
            if self.light_decoder:
                x = _smooth(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            x = self.decode[level](self.join[level](torch.cat([x, skip], -1)))
        logits = self.head(self.top_norm(x))[..., : image.shape[2], : image.shape[3]]
        return _smooth(logits) if self.light_decoder else logits


def parameter_groups(
    network: nn.Module, fresh_factor: float = 1.0, objectives: Sequence[object] = ()
) -> list[dict[str, Any]]:
    """Under `PolynomialRate`, the layers that ImageNet has no weights for learn `fresh_factor` times as fast.

    The `objectives`' own are among those.
    """
    fresh = [network.expand, network.join, network.top_norm, network.head] if isinstance(network, SwinUNet) else []
    fresh += [one for one in objectives if isinstance(one, nn.Module)]
    fast = dict.fromkeys(nn.ModuleList(fresh).parameters())
    return [
        {"params": [p for p in network.parameters() if p not in fast]},
        {"params": list(fast), "factor": fresh_factor},
    ]
