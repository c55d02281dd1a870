"""Splitting cases by patient: for validation, and into folds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from warpseg.datasets.seen import Seen
from warpseg.datasets.survey import Frame, Survey
from warpseg.datasets.unlabelled import sort_out
from warpseg.errors import InputError, refuse
from warpseg.volumes.find import name_key


@dataclass(frozen=True)
class Split:
    train: list[Frame]
    val: list[Frame]
    held_out: list[Frame]  # a fold's own cases, which choose nothing
    unlabelled: list[Frame]
    left_out: dict[str, str]  # the other unlabelled cases, and why
    scored: list[Frame]  # all that validate or test the model
    earlier: Seen  # by the run that this one starts from

    @property
    def frames(self) -> list[Frame]:
        """In the same order for every fold."""
        return sorted(self.train + self.val + self.held_out, key=lambda frame: frame.case.images)


def patients(frames: list[Frame]) -> list[set[int]]:
    """Copies of one scan count as one patient, whatever they are called."""
    groups = DisjointSet(range(len(frames)))
    first: dict[object, int] = {}
    for index, frame in enumerate(frames):
        for key in (name_key(frame.case.patient), frame.original):
            groups.merge(index, first.setdefault(key, index))
    return groups.subsets()


def _part(frames: list[Frame], taken: set[int]) -> tuple[list[Frame], list[Frame]]:
    return [f for i, f in enumerate(frames) if i not in taken], [f for i, f in enumerate(frames) if i in taken]


def _new_patients(frames: list[Frame], earlier: Seen, seed: int) -> list[set[int]]:
    """Those that may be held out, shuffled."""
    groups, seen = patients(frames), earlier.among(frames)
    shuffled = (groups[index] for index in np.random.default_rng(seed).permutation(len(groups)))
    return [group for group in shuffled if not any(seen[index] for index in group)]


def _for_validation(frames: list[Frame], candidates: list[set[int]], fraction: float) -> set[int]:
    count = len(patients(frames))
    wanted = min(count - 1, max(1, round(fraction * count))) if fraction else 0
    labels = {label for frame in frames for label in frame.organs}
    taken: set[int] = set()
    for patient in candidates:
        if not wanted:
            break
        rest, _ = _part(frames, taken | patient)
        if {label for frame in rest for label in frame.organs} == labels:  # no label is lost
            taken, wanted = taken | patient, wanted - 1
    return taken


def _few(frames: list[Frame], seed: int, count: int) -> set[int]:
    """The seed's first patients, except that one who alone brings a label goes before them."""
    needed, spare, labels = list[set[int]](), list[set[int]](), set[int]()
    for patient in _new_patients(frames, Seen(), seed):
        own = {label for index in patient for label in frames[index].organs}
        (spare if own <= labels else needed).append(patient)
        labels |= own
    return set().union(*(needed + spare)[:count])


def _in_fold(frames: list[Frame], earlier: Seen, seed: int, folds: int, fold: int) -> set[int]:
    free = _new_patients(frames, earlier, seed)
    if folds > len(free):
        which = " that the run of --init did not train on" * bool(earlier.names)
        raise InputError(f"folds: {folds} need as many patients{which}, but there are {len(free)}. Give fewer.")
    if fold >= folds:
        raise InputError(f"fold: {fold} is not one of the {folds} folds, which count from 0.")
    return set().union(*free[fold::folds])


def split_cases(
    survey: Survey,
    val_fraction: float,
    seed: int,
    earlier: Seen | None = None,
    folds: int | None = None,
    fold: int | None = None,
    max_patients: int | None = None,
    rest_unlabelled: bool = False,
) -> Split:
    """A split that the data set fixes is kept, unless there are `folds` or `val_fraction` is 0.

    Test cases are never used, and patients that an `earlier` run has seen are only ever trained on. The seed draws
    `max_patients` of the training patients, and the rest are left out, or with `rest_unlabelled` lose their labels.
    """
    refuse(survey.faults)
    earlier = earlier or Seen()
    frames = [frame for frame in survey.frames if frame.case.side in (None, "train", "val")]
    frames, held_out = _part(frames, _in_fold(frames, earlier, seed, folds, fold or 0) if folds else set())
    new = _new_patients(frames, earlier, seed)
    fixed = {i for patient in new for i in patient if frames[i].case.side == "val" and val_fraction and not folds}
    train, val = _part(frames, fixed or _for_validation(frames, new, val_fraction))
    rest, train = _part(train, _few(train, seed, max_patients)) if max_patients else ([], train)
    if not any(frame.organs for frame in train):
        raise InputError(f"{survey.folder}: its split leaves no labelled case to train on. Move some into 'train'.")
    stripped = [replace(frame, case=replace(frame.case, label=None)) for frame in rest if rest_unlabelled]
    scored = val + held_out + [frame for frame in survey.frames if frame.case.side == "test"]
    return Split(train, val, held_out, *sort_out(survey.unlabelled + stripped, train, scored), scored, earlier)
