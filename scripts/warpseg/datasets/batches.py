"""Training batches. Each depends on the seed, the step and the rank alone."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from warpseg.datasets.images import Images, scaled
from warpseg.datasets.store import Slice, SliceStore
from warpseg.networks.ranks import rank, ranks

Batch = dict[str, Any]  # "image" (B, C, H, W), "label" (B, 1, H, W), "spacing" (B, 2), and what augmenters add


def _positions(step: int, batch_size: int) -> range:
    """In the run's stream of samples. Several ranks share the batch that one alone would take."""
    first = (step * ranks() + rank()) * batch_size
    return range(first, first + batch_size)


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


def _shuffled(position: int, count: int, seed: int) -> int:
    return _order(count, seed, position // count)[position % count]


class ShuffledImages:
    """Each image once per epoch, with its class as "label" (B)."""

    def __init__(self, images: Images, batch_size: int, seed: int) -> None:
        self.images, self.batch_size, self.seed = images, batch_size, seed
        self.steps_per_epoch = len(images) / (batch_size * ranks())
        self.work = batch_size * math.prod(images.pixels.shape[2:])

    def __call__(self, step: int) -> Batch:
        count = len(self.images)
        chosen = self.images[np.array([_shuffled(at, count, self.seed) for at in _positions(step, self.batch_size)])]
        return {"image": torch.from_numpy(scaled(chosen.read())), "label": torch.from_numpy(chosen.labels)}


class ShuffledSlices:
    """Whole slices of one size, each once per epoch."""

    def __init__(self, store: SliceStore, batch_size: int, seed: int) -> None:
        self.store, self.batch_size, self.seed = store, batch_size, seed
        self.steps_per_epoch = len(store) / (batch_size * ranks())
        self.work = batch_size * math.prod(store.shapes[0])  # pixels through the network per step

    def _slice(self, position: int) -> Slice:
        return self.store[_shuffled(position, len(self.store), self.seed)]

    def __call__(self, step: int) -> Batch:
        slices = map(self._slice, _positions(step, self.batch_size))
        image, label, spacing = (torch.from_numpy(np.stack(part)) for part in zip(*slices, strict=True))
        return {"image": image, "label": label.long(), "spacing": spacing.float()}


class BalancedPatches(ShuffledSlices):
    """Patches in which every organ comes up equally often; a share of them is drawn from anywhere.

    Each has a `margin` all round, as a share of its size, for `RandomAffine` to turn in and then cut off.
    """

    def __init__(
        self,
        store: SliceStore,
        batch_size: int,
        seed: int,
        size: list[int],
        margin: float = 0.25,
        anywhere: float = 0.25,
        jitter: float = 0.15,
    ) -> None:
        super().__init__(store, batch_size, seed)
        self.size, self.anywhere, self.jitter = np.array(size), anywhere, jitter
        self.outer = self.size + 2 * np.round(self.size * margin).astype(int)
        self.work = batch_size * math.prod(size)

    def _draw(self, random: np.random.Generator) -> tuple[Slice, np.ndarray]:
        if random.random() < self.anywhere or not self.store.by_class:
            one = self.store[int(random.integers(len(self.store)))]
            return one, random.random(2) * one.label.shape[1:]
        organ = random.choice(list(self.store.by_class))
        slices = self.store.by_class[organ]
        one = self.store[slices[random.integers(len(slices))]]
        labelled = np.argwhere(one.label[0] > 0)
        low, high = labelled.min(0), labelled.max(0)
        # All the organs together if they fit, since their neighbours tell left from right; otherwise the one drawn.
        centre = np.where(high - low < self.size, (low + high) / 2, random.choice(np.argwhere(one.label[0] == organ)))
        return one, centre + random.uniform(-self.jitter, self.jitter, 2) * self.size

    def _slice(self, position: int) -> Slice:
        one, centre = self._draw(np.random.default_rng([self.seed, position]))
        shape = np.array(one.label.shape[1:])
        inset = np.minimum(0.42 * self.size, shape / 2)  # little of a patch hangs over the slice's edge
        corner = np.round(centre.clip(inset, shape - inset) - self.outer / 2).astype(int)
        rows, columns = (np.arange(c, c + n).clip(0, s - 1) for c, n, s in zip(corner, self.outer, shape, strict=True))
        return Slice(one.image[:, rows][..., columns], one.label[:, rows][..., columns], one.spacing)
