"""Finding the cases of a data set: plain, Decathlon or nnU-Net folders."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from warpseg.datasets.description import SIDES, Description, names_in, read_description
from warpseg.datasets.pictures import ENDINGS
from warpseg.errors import InputError, suggest
from warpseg.jsonfile import read_json
from warpseg.volumes.find import find_scans, group_channels, name_key, scan_name, scans_in, visible
from warpseg.volumes.read import read_labels, read_scan
from warpseg.volumes.volume import Volume

UNLABELLED = "unlabelled"
_LAYOUTS = (("images", "labels"), ("imagesTr", "labelsTr"))
# BIDS subjects and cardiac frames, whose names say that they are one patient's.
_PATIENT = re.compile(r"(sub-[a-z0-9]+)_.*|(.+)[_-](?:frame\d+|ed|es)", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    name: str
    images: tuple[Path, ...]
    label: Path | None
    patient: str
    side: str | None  # the split, where the data set fixes it

    def frames(self, channels: int = 1) -> Iterator[tuple[Volume, Volume | None]]:
        """Scan and labels on one grid. A fourth axis is time if the labels have it too, and channels if not.

        Without labels, it goes by the `channels` that the labelled cases have.
        """
        if self.label is None:
            yield from ((frame, None) for frame in read_scan(self.images).frames(channels))
            return
        try:
            scan = read_scan(self.images)
        except InputError as error:
            try:
                read_labels(self.label)
            except InputError as second:
                raise InputError(f"{error}\n{second}") from error
            raise
        labels = read_labels(self.label)
        labels = replace(scan, path=self.label, voxels=labels.on_grid_of(scan))
        if labels.voxels.shape[3] == 1:
            yield scan, labels
        elif labels.voxels.shape == scan.voxels.shape:
            yield from zip(scan.frames(), labels.frames(), strict=True)
        else:
            raise InputError(
                f"{self.label}: has {labels.voxels.shape[3]} frames, but its scan has {scan.voxels.shape[3]}. "
                "Give one label map with a number per organ, for each frame."
            )


def named_patient(case: str) -> str | None:
    match = _PATIENT.fullmatch(case)
    return (match[1] or match[2]) if match else None


def _entries(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in folder.iterdir()} if folder.is_dir() else {}


def _layout(folder: Path) -> tuple[Path, Path] | None:
    inner = _entries(folder)
    pairs = ((inner.get(images.lower()), inner.get(labels.lower())) for images, labels in _LAYOUTS)
    return next(((images, labels) for images, labels in pairs if images and labels), None)


def images_and_labels(folder: Path) -> tuple[Path, Path]:
    if layout := _layout(folder):
        return layout
    cause = "has no folders images and labels, nor imagesTr and labelsTr" if folder.is_dir() else "is not a folder"
    remedy = "Put scans in images/ and their label maps, named alike, in labels/."
    if any(path.suffix.lower() in ENDINGS for depth in ("*/*", "*/*/*") for path in folder.glob(depth)):
        remedy += " To sort pictures into classes, use `train --bundle classification`."
    raise InputError(f"{folder}: {cause}. {remedy}")


def by_name(paths: Iterable[Path], faults: list[str]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in paths:
        if (other := named.setdefault(name_key(scan_name(path)), path)) != path:
            faults.append(f"{path}: has the same name as {other}. Rename or remove one.")
    return named


def _pair(image_folder: Path, label_folder: Path, side: str | None, faults: list[str]) -> Iterator[Case]:
    images, labels = by_name(find_scans(image_folder), faults), by_name(find_scans(label_folder), faults)
    scans = [(scan_name(path), (path,)) for key, path in images.items() if key in labels]
    for name, files in [*scans, *group_channels(path for key, path in images.items() if key not in labels)]:
        if label := labels.pop(name_key(name), None):
            # Folders may each count from 1, so a bare name in two of them need not be one patient.
            patient = named_patient(name) or (f"{side}/{name}" if side else name)
            yield Case(name, files, label, patient, side)
        else:
            faults += [
                f"{file}: has no label of its name in {label_folder}. Add one, or move it away." for file in files
            ]
    faults += [
        f"{path}: has no scan of its name in {image_folder}. Add one, or move it away." for path in labels.values()
    ]


def _scans_of(folder: Path, faults: list[str]) -> list[Path]:
    """Those in the folder, or else in its images/."""
    scans, images = scans_in(folder), _entries(folder).get("images")
    if not scans and images and images.is_dir():
        return _scans_of(images, faults)
    for inner in visible(folder):
        if inner.is_dir() and inner not in scans and scans_in(inner):
            faults.append(f"{inner}: holds scans that would be passed over. Move them into {folder}, or away.")
    return scans


def without_labels(sources: Iterable[Path], labelled: list[Case], faults: list[str]) -> Iterator[Case]:
    """The cases in these folders or files. Their names end in a channel if those of the `labelled` ones do."""
    numbered = any(case.name != scan_name(case.images[0]) for case in labelled)
    paths = by_name(
        (p for one in sources for p in (_scans_of(one, faults) if one.is_dir() else [one])), faults
    ).values()
    for name, files in group_channels(paths) if numbered else ((scan_name(path), (path,)) for path in paths):
        yield Case(name, files, None, named_patient(name) or f"{UNLABELLED}/{name}", UNLABELLED)


def _unlabelled(folders: Iterable[Path], labelled: list[Case], faults: list[str]) -> Iterator[Case]:
    found = [path for folder in folders for name, path in _entries(folder).items() if name in (UNLABELLED, "unlabeled")]
    return without_labels(filter(Path.is_dir, found), labelled, faults)


def _nnunet_splits(folder: Path, fold: int) -> tuple[str, dict[str, list[str]]]:
    root = folder.resolve()
    preprocessed = Path(os.environ.get("nnUNet_preprocessed", root.parent.parent / "nnUNet_preprocessed"))  # noqa: SIM112
    for file in (folder / "splits_final.json", preprocessed / root.name / "splits_final.json"):
        if file.is_file():
            folds = read_json(file, list)
            if fold >= len(folds) or not isinstance(folds[fold], dict) or not {"train", "val"} <= folds[fold].keys():
                raise InputError(f"{file}: has no fold {fold} with 'train' and 'val'. Choose another with --fold.")
            return str(file), {side: names_in(file, side, folds[fold][side]) for side in ("train", "val")}
    if fold:
        raise InputError(f"{folder}: has no splits_final.json to take fold {fold} from. Add it, or leave out --fold.")
    return "", {}


def with_patient(case: Case, description: Description) -> Case:
    return replace(case, patient=description.patients_by_key.get(name_key(case.name), case.patient))


def _assign(
    cases: list[Case], elsewhere: list[Case], folder: Path, description: Description, fold: int, faults: list[str]
) -> list[Case]:
    """Gives each case the patient and the split that the data set's files name for it."""
    cases = [with_patient(case, description) for case in cases]
    file, splits = (
        (description.source, description.splits) if description.splits and not fold else _nnunet_splits(folder, fold)
    )
    known = {name_key(name) for case in cases + elsewhere for name in (case.name, case.patient)}
    known |= set(map(name_key, description.patients.values()))
    for source, names in ((description.source, description.patients), *((file, names) for names in splits.values())):
        unknown = [name for name in names if name_key(name) not in known]
        faults += [f"{source}: names '{name}', which is no case here. {suggest(name, known)}" for name in unknown]

    members = {side: set(map(name_key, names)) for side, names in splits.items()}
    assigned = []
    for case in cases:
        sides = [side for side, names in members.items() if {name_key(case.name), name_key(case.patient)} & names]
        if len(sides) > 1:
            faults.append(f"{file}: puts '{case.name}' in both {' and '.join(sides)}. Keep it in one.")
        unlisted = "unused" if "train" in splits else None
        assigned.append(replace(case, side=sides[0] if sides else case.side or unlisted))
    return assigned


def _sides(folder: Path) -> dict[Path, str]:
    inner = _entries(folder)
    return {inner[name]: side for name, side in SIDES.items() if name in inner and _layout(inner[name])}


def cases_to_score(folder: Path) -> tuple[Path, Path]:
    """The folders of images and of labels. Of a data set that is split into folders, those of its test set."""
    sides = {} if _layout(folder) else {side: path for path, side in _sides(folder).items()}
    if sides and "test" not in sides:
        raise InputError(f"{folder}: has no test/. Give the folder to score, such as {sides.get('val', 'TEST')}.")
    return images_and_labels(sides.get("test", folder))


def find_cases(folder: Path, fold: int, with_unlabelled: bool, faults: list[str]) -> tuple[list[Case], Description]:
    """Faults that leave the other cases usable are added to `faults`, so that all can be shown at once."""
    sides: dict[Path, str | None] = {folder: None}
    if not _layout(folder) and "train" in _sides(folder).values():
        sides = {**_sides(folder)}
    cases = [case for path, side in sides.items() for case in _pair(*images_and_labels(path), side, faults)]
    holders = sorted({folder, *(path for path in sides if sides[path] == "train")})
    unlabelled = list(_unlabelled(holders, cases, faults if with_unlabelled else []))
    root = folder.absolute().parent if folder.absolute().name.lower() in SIDES else folder
    try:
        description = read_description(*dict.fromkeys([root, *sides]))
    except InputError as error:
        description = Description()
        faults.append(str(error))
    # A description beside train/ also names the cases of val/ and test/.
    siblings = _sides(root) if root != folder and (description.patients or description.splits) else {}
    elsewhere = [case for path in siblings for case in _pair(*images_and_labels(path), None, [])]
    elsewhere += _unlabelled([root] if siblings else [], cases, [])
    (cases if with_unlabelled else elsewhere).extend(unlabelled)
    return _assign(cases, elsewhere, folder, description, fold, faults), description
