"""Reading every case once, to find its faults and the figures that a plan needs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpseg.datasets.cases import Case, find_cases
from warpseg.datasets.description import Description
from warpseg.datasets.parallel import for_each
from warpseg.datasets.signatures import fingerprint, signature
from warpseg.errors import InputError
from warpseg.volumes import intensity
from warpseg.volumes.find import name_key
from warpseg.volumes.pieces import masks, strays
from warpseg.volumes.planes import Slicing
from warpseg.volumes.volume import Volume

_FEW_VALUES = 32


@dataclass(frozen=True)
class Organ:
    voxels: int
    stray_share: float  # outside its largest piece
    thickness: float  # in the slice plane: a disc's diameter, or twice a band's width
    start: np.ndarray  # of its box in the slice plane, in millimetres
    stop: np.ndarray
    ranges: np.ndarray  # channels × the 0.5th and 99.5th percentile of its values


@dataclass(frozen=True)
class Frame:
    """The figures of one 3-D scan."""

    case: Case
    shape: tuple[int, ...]
    spacing: np.ndarray
    slicing: Slicing
    unit: str
    oriented: bool
    modalities: tuple[str, ...]
    organs: dict[int, Organ]
    signature: np.ndarray  # empty without labels, since such scans may be very many
    fingerprint: int
    original: int = -1  # the index of the first frame that is the same scan


@dataclass(frozen=True)
class Survey:
    folder: Path
    description: Description
    frames: list[Frame]
    unlabelled: list[Frame]
    faults: list[str]


def _organs(images: np.ndarray, labels: np.ndarray, spacing: np.ndarray) -> Iterator[tuple[int, Organ]]:
    for label, box, mask in masks(labels):
        voxels = np.count_nonzero(mask)
        faces = [np.count_nonzero(np.diff(mask, axis=axis, prepend=False, append=False)) for axis in (2, 1)]
        values = np.moveaxis(images, 1, -1)[box][mask][:: 1 + voxels // 50_000]
        yield (
            label,
            Organ(
                voxels=int(voxels),
                stray_share=float(np.count_nonzero(strays(mask)) / voxels),
                thickness=4 * voxels * spacing.prod() / (np.dot(faces, spacing) * np.pi / 4),
                start=spacing * [box[1].start, box[2].start],
                stop=spacing * [box[1].stop, box[2].stop],
                ranges=np.percentile(values.astype(np.float32), [0.5, 99.5], axis=0).T,
            ),
        )


def _measure(case: Case, scan: Volume, labels: Volume | None, description: Description) -> Frame:
    slicing = Slicing(scan)
    values = intensity.sample(slicing.turn(scan.voxels))
    if labels and np.array_equal(values, intensity.sample(slicing.turn(labels.voxels))):
        raise InputError(f"{scan.path}: is the same as its label map. Put the scan itself there.")
    if values.min() == values.max():
        raise InputError(f"{scan.path}: is blank: every voxel is {values.min():g}. Export it again, or remove it.")
    if not labels and len(np.unique(values)) <= _FEW_VALUES:
        raise InputError(f"{scan.path}: has so few values that it looks like a label map. Move it away.")
    if description.channels and len(description.channels) != len(values):
        raise InputError(
            f"{scan.path}: has {len(values)} channels, but {description.source} lists {len(description.channels)}. "
            "Add the missing ones, or correct the list."
        )
    organs = (
        dict(_organs(slicing.cut(scan.voxels), slicing.cut(labels.voxels)[:, 0], slicing.spacing)) if labels else {}
    )
    organs.pop(description.ignore or 0, None)
    if description.names and (unnamed := sorted(organs.keys() - description.names.keys())):
        raise InputError(
            f"{case.label}: holds labels {unnamed}, which {description.source} does not name. Name or erase them."
        )
    modalities, own = tuple(map(intensity.modality, values)), signature(values)
    marks = own if labels else np.empty(0), fingerprint(own)
    return Frame(case, scan.shape, scan.spacing, slicing, scan.unit, scan.oriented, modalities, organs, *marks)


def _link_copies(frames: list[Frame]) -> list[Frame]:
    alike = defaultdict(list)
    for index, frame in enumerate(frames):
        alike[*sorted(frame.shape), len(frame.signature)].append(index)
    originals: dict[int, int] = {}
    for indices in alike.values():
        signatures = np.stack([frames[index].signature for index in indices])
        same = signatures @ signatures.T > 1 - 1e-7  # closer than any two scans, looser than rounding to 16 bits
        originals |= {index: indices[first] for index, first in zip(indices, same.argmax(1), strict=True)}
    return [replace(frame, original=originals[index]) for index, frame in enumerate(frames)]


def _odd_ones(frames: list[Frame], trait: Callable[[Frame], str], remedy: str) -> Iterator[str]:
    for usual, _ in Counter(trait(frame) for frame in frames if frame.case.label).most_common(1):
        for frame in frames:
            if trait(frame) != usual:
                yield f"{frame.case.images[0]}: has {trait(frame)}, but the others have {usual}. {remedy}"


def _leaks(frames: list[Frame]) -> Iterator[str]:
    seen: dict[object, list[Case]] = defaultdict(list)
    for frame in frames:
        case, side = frame.case, frame.case.side or "train"
        links = {frame.original: "is the same scan as", name_key(case.patient): "is of the same patient as"}
        for key, relation in links.items() if side != "unused" else ():
            other = next((other for other in seen[key] if (other.side or "train") != side), None)
            seen[key].append(case)
            if other:
                yield (
                    f"{case.images[0]}: {relation} {other.images[0]}, but they are on two sides of a split "
                    f"({side} and {other.side or 'train'}). Remove one, or put both on one side."
                )
                break


def read_cases(cases: list[Case], description: Description, channels: int, faults: list[str]) -> list[Frame]:
    def measure(case: Case) -> list[Frame] | str:
        try:
            return [_measure(case, scan, labels, description) for scan, labels in case.frames(channels)]
        except InputError as error:
            return str(error)

    results = list(for_each(measure, cases, "Checking"))
    faults += [result for result in results if isinstance(result, str)]
    return [frame for result in results if isinstance(result, list) for frame in result]


def survey(folder: Path, fold: int = 0, with_unlabelled: bool = True) -> Survey:
    faults: list[str] = []
    cases, description = find_cases(folder, fold, with_unlabelled, faults)
    frames = _link_copies(read_cases([case for case in cases if case.label], description, 1, faults))
    channels = max((len(frame.modalities) for frame in frames), default=1)
    unlabelled = read_cases([case for case in cases if not case.label], description, channels, faults)
    every = frames + unlabelled
    faults += _odd_ones(every, lambda frame: f"{len(frame.modalities)} channels", "Give all the same channels.")
    faults += _odd_ones(every, lambda frame: f"its spacing in {frame.unit}", "Give all their real spacing.")
    faults += _leaks(frames)
    if frames and not any(frame.organs for frame in frames):
        faults.append(f"{folder}: its label maps hold nothing but background. Check that they were saved.")
    return Survey(folder, description, frames, unlabelled, faults)
