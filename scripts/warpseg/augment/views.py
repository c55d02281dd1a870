"""Changes that leave an image's class as it is, for whole batches."""

import torch
import torch.nn.functional as F

from warpseg.augment.warp import warp
from warpseg.datasets.batches import Batch
from warpseg.errors import require


def _moved(batch: Batch, theta: torch.Tensor) -> Batch:
    """`theta` (B, 2, 3) is as for `affine_grid`."""
    image = batch["image"]
    return warp(batch, F.affine_grid(theta.to(image), list(image.shape), align_corners=False), "reflection")


class QuarterTurn:
    """Anticlockwise. An oblong image is stretched to keep its shape."""

    def __call__(self, batch: Batch) -> Batch:
        return _moved(batch, torch.tensor([[0.0, -1, 0], [1, 0, 0]]).expand(len(batch["image"]), 2, 3))


class Mirror:
    """Left to right, for that `share` of the images."""

    def __init__(self, share: float = 0.5) -> None:
        require(0 <= share <= 1, "share must be from 0 to 1")
        self.share = share

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"]
        chosen = (torch.rand(len(image), 1, 1, 1) < self.share).to(image.device)
        return batch | {"image": torch.where(chosen, image.flip(3), image)}


class RandomShift:
    """By whole pixels, up to that `share` of the image's side either way."""

    def __init__(self, share: float = 0.0625) -> None:
        require(0 <= share <= 1, "share must be from 0 to 1")
        self.share = share

    def __call__(self, batch: Batch) -> Batch:
        count, _, rows, columns = batch["image"].shape
        theta = torch.eye(2, 3).repeat(count, 1, 1)
        for axis, side in enumerate((columns, rows)):
            most = round(self.share * side)
            theta[:, axis, 2] = torch.randint(-most, most + 1, (count,)) * 2 / side
        return _moved(batch, theta)


class Brighten:
    """A fixed change of contrast and brightness, clipped to the images' range."""

    def __init__(self, contrast: float = 1.2, brightness: float = 0.1) -> None:
        self.contrast, self.brightness = contrast, brightness

    def __call__(self, batch: Batch) -> Batch:
        return batch | {"image": (batch["image"] * self.contrast + self.brightness).clamp(-1, 1)}


class GaussianNoise:
    def __init__(self, deviation: float = 0.02) -> None:
        self.deviation = deviation

    def __call__(self, batch: Batch) -> Batch:
        return batch | {"image": batch["image"] + self.deviation * torch.randn_like(batch["image"])}
