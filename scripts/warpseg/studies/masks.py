"""What a study measures of a segmentation arm."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from statistics import fmean

import numpy as np

from warpseg.engine.overlays import Workflow, run_workflow
from warpseg.errors import InputError
from warpseg.jsonfile import read_json
from warpseg.metrics.calibration import calibration_error
from warpseg.report.scores import SCORES, SOURCES
from warpseg.resources import SEGMENTATION
from warpseg.runs.model import HISTORY
from warpseg.tables import read_csv
from warpseg.volumes.find import case_and_frame
from warpseg.volumes.read import read_labels, read_volume

type ByPatient = dict[str, float]


def by_patient(figures: Iterable[tuple[str, str, float]]) -> dict[str, ByPatient]:
    """The mean of the values that share a measure and a patient."""
    values = defaultdict[str, defaultdict[str, list[float]]](lambda: defaultdict(list))
    for measure, patient, value in figures:
        values[measure][patient].append(value)
    return {measure: {patient: fmean(one) for patient, one in own.items()} for measure, own in values.items()}


def _figures(scored: Path) -> Iterator[tuple[str, str, float]]:
    """Measure, patient and value: for each organ of each case, and the calibration of each case."""
    sources = read_json(scored / SOURCES)
    for row in read_csv(scored / SCORES, ["case", "name", "unit"]):
        patient = sources["cases"][case_and_frame(row["case"], sources["cases"].__contains__)[0]]["patient"]
        yield from ((measure, patient, row[measure]) for measure in ("dice", "hd95"))
    for case in sources["cases"].values():
        mask = read_labels(scored / case["mask"])
        truth = read_labels(scored / case["truth"]).on_grid_of(mask)
        counted = ((truth > 0) | (mask.voxels > 0)) & (truth != sources["ignore"])  # the background would swamp it
        if counted.any():
            confidence = read_volume(mask.path.parent / "confidence" / mask.path.name).voxels[counted]
            yield "calibration_error", case["patient"], calibration_error(confidence, (truth == mask.voxels)[counted])


def measure_masks(
    runs: Mapping[str, Workflow], folder: Path, on: str = "test", any_modality: bool = False
) -> dict[str, ByPatient]:
    """`dice`, `hd95` and `calibration_error` of each patient in DATA/test, or in the folder of DATA that `on` names."""
    figures: list[tuple[str, str, float]] = []
    for run in runs.values():
        if any(frame.case.side == on for frame in run["split"].train):
            raise InputError(f"measure: the run trained on cases of {on}/. Leave out val_fraction 0 and folds.")
        scored = run["output_dir"] / on
        given = {"bundle_root": run["output_dir"], "dataset_dir": run["dataset_dir"] / on, "output_dir": scored}
        hardware = {id: run[id] for id in ("device", "precision")}
        settings = hardware | {"trust": True, "confidence": True, "any_modality": any_modality}
        run_workflow(SEGMENTATION / "evaluate.json", given, settings)
        figures += _figures(scored)
    return by_patient(figures)


def measure_warps(runs: Mapping[str, Workflow], folder: Path, on: str = "test") -> dict[str, ByPatient | float]:
    """The same, and the mean `displacement` over the training steps that were warped."""
    steps = np.array([row["displacement_mm"] for run in runs.values() for row in read_csv(run["output_dir"] / HISTORY)])
    return measure_masks(runs, folder, on) | {"displacement": steps.sum() / max(1, np.count_nonzero(steps))}
