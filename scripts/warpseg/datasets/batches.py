"""Training batches. Each depends on the seed, the step and the rank alone."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from warpseg.datasets.images import Images, scaled
from warpseg.datasets.store import Slice, SliceStore
from warpseg.networks.ranks import rank, ranks

type Batch = dict[str, Any]  # "image" (B, C, H, W), "label" (B, 1, H, W), "spacing" (B, 2), and what augmenters add


def positions(step: int, batch_size: int) -> range:
    """In the run's stream of samples. Several ranks share the batch that one alone would take."""
    first = (step * ranks() + rank()) * batch_size
    return range(first, first + batch_size)


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


def _shuffled(position: int, count: int, seed: int) -> int:
    return _order(count, seed, position // count)[position % count]


def collate(slices: Iterable[Slice]) -> Batch:
    image, label, spacing = (torch.from_numpy(np.stack(part)) for part in zip(*slices, strict=True))
    return {"image": image, "label": label.long(), "spacing": spacing.float()}


def pictures_batch(images: Images) -> Batch:
    return {"image": torch.from_numpy(scaled(images.read())), "label": torch.from_numpy(images.labels)}


class ShuffledImages:
    """Each image once per epoch, with its class as "label" (B)."""

    def __init__(self, images: Images, batch_size: int, seed: int) -> None:
        self.images, self.batch_size, self.seed = images, batch_size, seed
        self.steps_per_epoch = len(images) / (batch_size * ranks())
        self.work = batch_size * math.prod(images.pixels.shape[2:])

    @property
    def checksums(self) -> dict[str, int]:
        return {"the set": self.images.checksum}

    def __call__(self, step: int) -> Batch:
        count = len(self.images)
        chosen = self.images[np.array([_shuffled(at, count, self.seed) for at in positions(step, self.batch_size)])]
        return pictures_batch(chosen)


class ShuffledSlices:
    """Whole slices of one size, each once per epoch."""

    def __init__(self, store: SliceStore, batch_size: int, seed: int) -> None:
        self.store, self.batch_size, self.seed = store, batch_size, seed
        self.steps_per_epoch = len(store) / (batch_size * ranks())
        self.work = batch_size * math.prod(store.shapes[0])  # pixels through the network per step

    def _slice(self, position: int) -> Slice:
        return self.store[_shuffled(position, len(self.store), self.seed)]

    def __call__(self, step: int) -> Batch:
        return collate(map(self._slice, positions(step, self.batch_size)))
