"""Dice on the validation cases, during training."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from torch import nn

from warpseg.datasets.store import IGNORE, SliceStore
from warpseg.inference.inferer import SliceInferer
from warpseg.networks.ranks import from_all, rank, ranks


class SliceDice:
    """Each organ's Dice, pooled over slices, and their mean: on the network's grid and before post-processing."""

    name = "val_dice"

    def __init__(self, store: SliceStore, inferer: SliceInferer, labels: Sequence[int]) -> None:
        self.store, self.inferer, self.labels, self.classes = store, inferer, list(labels), len(labels)
        self.size = len(store)
        self.work = math.ceil(sum(map(inferer.work, store.shapes)) / ranks())

    def __call__(self, network: nn.Module, share: float) -> dict[str, float]:
        """Uses an evenly spread `share` of the slices. Each goes to one rank."""
        count = max(1, round(share * len(self.store)))
        chosen = ((np.arange(count) + 0.5) * len(self.store) / count).astype(int)[rank() :: ranks()]
        confusion = np.zeros((self.classes, self.classes))
        for start in range(0, len(chosen), 16):
            slices = [self.store[index] for index in chosen[start : start + 16]]
            for shape in {one.image.shape for one in slices}:
                images, labels, _ = map(np.stack, zip(*(s for s in slices if s.image.shape == shape), strict=True))
                guesses = self.inferer(images, network).numpy().argmax(1)[:, None]
                pairs = (labels.astype(int) * self.classes + guesses)[labels != IGNORE]
                confusion += np.bincount(pairs, minlength=confusion.size).reshape(confusion.shape)
        confusion = np.sum(from_all(confusion), axis=0)
        organs = list(zip(self.labels, confusion.diagonal(), confusion.sum(0) + confusion.sum(1), strict=True))[1:]
        dice = {f"{self.name}_{label}": float(2 * shared / size) for label, shared, size in organs if size}
        return {self.name: fmean(dice.values() or [1.0])} | dice
