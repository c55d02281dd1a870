"""dataset.json, as warpseg, the Decathlon and nnU-Net write it."""

import difflib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from warpseg.errors import InputError, suggest
from warpseg.jsonfile import read_json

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
_SPLITS = {"train": "train", "training": "train", "val": "val", "validation": "val", "test": "test"}


@dataclass(frozen=True)
class Description:
    file: Path | None = None
    names: dict[int, str] = field(default_factory=dict)
    ignore: int | None = None  # the label of voxels that nobody labelled
    patients: dict[str, str] = field(default_factory=dict)  # by case
    splits: dict[str, list[str]] = field(default_factory=dict)  # cases or patients
    channels: list[str] = field(default_factory=list)
    unused_keys: list[str] = field(default_factory=list)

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
        if number is None:
            raise InputError(f'{file}: the label "{key}": {value!r} has no whole number. Write it like "liver": 1.')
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


def _splits(file: Path, splits: dict[str, Any]) -> dict[str, list[str]]:
    sides: dict[str, list[str]] = {}
    for key, names in splits.items():
        side = _SPLITS.get(key.strip().lower())
        if not side:
            raise InputError(f"{file}: there is no split called '{key}'. {suggest(key, _SPLITS)}")
        sides.setdefault(side, []).extend(names_in(file, key, names))
    return sides


def read_description(*folders: Path) -> Description:
    """The description in the first of the folders that has one."""
    file = next((folder / FILE for folder in folders if (folder / FILE).is_file()), None)
    if file is None:
        return Description()
    content = read_json(file)
    unused = [key for key in content if key not in (*_KEYS, *_FOREIGN_KEYS)]
    for key in unused:
        if difflib.get_close_matches(key.strip().lower(), _KEYS, cutoff=0.75):
            raise InputError(f"{file}: '{key}' is not a known key. {suggest(key, _KEYS)}")
    sections = {key: content.get(key) or {} for key in _KEYS}
    if isinstance(sections["modality"], str):
        sections["modality"] = {"0": sections["modality"]}
    for key, section in sections.items():
        if not isinstance(section, dict):
            raise InputError(f"{file}: '{key}' must map names to values. Write it as {{...}}.")
    names = _labels(file, sections["labels"])
    ignore = next((number for number, name in names.items() if name.lower() == "ignore"), None)
    channels = [str(name) for _, name in sorted((sections["channel_names"] or sections["modality"]).items())]
    patients, splits = _patients(file, sections["patients"]), _splits(file, sections["splits"])
    return Description(file, names, ignore, patients, splits, channels, unused)
