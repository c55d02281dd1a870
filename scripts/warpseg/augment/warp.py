"""Moving everything in a batch by one sampling grid."""

import torch
import torch.nn.functional as F
from torch import Tensor

from warpseg.datasets.batches import Batch

# The teacher's output is sampled like the label, so a teacher that was right stays right at every pixel.
_LIKE_LABELS = ("label", "teacher_logits", "confidence", "origin")


def maps_in(batch: Batch) -> list[str]:
    """The entries that lie on the image's grid. A class label does not."""
    return [key for key in ("image", *_LIKE_LABELS) if key in batch and batch[key].ndim == 4]


def warp(batch: Batch, grid: Tensor, padding: str = "border") -> Batch:
    """`grid` (B, H, W, 2) says where each new pixel comes from, as for `grid_sample`."""

    def moved(key: str) -> Tensor:
        mode, outside = "bilinear" if key == "image" else "nearest", "zeros" if key == "origin" else padding
        return F.grid_sample(batch[key].float(), grid, mode, outside, align_corners=False).to(batch[key].dtype)

    return batch | {key: moved(key) for key in maps_in(batch)}


def linear_grid(matrix: Tensor, image: Tensor, size: list[int]) -> Tensor:
    """A grid of `size` about the image's centre. `matrix` (B, 2, 2) maps its pixels (x, y) to the image's."""
    new, old = image.new_tensor(size[::-1]), image.new_tensor(image.shape[:1:-1])
    theta = F.pad(matrix.to(image) * new / old[:, None], (0, 1))
    return F.affine_grid(theta, [len(image), 1, *size], align_corners=False)


def rotations(radians: Tensor) -> Tensor:
    return torch.stack([radians.cos(), -radians.sin(), radians.sin(), radians.cos()], 1).view(-1, 2, 2)


def spacing_of(batch: Batch) -> Tensor:
    """Lengths in a picture are in pixels."""
    return batch.get("spacing", batch["image"].new_ones(len(batch["image"]), 2))
