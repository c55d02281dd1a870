"""Dice on the validation cases, during training."""

import numpy as np
from torch import nn

from warpseg.datasets.store import IGNORE, SliceStore
from warpseg.inference.inferer import SliceInferer


class SliceDice:
    """The mean over organs of Dice pooled over slices, on the network's grid and before post-processing."""

    name = "val_dice"

    def __init__(self, store: SliceStore, inferer: SliceInferer, classes: int) -> None:
        self.store, self.inferer, self.classes = store, inferer, classes
        self.work = sum(map(inferer.work, store.shapes))

    def __call__(self, network: nn.Module, share: float) -> float:
        """Uses an evenly spread `share` of the slices."""
        count = max(1, round(share * len(self.store)))
        chosen = ((np.arange(count) + 0.5) * len(self.store) / count).astype(int)
        confusion = np.zeros((self.classes, self.classes))
        for start in range(0, count, 16):
            slices = [self.store[index] for index in chosen[start : start + 16]]
            for shape in {one.image.shape for one in slices}:
                images, labels, _ = map(np.stack, zip(*(s for s in slices if s.image.shape == shape), strict=True))
                guesses = self.inferer(images, network).numpy().argmax(1)[:, None]
                pairs = (labels.astype(int) * self.classes + guesses)[labels != IGNORE]
                confusion += np.bincount(pairs, minlength=confusion.size).reshape(confusion.shape)
        sizes = (confusion.sum(0) + confusion.sum(1))[1:]
        return float(np.mean(2 * confusion.diagonal()[1:][sizes > 0] / sizes[sizes > 0])) if sizes.any() else 1.0
