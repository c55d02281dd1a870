"""Scoring masks against their truth: scores.csv and the summary."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from warpseg import console
from warpseg.datasets.cases import by_name
from warpseg.datasets.description import SIDES, Description, read_description
from warpseg.errors import InputError, refuse
from warpseg.metrics.distances import score_labels
from warpseg.outputs import OutputFolder
from warpseg.volumes.find import find_scans, name_key, scan_name
from warpseg.volumes.read import read_labels

FILE = "scores.csv"
MEASURES = ("dice", "hd95", "assd", "nsd")
COLUMNS = ("case", "label", "name", *MEASURES, "unit")
Row = dict[str, Any]


def _pairs(predicted: Path, truth: Path, faults: list[str]) -> list[tuple[Path, Path]]:
    masks, labels = by_name(find_scans(predicted), faults), by_name(find_scans(truth), faults)
    if predicted.is_file() and truth.is_file():
        return [(predicted, truth)]
    pairs = []
    for key, label in labels.items():
        if mask := masks.pop(key, None) or masks.pop(name_key(f"{key}_0000"), None):  # as nnU-Net names its scans
            pairs.append((mask, label))
        elif predicted.is_dir():  # a mean without the cases that failed would flatter
            faults.append(f"{label}: has no mask of its name in {predicted}. Segment its scan, or move it away.")
    if truth.is_dir():
        faults += [f"{mask}: has no truth of its name in {truth}. Add one, or move it away." for mask in masks.values()]
    return pairs


def _rows(mask: Path, label: Path, description: Description, tolerance: float, legacy: list[int]) -> Iterator[Row]:
    truth = read_labels(label)
    predicted, true = read_labels(mask).on_grid_of(truth), truth.voxels
    if predicted.shape != true.shape:
        raise InputError(f"{mask}: has {predicted.shape[3]} frames, but {label} has {true.shape[3]}. Give both alike.")
    if description.ignore is not None:
        predicted, true = (np.where(true == description.ignore, 0, voxels) for voxels in (predicted, true))
    for frame in range(true.shape[3]):
        if legacy:
            from warpseg.metrics.transunet import score_as_transunet  # MedPy is slow to import

            scores = score_as_transunet(predicted[..., frame], true[..., frame], legacy)
        else:
            scores = score_labels(predicted[..., frame], true[..., frame], truth.spacing, tolerance)
        case = scan_name(label) + (f"[{frame}]" if true.shape[3] > 1 else "")
        for number, score in scores.items():
            figures = {key: value for key, value in asdict(score).items() if value == value}  # not NaN
            unit = "voxel" if legacy else truth.unit
            yield {"case": case, "label": number, "name": description.name(number), "unit": unit} | figures


def _print_summary(rows: list[Row], tolerance: float) -> None:
    measures, unit = [measure for measure in MEASURES if measure in rows[0]], rows[0]["unit"]
    titles = {"dice": "Dice", "hd95": f"HD95 ({unit})", "assd": f"ASSD ({unit})", "nsd": f"NSD at {tolerance:g} {unit}"}
    groups = {label: [row for row in rows if row["label"] == label] for label in sorted({row["label"] for row in rows})}
    means = {label: [fmean(row[measure] for row in own) for measure in measures] for label, own in groups.items()}

    def line(label: object, name: str, own: list[Row], figures: Any) -> list[object]:
        outcomes = [sum(row["outcome"] == outcome for row in own) for outcome in ("missed", "invented")]
        cells = [f"{x:.4f}" if m in ("dice", "nsd") else f"{x:.2f}" for m, x in zip(measures, figures, strict=True)]
        return [label, name, len({row["case"] for row in own}), *cells, *outcomes]

    lines = [line(label, own[0]["name"], own, means[label]) for label, own in groups.items()]
    lines.append(line("", "mean", rows, np.mean(list(means.values()), axis=0)))
    console.print_table(["label", "name", "cases", *(titles[m] for m in measures), "missed", "invented"], lines)


def score_masks(
    predicted: Path, truth: Path, output: Path | None, tolerance: float, protocol: str = "default"
) -> list[Row]:
    """Takes two files or two folders. Label names come from the dataset.json of the truth's data set."""
    if not 0 <= tolerance < np.inf:
        raise InputError(f"tolerance: {tolerance} is not allowed. It must be a number from 0.")
    faults: list[str] = []
    pairs = _pairs(predicted, truth, faults)
    refuse(faults)
    if output:
        OutputFolder(output).claim([FILE])
    labels_folder = (truth if truth.is_dir() else truth.parent).absolute()
    depth = labels_folder.name.lower().startswith("labels") * (1 + (labels_folder.parent.name.lower() in SIDES))
    description = read_description(labels_folder, *labels_folder.parents[:depth])
    legacy = []
    if protocol == "transunet":  # it scores every class of the data set in every case
        known = description.names or {int(n) for _, label in pairs for n in np.unique(read_labels(label).voxels)}
        legacy = sorted(set(known) - {0, description.ignore})

    rows: list[Row] = []
    for mask, label in pairs:
        try:
            rows += _rows(mask, label, description, tolerance, legacy)
        except InputError as error:
            faults.append(str(error))
    if len({row["unit"] for row in rows}) > 1:
        faults.append(f"{truth}: some label maps have a spacing and others none. Score the two kinds apart.")
    refuse(faults)
    if output:
        OutputFolder(output).write_csv(FILE, COLUMNS, rows)
    if rows:
        _print_summary(rows, tolerance)
    else:
        console.results.print("Masks and truth hold nothing but background.")
    return rows
