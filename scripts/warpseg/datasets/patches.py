"""Batches of patches, mostly around the organs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from warpseg.datasets.batches import Batch, collate, positions
from warpseg.datasets.store import Slice, SliceStore
from warpseg.networks.ranks import from_all, ranks

_MEMORY = 0.8  # of the earlier sightings in a scan, at each new one


def evenly(indices: Sequence[int], most: int) -> list[int]:
    count = min(most, len(indices))
    return [indices[(2 * part + 1) * len(indices) // (2 * count)] for part in range(count)]


@dataclass
class Patches:
    """A share of them is drawn from `anywhere`, and the others within `jitter` of the organs.

    Each has a `margin` all round for `RandomAffine` to turn in and then cut off. Both are shares of its size.
    """

    store: SliceStore
    batch_size: int
    seed: int
    size: list[int]
    margin: float = 0.25
    anywhere: float = 0.25
    jitter: float = 0.15

    @property
    def checksums(self) -> dict[str, int]:
        return self.store.checksums

    def centred(self, slices: Iterable[int], on_organs: bool = False) -> Batch:
        """A patch of each of these slices, with nothing drawn at random."""

        def patch(one: Slice) -> Slice:
            pixels = np.argwhere(one.label[0] > 0) if on_organs else np.array([[0, 0], one.label.shape[1:]])
            return self._cut(one, (pixels.min(0) + pixels.max(0)) / 2)[0]

        return collate(patch(self.store[index]) for index in slices)

    def _near(self, centre: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return centre + random.uniform(-self.jitter, self.jitter, 2) * self.size

    def _cut(self, one: Slice, centre: np.ndarray) -> tuple[Slice, np.ndarray]:
        """The patch, and where its centre came to lie."""
        size, shape = np.array(self.size), np.array(one.label.shape[1:])
        outer = size + 2 * np.round(size * self.margin).astype(int)
        inset = np.minimum(0.42 * size, shape / 2)  # little of a patch hangs over the slice's edge
        corner = np.round(centre.clip(inset, shape - inset) - outer / 2).astype(int)
        rows, columns = (np.arange(c, c + n).clip(0, s - 1) for c, n, s in zip(corner, outer, shape, strict=True))
        return Slice(
            one.image[:, rows][..., columns], one.label[:, rows][..., columns], one.spacing
        ), corner + outer / 2


class BalancedPatches(Patches):
    """Every organ comes up equally often."""

    @property
    def steps_per_epoch(self) -> float:
        return len(self.store) / (self.batch_size * ranks())

    @property
    def work(self) -> int:
        return self.batch_size * math.prod(self.size)

    def _draw(self, position: int) -> tuple[Slice, np.ndarray]:
        random = np.random.default_rng([self.seed, position])
        if random.random() < self.anywhere or not self.store.by_class:
            one = self.store[int(random.integers(len(self.store)))]
            return one, random.random(2) * one.label.shape[1:]
        organ = int(random.choice(list(self.store.by_class)))
        slices = self.store.by_class[organ]
        one = self.store[slices[random.integers(len(slices))]]
        labelled = np.argwhere(one.label[0] > 0)
        low, high = labelled.min(0), labelled.max(0)
        # All the organs together if they fit, since their neighbours tell left from right; otherwise the one drawn.
        centre = np.where(high - low < self.size, (low + high) / 2, random.choice(np.argwhere(one.label[0] == organ)))
        return one, self._near(centre, random)

    def __call__(self, step: int) -> Batch:
        return collate(self._cut(*self._draw(position))[0] for position in positions(step, self.batch_size))


@dataclass
class UnlabelledPatches(Patches):
    """Every scan comes up equally often, around its slices' centre until organs have been `sighted` in it.

    So a batch depends on earlier steps too. It also holds each patch's "scan", and its "centre" in the slice.
    """

    def __post_init__(self) -> None:
        self.sightings = np.zeros((len(self.store.scans), 3))  # weighted sums of row, column and 1

    def _draw(self, position: int) -> tuple[int, Slice, np.ndarray]:
        random = np.random.default_rng([self.seed, position, 1])
        scan = int(random.integers(len(self.store.scans)))
        one, sums = self.store[random.choice(self.store.scans[scan])], self.sightings[scan]
        shape = np.array(one.label.shape[1:])
        organs = self._near(sums[:2] / sums[2] if sums[2] else shape / 2, random)
        return scan, *self._cut(one, random.random(2) * shape if random.random() < self.anywhere else organs)

    def __call__(self, step: int) -> Batch:
        scans, patches, centres = zip(*map(self._draw, positions(step, self.batch_size)), strict=True)
        return collate(patches) | {"scan": torch.tensor(scans), "centre": torch.tensor(np.array(centres)).float()}

    def sighted(self, batch: Batch, organs: Tensor) -> None:
        """`organs` (B, H, W) marks pixels about each patch's centre. All ranks learn of them, and so stay alike."""
        own = []
        for scan, centre, mask in zip(batch["scan"].tolist(), batch["centre"].cpu(), organs.cpu().numpy(), strict=True):
            if len(pixels := np.argwhere(mask)):
                place = centre.numpy() + (pixels.min(0) + pixels.max(0) - mask.shape) / 2
                own.append((scan, len(pixels) * np.append(place, 1)))
        for scan, sums in (sighting for theirs in from_all(own) for sighting in theirs):
            self.sightings[scan] = _MEMORY * self.sightings[scan] + sums
