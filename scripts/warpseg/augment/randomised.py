"""Domain randomisation: a new contrast for every slice, and for every tissue in it."""

import torch
from torch import Tensor

from warpseg.augment.draws import Share
from warpseg.augment.intensity import value_range
from warpseg.datasets.batches import Batch
from warpseg.errors import require


def _through(curves: Tensor, tissue: Tensor, values: Tensor) -> Tensor:
    """Each of the `values` (B, C, H, W), from 0 to 1, through its tissue's curve of (B, C, tissues, knots)."""
    knots = curves.shape[3]
    place = values * (knots - 1)
    before = place.floor().clamp(0, knots - 2)
    index = (tissue * knots + before.long()).flatten(2)
    low, high = (curves.flatten(2).gather(2, index + side).view_as(values) for side in (0, 1))
    return low.lerp(high, place - before)


class RandomContrast(Share):
    """Sends values through a random curve of so many `knots`, which reorders the tissues that have no label.

    Each labelled organ's curve is then drawn, by up to `organs` of the way, to a level of its own. That changes its
    brightness and flattens its texture. A slice keeps its mean and its deviation.
    """

    moves_labels = False

    def __init__(self, knots: int = 5, organs: float = 1.0, share: float = 0.9) -> None:
        super().__init__(share)
        require(type(knots) is int and knots >= 2, "knots must be a whole number from 2")
        require(0 <= organs <= 1, "organs must be from 0 to 1")
        self.knots, self.organs = knots, organs

    def __call__(self, batch: Batch) -> Batch:
        image, tissue = batch["image"], batch["label"].clamp(min=0)
        low, span = value_range(image)

        def random(tissues: int, knots: int) -> Tensor:
            return torch.rand(*image.shape[:2], tissues, knots).to(image)

        shared = torch.linspace(0, 1, self.knots).to(image).lerp(random(1, self.knots), random(1, 1).sqrt())
        tissues = int(tissue.max()) + 1
        pull = random(tissues, 1) * random(1, 1) * self.organs
        pull[:, :, 0] = 0
        level = shared.amin(3, keepdim=True).lerp(shared.amax(3, keepdim=True), random(tissues, 1))
        drawn = _through(shared.lerp(level, pull), tissue, (image - low) / span)
        (spread, mean), (new_spread, new_mean) = (torch.std_mean(one, (2, 3), keepdim=True) for one in (image, drawn))
        drawn = (drawn - new_mean) * spread / new_spread.clamp(min=1e-4) + mean
        return batch | {"image": torch.where(self.chosen(image), drawn, image)}
