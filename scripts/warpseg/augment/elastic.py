"""The elastic warp that the teacher's confidence guides."""

import torch
import torch.nn.functional as F
from monai.networks.layers import gaussian_1d, separable_filtering
from torch import Tensor

from warpseg.augment.warp import linear_grid, spacing_of, warp
from warpseg.datasets.batches import Batch
from warpseg.errors import InputError, require

MODES = ("none", "standard", "hard", "easy", "spread")


def mean_length(field: Tensor) -> Tensor:
    """Of each slice's displacement, (B, 1, 1, 1)."""
    return field.square().sum(1, keepdim=True).sqrt().mean((2, 3), keepdim=True)


class ConfidenceElastic:
    """Warps by a smooth random field times a weight: 1 (`standard`), 1 − confidence (`hard`) or confidence (`easy`).
    `spread` is `hard` scaled until its peak in each slice is 1, however sure the teacher has become.

    Lengths are in millimetres: the field's `deviation` per axis, at knots `knot_spacing` apart, and the
    Gaussian `smoothing` of the weight. Nothing is warped during the warm-up.
    """

    moves_labels = True
    max_slope = 0.8  # a displacement whose slope stays below 1 cannot fold

    def __init__(
        self,
        mode: str = "hard",
        deviation: float = 4.0,
        knot_spacing: float = 40.0,
        smoothing: float = 6.0,
    ) -> None:
        require(mode in MODES, f"mode must be one of {', '.join(MODES)}")
        require(min(deviation, knot_spacing, smoothing) > 0, "deviation, knot_spacing and smoothing must be above 0")
        self.mode, self.needs_teacher = mode, mode not in ("none", "standard")
        self.deviation, self.knot_spacing, self.smoothing = deviation, knot_spacing, smoothing

    def guide(self, field: Tensor, batch: Batch) -> Tensor:
        """A uniform field in millimetres, times the mode's weight."""
        if self.mode == "standard":
            return field
        if (confidence := batch.get("confidence")) is None:
            raise InputError(f"augmenters: mode '{self.mode}' needs a teacher. List one before the warp.")
        kernels = [gaussian_1d(self.smoothing / step, truncated=3.0).to(field) for step in spacing_of(batch).mean(0)]
        weight = separable_filtering(confidence if self.mode == "easy" else 1 - confidence, kernels, "replicate")
        if self.mode == "spread":
            weight = (weight + 1e-9) / (weight.amax((2, 3), keepdim=True) + 1e-9)  # with no doubt at all, uniform
        return field * weight

    def draw(self, batch: Batch) -> Tensor:
        """The displacement (B, 2, H, W) along rows and columns, in pixels."""
        image, spacing = batch["image"], spacing_of(batch)
        knots = (image.new_tensor(image.shape[2:]) * spacing.mean(0) / self.knot_spacing).round().clamp(min=1) + 1
        noise = torch.randn(len(image), 2, *knots.int().tolist(), device=image.device) * self.deviation
        field = F.interpolate(noise, image.shape[2:], mode="bicubic", align_corners=True)
        field = self.guide(field, batch) / spacing[..., None, None]
        slope = sum(field.diff(dim=axis).square().sum(1).amax((1, 2)) for axis in (2, 3)) ** 0.5
        return field * (self.max_slope / torch.as_tensor(slope)).clamp(max=1)[:, None, None, None]

    def __call__(self, batch: Batch) -> Batch:
        return batch if self.mode == "none" or batch.get("warming_up") else self.apply(batch, self.draw(batch))

    def apply(self, batch: Batch, field: Tensor) -> Batch:
        image = batch["image"]
        identity = linear_grid(torch.eye(2).expand(len(image), 2, 2), image, list(image.shape[2:]))
        offset = field.permute(0, 2, 3, 1) * 2 / image.new_tensor(image.shape[2:])
        batch = warp(batch, identity + offset.flip(-1))
        displacement = mean_length(field * spacing_of(batch)[..., None, None]).mean()
        return batch | {"notes": batch.get("notes", {}) | {"displacement_mm": displacement}}
