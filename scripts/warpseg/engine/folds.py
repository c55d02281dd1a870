"""Cross-validation: a run for each fold, its masks for the cases that it held out, and the folds as an ensemble."""

import gc
import time
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from warpseg import console
from warpseg.datasets.cases import Case
from warpseg.datasets.split import Split, patients, split_cases
from warpseg.datasets.survey import Frame, Survey
from warpseg.engine.checkpoints import resume
from warpseg.engine.identity import identity
from warpseg.engine.pacer import EXIT_SECONDS
from warpseg.inference.masks import MaskWriter
from warpseg.inference.segmenter import Segmenter
from warpseg.networks.ranks import from_first
from warpseg.networks.weights import read_weights
from warpseg.report.page import write_report
from warpseg.report.scores import Pair, score_pairs
from warpseg.report.summary import mean_dice
from warpseg.runs.folder import RunFolder
from warpseg.runs.model import CHECKPOINT, OUT_OF_FOLD, WEIGHTS, fold_name, is_finished, read_model
from warpseg.runs.network import load_network
from warpseg.volumes.find import name_key

_SEGMENTING = 0.1  # of a fold's time, until it has been measured


def _names(frames: list[Frame]) -> dict[Case, str]:
    cases = list(dict.fromkeys(frame.case for frame in frames))
    uses = Counter(name_key(case.name) for case in cases)  # train/ and val/ may each count from 1
    return {case: case.name if uses[name_key(case.name)] == 1 else f"{case.side}_{case.name}" for case in cases}


def _checksums(frames: list[Frame]) -> dict[str, int]:
    names, sums = _names(frames), dict[str, int]()
    for frame in frames:
        name = names[frame.case]
        content = frame.signature.tobytes() + repr((frame.case.patient, frame.organs)).encode()
        sums[name] = zlib.crc32(content, sums.get(name, 0))
    return sums


def _segment(run: Path, scans: dict[str, tuple[Path, ...]], device: torch.device, precision: str) -> None:
    model = read_model(run)
    segmenter = Segmenter(model, device, precision, any_modality=True)
    with console.no_results():
        MaskWriter(segmenter, load_network(run, model, trust=True))(scans, run.parent / OUT_OF_FOLD)


def _save_ensemble(folder: RunFolder, runs: list[Path], survey: Survey, splits: list[Split]) -> None:
    held_out, masks = [frame for split in splits for frame in split.held_out], folder.path / OUT_OF_FOLD
    groups = patients(held_out)
    patient_of = {held_out[index].case: held_out[min(group)].case.patient for group in groups for index in group}
    names = _names(splits[0].frames)
    pairs = [
        Pair(name, patient_of[case], masks / f"{name}.nii.gz", case.label, case.images[0])
        for case, name in names.items()
        if case in patient_of and case.label
    ]
    rows = score_pairs(pairs, survey.description, masks)
    models = [read_model(run) for run in runs]
    record = {
        "train_cases": list(names.values()),
        "unlabelled_cases": sorted({case for model in models for case in model.training["unlabelled_cases"]}),
        "init": models[0].training.get("init"),
        "out_of_fold_dice": mean_dice(rows),
    }
    single = [label for label in models[0].single_piece if all(label in model.single_piece for model in models)]
    weights = {
        f"{i}.{name}": value for i, run in enumerate(runs) for name, value in read_weights(run / WEIGHTS).items()
    }
    folder.save(replace(models[0], single_piece=single, members=len(runs), training=record), weights)


def cross_validate(setting: Callable[[str], Any], train: Callable[[dict[str, Any]], None]) -> None:
    """`setting` resolves an id of the config, and `train` runs that config with some ids changed."""
    device, folder, survey, count = map(setting, ("torch_device", "folder", "survey", "folds"))
    common = (survey, setting("val_fraction"), setting("seed"), setting("split").earlier, count)
    splits = [split_cases(*common, fold) for fold in range(count)]
    runs = [folder.path / fold_name(fold) for fold in range(count)]
    names, ours = _names(splits[0].frames), identity({"cases": _checksums(splits[0].frames)})

    with folder.lock():
        if not resume(folder, ours):
            for run in runs:
                RunFolder(run, resumable=False)
        folder.write_checkpoint(ours)
        pending, minutes = from_first([run for run in runs if not is_finished(run)]), setting("max_minutes")
        share = 60 * (minutes or 0) / count
        deadline, longest = setting("started") + share * len(pending) - EXIT_SECONDS, 0.0
        for fold, (run, split) in enumerate(zip(runs, splits, strict=True)):
            if run in pending:
                console.progress.print(f"\n{run.name}: {fold + 1} of {count}.")
                now, segmenting = time.time(), longest or _SEGMENTING * share
                # As much again is left for the scores and the report.
                seconds = min(share, (deadline - now - segmenting) / len(pending[pending.index(run) :]) - segmenting)
                # Each attempt at a fold must have the same max_minutes, so its start moves instead.
                started = now + max(seconds, share / 2) + EXIT_SECONDS - share
                budget = {"max_minutes": minutes and minutes / count, "started": started}
                try:
                    train({"fold": fold, "output_dir": run, "report": setting("report") and not fold} | budget)
                finally:
                    if not any((one / name).exists() for one in runs for name in (WEIGHTS, CHECKPOINT)):
                        folder.drop_checkpoint()  # the settings were at fault, and there is nothing to lose
                gc.collect()  # the trainer and its handlers hold each other
            scans = {names[frame.case]: frame.case.images for frame in split.held_out}
            has_masks = all((folder.path / OUT_OF_FOLD / f"{case}.nii.gz").exists() for case in scans)
            if folder.writes and (run in pending or not has_masks):
                start = time.time()
                _segment(run, scans, device, setting("precision"))
                longest = max(longest, time.time() - start)
        if folder.writes:
            _save_ensemble(folder, runs, survey, splits)
        folder.drop_checkpoint()
    if folder.writes and setting("report"):
        write_report(folder.path)
