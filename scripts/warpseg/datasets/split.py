"""Splitting validation cases off by patient."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from warpseg.datasets.survey import Frame, Survey
from warpseg.errors import InputError, refuse


@dataclass(frozen=True)
class Split:
    train: list[Frame]
    val: list[Frame]


def _patients(frames: list[Frame]) -> list[set[int]]:
    """Copies of one scan count as one patient, whatever they are called."""
    groups = DisjointSet(range(len(frames)))
    first: dict[object, int] = {}
    for index, frame in enumerate(frames):
        for key in (frame.case.patient, frame.original):
            groups.merge(index, first.setdefault(key, index))
    return groups.subsets()


def _hold_out(frames: list[Frame], fraction: float, seed: int) -> Split:
    patients = _patients(frames)
    wanted = min(len(patients) - 1, max(1, round(fraction * len(patients))))
    labels = {label for frame in frames for label in frame.organs}
    kept = set(range(len(frames)))
    for patient in np.random.default_rng(seed).permutation(len(patients)):
        rest = kept - patients[patient]
        if wanted and {label for index in rest for label in frames[index].organs} == labels:  # no label is lost
            kept, wanted = rest, wanted - 1
    return Split([f for i, f in enumerate(frames) if i in kept], [f for i, f in enumerate(frames) if i not in kept])


def split_cases(survey: Survey, val_fraction: float, seed: int) -> Split:
    """A split that the data set fixes is kept, unless `val_fraction` is 0. Test cases are never used."""
    refuse(survey.faults)
    train = [frame for frame in survey.frames if frame.case.side in (None, "train")]
    val = [frame for frame in survey.frames if frame.case.side == "val"]
    if not any(frame.organs for frame in train):
        raise InputError(f"{survey.folder}: its split leaves no labelled case to train on. Move some into 'train'.")
    if val_fraction == 0:
        return Split(train + val, [])
    return Split(train, val) if val else _hold_out(train, val_fraction, seed)
