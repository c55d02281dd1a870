"""Augmenters, one after another."""

from collections.abc import Callable, Iterable

import torch

from warpseg.datasets.batches import Batch

type Augmenter = Callable[[Batch], Batch]


def moves_labels(augmenters: Iterable[Augmenter | None]) -> bool:
    """Whether any is equivariant, and moves a label map with the image. One that does not say is taken to."""
    return any(getattr(one, "moves_labels", True) for one in augmenters if one)


def augmented(batch: Batch, augmenters: Iterable[Augmenter | None]) -> Batch:
    """MONAI gives None for a component that is `_disabled_`."""
    with torch.autocast(batch["image"].device.type, enabled=False):  # bf16 is too coarse for a sampling grid
        for augment in filter(None, augmenters):
            batch = augment(batch)
    return batch
