"""Mirroring, which turns a left kidney into a right one."""

from collections.abc import Sequence

import torch

from warpseg.augment.draws import Share
from warpseg.augment.warp import maps_in
from warpseg.datasets.batches import Batch
from warpseg.datasets.plan import Plan
from warpseg.datasets.selection import ImagePlan
from warpseg.errors import InputError, suggest
from warpseg.volumes.find import name_key

_UNNAMED = (
    "pairs: a mirrored left kidney is a right one, so name the labels that swap, by number or name, as in "
    '--pairs "[[2,3]]". If none do, and every organ could lie on either side, give --pairs "[]".'
)


def _partners(pairs: Sequence[Sequence[int | str]], labels: dict[int, str], background: bool) -> list[int]:
    """For each of the network's classes, the one that it becomes."""
    if not isinstance(pairs, list | tuple) or not all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs):
        raise InputError(f'pairs: {pairs!r} is not a list of pairs. Give one like "[[2,3]]".')
    known = {str(number): index for index, number in enumerate(labels)}
    known |= {name_key(name): index for index, name in enumerate(labels.values())}
    partners, taken = list(range(len(labels))), {0} if background else set()
    for pair in pairs:
        keys = [name_key(str(label).strip()) for label in pair]
        for label, key in zip(pair, keys, strict=True):
            if key not in known:
                raise InputError(f"pairs: the data has no label {label!r}. {suggest(key, known)}")
            if known[key] in taken:
                raise InputError(f"pairs: {label!r} is the background, or comes twice. Give each label one partner.")
            taken.add(known[key])
        left, right = map(known.__getitem__, keys)
        partners[left], partners[right] = right, left
    return partners


class Mirror(Share):
    """Swaps left and right, and with them the `pairs` of the `plan`'s labels. Scans are refused without both."""

    moves_labels = True

    def __init__(
        self,
        share: float = 0.5,
        pairs: Sequence[Sequence[int | str]] | None = None,
        plan: Plan | ImagePlan | None = None,
    ) -> None:
        super().__init__(share)
        self.of_scans = isinstance(plan, Plan)
        if isinstance(plan, Plan):
            if pairs is None:
                raise InputError(_UNNAMED)
            if "sagittal" in plan.preparation.planes[: 1 if plan.preparation.unit == "voxel" else None]:
                raise InputError("augmenters: a sagittal slice has no left and right to swap. Leave the mirror out.")
        if pairs is not None and plan is None:
            raise InputError('pairs: need the labels that they name. Give the mirror "plan": "@plan".')
        self.partners = None
        if plan and pairs is not None:
            self.partners = torch.tensor(_partners(pairs, plan.labels, self.of_scans))

    def __call__(self, batch: Batch) -> Batch:
        if "label" in maps_in(batch) and not self.of_scans:
            raise InputError('augmenters: to mirror scans, give the mirror "plan": "@plan" and the "pairs" that swap.')
        axis = 2 if self.of_scans else 3  # a slice's first axis runs from right to left
        mirrored = {key: batch[key].flip(axis) for key in maps_in(batch)}
        if self.partners is not None:
            partners, label = self.partners.to(batch["image"].device), (batch | mirrored)["label"]
            mirrored["label"] = torch.where(label < 0, label, partners[label])
            for key in batch.keys() & {"teacher_logits", "class_order"}:
                mirrored[key] = (batch | mirrored)[key][:, partners]
        chosen = self.chosen(batch["image"])
        return batch | {
            key: torch.where(chosen.view(-1, *[1] * (new.ndim - 1)), new, batch[key]) for key, new in mirrored.items()
        }
