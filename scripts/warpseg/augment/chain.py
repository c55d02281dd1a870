"""Augmenters, one after another."""

from collections.abc import Callable, Iterable

import torch

from warpseg.datasets.batches import Batch

Augmenter = Callable[[Batch], Batch]


def augmented(batch: Batch, augmenters: Iterable[Augmenter | None]) -> Batch:
    """MONAI gives None for a component that is `_disabled_`."""
    with torch.autocast(batch["image"].device.type, enabled=False):  # bf16 is too coarse for a sampling grid
        for augment in filter(None, augmenters):
            batch = augment(batch)
    return batch
