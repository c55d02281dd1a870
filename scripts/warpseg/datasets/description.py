"""dataset.json, as warpseg, the Decathlon and nnU-Net write it."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from warpseg.errors import InputError, suggest
from warpseg.jsonfile import read_json
from warpseg.volumes.find import name_key
from warpseg.volumes.read import MAX_LABEL

FILE = "dataset.json"
_KEYS = ("labels", "patients", "splits", "channel_names", "modality")
_FOREIGN_KEYS = [
    "name",
    "description",
    "reference",
    "licence",
    "license",
    "release",
    "relase",
    "tensorImageSize",
    "numTraining",
    "numTest",
    "training",
    "test",
    "file_ending",
    "overwrite_image_reader_writer",
    "regions_class_order",
    "citation",
    "converted_by",
]
SIDES = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SIDES |= {"test": "test", "testing": "test"}


@dataclass(frozen=True)
class Description:
    files: list[Path] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    patients: dict[str, str] = field(default_factory=dict)  # by case
    splits: dict[str, list[str]] = field(default_factory=dict)  # cases or patients
    channels: list[str] = field(default_factory=list)
    unused_keys: list[str] = field(default_factory=list)

    @property
    def source(self) -> str:
        return " or ".join(map(str, self.files))

    @cached_property
    def patients_by_key(self) -> dict[str, str]:
        return {name_key(case): patient for case, patient in self.patients.items()}

    @property
    def ignore(self) -> int | None:
        """The label of voxels that nobody labelled."""
        return next((number for number, name in self.names.items() if name.lower() == "ignore"), None)

    def name(self, label: int) -> str:
        return self.names.get(label, f"label {label}")


def _number(value: Any) -> int | None:
    text = str(value).strip().removesuffix(".0")
    return int(text) if text.isdecimal() else None


def _labels(file: Path, labels: dict[str, Any]) -> dict[int, str]:
    names: dict[int, str] = {}
    for key, value in labels.items():
        if isinstance(value, list) and len(value) != 1:
            raise InputError(
                f"{file}: '{key}' is a region of several labels, {value}, and region labels are not supported. "
                "Give each label number a name of its own."
            )
        value = value[0] if isinstance(value, list) else value
        by_number = _number(key) is not None and isinstance(value, str)
        number, name = (_number(key), value) if by_number else (_number(value), key)
        if number is None or number > MAX_LABEL:
            raise InputError(
                f'{file}: the label "{key}": {value!r} has no number from 0 to {MAX_LABEL}. Write "liver": 1.'
            )
        if number in names:
            raise InputError(f"{file}: label {number} is both '{names[number]}' and '{name}'. Keep one.")
        names[number] = name.strip()
    if names.get(0, "").lower() == "ignore":
        raise InputError(f"{file}: label 0 is the background, and cannot be 'ignore'. Give 'ignore' another number.")
    return names


def names_in(file: Path, key: str, value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str | int) for name in values):
        raise InputError(f'{file}: \'{key}\' must list names. Write it like ["case_01", "case_02"].')
    return [str(name).strip() for name in values]


def _patients(file: Path, patients: dict[str, Any]) -> dict[str, str]:
    by_case: dict[str, str] = {}
    for patient, cases in patients.items():
        if not isinstance(cases, list):
            raise InputError(f'{file}: patient \'{patient}\' must list cases. Write it like "anna": ["case_01"].')
        for case in names_in(file, patient, cases):
            if by_case.setdefault(case, patient) != patient:
                raise InputError(f"{file}: '{case}' belongs to both '{by_case[case]}' and '{patient}'. Keep one.")
    return by_case


def _splits(file: Path, splits: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    for key, names in splits.items():
        if key.strip().lower() not in SIDES:
            raise InputError(f"{file}: there is no split called '{key}'. {suggest(key, SIDES)}")
        yield SIDES[key.strip().lower()], names_in(file, key, names)


def _read_sections(file: Path) -> tuple[dict[str, Any], list[str]]:
    content = read_json(file)
    unused = [key for key in content if key not in (*_KEYS, *_FOREIGN_KEYS)]
    for key, value in content.items():
        # The Decathlon's lists of these names hold paths.
        if key.lower() in SIDES and isinstance(value, list) and any("/" not in str(name) for name in value):
            raise InputError(f'{file}: \'{key}\' is not in its place. Write it as "splits": {{"{key}": [...]}}.')
        if key in unused and difflib.get_close_matches(key.strip().lower(), _KEYS, cutoff=0.75):
            raise InputError(f"{file}: '{key}' is not a known key. {suggest(key, _KEYS)}")
    if isinstance(content.get("modality"), str):
        content["modality"] = {"0": content["modality"]}
    sections = {key: content.get(key) or {} for key in _KEYS}
    for key, section in sections.items():
        if not isinstance(section, dict):
            raise InputError(f"{file}: '{key}' must map names to values. Write it as {{...}}.")
    return sections, unused


def _files(folders: Iterable[Path]) -> Iterator[Path]:
    for file in (file for folder in folders for file in sorted(folder.glob("[dD]*"))):
        if file.name.lower() == FILE:
            yield file
        elif file.name.lower() in (f"{FILE}.txt", f"{FILE}.json"):  # as Windows saves it when endings are hidden
            raise InputError(f"{file}: has an ending too many. Rename it to {FILE}.")


def read_description(*folders: Path) -> Description:
    """What the folders' descriptions say together."""
    whole = Description()
    for file in _files(folders):
        sections, unused = _read_sections(file)
        for number, name in _labels(file, sections["labels"]).items():
            if whole.names.setdefault(number, name) != name:
                raise InputError(f"{file}: label {number} is '{name}', but not so in {whole.files[0]}. Name it alike.")
        whole.files.append(file)
        whole.patients.update(_patients(file, sections["patients"]))
        for side, names in _splits(file, sections["splits"]):
            whole.splits.setdefault(side, []).extend(names)
        whole.channels[:] = whole.channels or (sections["channel_names"] or sections["modality"]).values()
        whole.unused_keys.extend(unused)
    return whole
