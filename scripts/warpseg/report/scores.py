"""Scoring masks against their truth."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from warpseg import console
from warpseg.datasets.cases import by_name, named_patient
from warpseg.datasets.description import SIDES, Description, read_description
from warpseg.errors import InputError, refuse
from warpseg.metrics.distances import score_labels, without_ignored
from warpseg.outputs import OutputFolder, checksum
from warpseg.report import summary
from warpseg.runs.model import DESCRIPTION, REPORT
from warpseg.tables import Row
from warpseg.volumes.find import find_scans, frame_name, name_key, scan_name
from warpseg.volumes.read import read_labels

SCORES, SUMMARY, DIFFERENCES, COMPARISON = "scores.csv", "summary.csv", "differences.csv", "comparison.csv"
SOURCES = "scores.json"
TOLERANCE = 2.0
_COLUMNS = ("case", "label", "name", *summary.PERFECT, "unit")
_FIGURES = [measure + end for measure in summary.PERFECT for end in ("", "_low", "_high")]


@dataclass(frozen=True)
class Pair:
    case: str
    patient: str
    mask: Path
    truth: Path
    scan: Path | None = None
    other: Path | None = None  # a mask to compare with


def matching(folder: Path, names: list[str], faults: list[str]) -> tuple[list[Path | None], list[Path]]:
    """The folder's file for each name, and the files left over."""
    files = by_name(find_scans(folder), faults)
    if folder.is_file() and len(names) == 1:
        return [folder], []
    # nnU-Net's scans end in _0000, and so do their masks.
    found = [files.pop(name_key(name), None) or files.pop(name_key(f"{name}_0000"), None) for name in names]
    return found, list(files.values())


def _masks(predicted: Path, truth: Path, labels: list[Path], faults: list[str]) -> list[Path | None]:
    found, rest = matching(predicted, [scan_name(label) for label in labels], faults)
    faults += [  # a mean without the cases that failed would flatter
        f"{label}: has no mask of its name in {predicted}. Segment its scan, or move it away."
        for label, mask in zip(labels, found, strict=True)
        if not mask and predicted.is_dir()
    ]
    if truth.is_dir():
        faults += [f"{mask}: has no truth of its name in {truth}. Add one, or move it away." for mask in rest]
    return found


def _rows(pair: Pair, description: Description, tolerance: float, legacy: list[int]) -> Iterator[Row]:
    truth = read_labels(pair.truth)
    predicted, true = read_labels(pair.mask).on_grid_of(truth), truth.voxels
    if predicted.shape != true.shape:
        raise InputError(
            f"{pair.mask}: has {predicted.shape[3]} frames, but {pair.truth} has {true.shape[3]}. Give both alike."
        )
    predicted, true = without_ignored(predicted, true, description.ignore)
    for frame in range(true.shape[3]):
        if legacy:
            from warpseg.metrics.transunet import score_as_transunet  # MedPy is slow to import

            scores = score_as_transunet(predicted[..., frame], true[..., frame], legacy)
        else:
            scores = score_labels(predicted[..., frame], true[..., frame], truth.spacing, tolerance)
        case = {"case": frame_name(pair.case, frame, true.shape[3]), "patient": name_key(pair.patient)}
        for number, score in scores.items():
            figures = {key: value for key, value in asdict(score).items() if value == value}  # not NaN
            unit = "voxel" if legacy else truth.unit
            yield case | {"label": number, "name": description.name(number), "unit": unit} | figures


def _score(pairs: list[Pair], description: Description, tolerance: float, protocol: str) -> list[Row]:
    legacy, rows, faults = [], list[Row](), []
    if protocol == "transunet":  # it scores every class of the data set in every case
        known = description.names or {int(n) for pair in pairs for n in np.unique(read_labels(pair.truth).voxels)}
        legacy = sorted(set(known) - {0, description.ignore})
    for pair in pairs:
        try:
            rows += _rows(pair, description, tolerance, legacy)
        except InputError as error:
            faults.append(str(error))
    if len({row["unit"] for row in rows}) > 1:
        folder = pairs[0].truth.parent
        faults.append(f"{folder}: some label maps have a spacing and others none. Score the two kinds apart.")
    refuse(faults)
    return rows


def _write(folder: OutputFolder, names: tuple[str, str], rows: list[Row], means: list[Row]) -> None:
    folder.write_csv(names[0], _COLUMNS, rows)
    folder.write_csv(names[1], ["label", "name", "cases", "patients", *_FIGURES], means)


def _sources(pair: Pair, output: Path) -> Row:
    """For the report. Paths start from the output folder, so that a project can move as a whole."""
    files = {"mask": pair.mask, "truth": pair.truth, "scan": pair.scan}
    paths = {kind: os.path.relpath(file.resolve(), output.resolve()) for kind, file in files.items() if file}
    return {"patient": pair.patient, "checksums": checksums(pair.mask, pair.truth)} | paths


def checksums(*files: Path) -> list[str | None]:
    return [checksum(file) if file.is_file() else None for file in files]


def score_pairs(
    pairs: list[Pair],
    description: Description,
    output: Path | None,
    tolerance: float = TOLERANCE,
    protocol: str = "default",
) -> list[Row]:
    """Prints the summary, writes the tables, and returns the rows of scores.csv."""
    others = [replace(pair, mask=pair.other) for pair in pairs if pair.other]
    folder = OutputFolder(output) if output else None
    if folder:
        folder.claim([SCORES, SUMMARY, SOURCES, *[DIFFERENCES, COMPARISON] * bool(others)])
    rows = _score(pairs, description, tolerance, protocol)
    gains = summary.differences(rows, _score(others, description, tolerance, protocol)) if others else []
    means, mean_gains = summary.summarise(rows), summary.summarise(gains)
    if folder:
        _write(folder, (SCORES, SUMMARY), rows, means)
        cases = {pair.case: _sources(pair, folder.path) for pair in pairs}
        folder.write_json(SOURCES, {"tolerance": tolerance, "ignore": description.ignore, "cases": cases})
        if not (folder.path / DESCRIPTION).exists():
            folder.discard(REPORT)  # it was of earlier scores
        if others:
            _write(folder, (DIFFERENCES, COMPARISON), gains, mean_gains)
        else:
            folder.discard(DIFFERENCES, COMPARISON)
    if not rows:
        console.results.print("Masks and truth hold nothing but background.")
        return rows
    titles = summary.titles(rows[0]["unit"], tolerance)
    if 1 < (patients := means[-1]["patients"]) < summary.FEW_PATIENTS:
        console.progress.print(f"Note: intervals from only {patients} patients are too narrow.")
    summary.print_summary(means, rows, titles)
    if gains:
        console.results.print("\nThese masks minus the others:")
        summary.print_comparison(mean_gains, gains, titles)
    return rows


def score_masks(
    predicted: Path,
    truth: Path,
    output: Path | None = None,
    tolerance: float = TOLERANCE,
    protocol: str = "default",
    against: Path | None = None,
) -> list[Row]:
    """Takes files or folders. Label names and patients come from the dataset.json of the truth's data set."""
    if not 0 <= tolerance < np.inf:
        raise InputError(f"tolerance: {tolerance} is not allowed. It must be a number from 0.")
    if protocol not in ("default", "transunet"):
        raise InputError(f"protocol: {protocol!r} is not allowed. It must be default or transunet.")
    faults: list[str] = []
    labels = list(by_name(find_scans(truth), faults).values())
    masks = _masks(predicted, truth, labels, faults)
    others = _masks(against, truth, labels, faults) if against else [None] * len(labels)
    if against and [bool(mask) for mask in masks] != [bool(other) for other in others] and not faults:
        faults.append(f"{against}: does not hold the same cases as {predicted}. Give two files or two folders.")
    refuse(faults)
    labels_folder = (truth if truth.is_dir() else truth.parent).absolute()
    depth = labels_folder.name.lower().startswith("labels") * (1 + (labels_folder.parent.name.lower() in SIDES))
    description = read_description(labels_folder, *labels_folder.parents[:depth])
    listed = {name_key(case): patient for case, patient in description.patients.items()}
    pairs = [
        Pair(name, listed.get(name_key(name)) or named_patient(name) or name, mask, label, other=other)
        for name, label, mask, other in zip(map(scan_name, labels), labels, masks, others, strict=True)
        if mask
    ]
    return score_pairs(pairs, description, output, tolerance, protocol)
