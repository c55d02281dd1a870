"""Running a study's arms × seeds."""

import gc
import hashlib
import pydoc
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from inspect import signature
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout

from warpseg import console
from warpseg.engine.overlays import Workflow, read_overlay
from warpseg.errors import InputError, refuse
from warpseg.report.page import write_report
from warpseg.report.study import RESULTS, print_study, read_study
from warpseg.resources import BUNDLES
from warpseg.runs.model import WEIGHTS, is_finished
from warpseg.studies.design import Design
from warpseg.studies.folder import StudyFolder

type Runs = Mapping[str, Workflow]


def _measure(definition: dict[str, Any]) -> "partial[Any]":
    """It gets an arm's runs and a folder for what it wants to keep, and returns figures by name."""
    arguments = dict(definition)
    function: Any = pydoc.locate(str(name := arguments.pop("_target_", None)))
    if not callable(function):
        raise InputError(f"measure: {name} is no function. Check its spelling, and that PYTHONPATH has its module.")
    try:
        signature(function).bind("runs", "folder", **arguments)
    except TypeError as error:
        raise InputError(f"measure: {name} cannot be called with an arm's runs ({error}). Check it.") from error
    return partial(function, **arguments)


def _record(figures: Any) -> dict[str, Any]:
    """A figure may be given for each patient, and is then their mean."""
    measures, patients = {}, defaultdict[str, dict[str, float]](dict)
    try:
        for name, value in figures.items():
            own = value if isinstance(value, Mapping) else {}
            measures[name] = round(fmean(own.values()) if own else float(value), 5)
            for patient in own:
                patients[str(patient)][name] = round(float(own[patient]), 4)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f'measure: returned {figures!r}. It must return numbers by name: {{"a": 0.5}}.') from error
    return {"measures": measures, "patients": patients}


def _digest(run: Path) -> str:
    from warpseg.networks.weights import read_weights

    digest = hashlib.sha256()
    for value in read_weights(run / WEIGHTS).values():
        digest.update(value.double().contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]


def _settings(runs: Runs) -> dict[str, Any]:
    from warpseg.engine.identity import settings_of

    return {name: settings_of(run.config) | {"seed": None} for name, run in runs.items()}


class Study:
    """An arm's overlays come after the study's and the user's, and before the user's overrides."""

    def __init__(
        self, design: Design, data: Path | None, output: Path, overlays: Sequence[str], overrides: Mapping[str, Any]
    ) -> None:
        if data and not data.is_dir():
            raise InputError(f"{data}: is not a folder. Check the path.")
        if data is None and design.bundle == "segmentation":
            raise InputError("DATA: is missing. Give a data set with train/ and test/.")
        self.design, self.data, self.overrides = design, data, overrides
        self.overlays = [("", {"report": False}), *design.shared, *map(read_overlay, overlays)]
        self.folder, self.measure = StudyFolder(output, design, data), _measure(design.measure)

    def _workflow(self, arm: str, seed: int, run: str) -> Workflow:
        given = {"dataset_dir": self.data, "output_dir": self.folder.trial(arm, seed) / run, "seed": seed}
        overlays = [*self.overlays, *self.design.arms[arm][run]]
        taken = [f"{name}: {id}" for name, layer in overlays for id in given if id in layer]
        refuse([f"{id}: is set by the study, for every arm. Leave it out." for id in taken])
        return Workflow(
            BUNDLES[self.design.bundle] / "train.json", given | {"started": time.time()}, self.overrides, overlays
        )

    def _workflows(self, arm: str, seed: int) -> Runs:
        return {run: self._workflow(arm, seed, run) for run in self.design.arms[arm]}

    def _has_set(self, name: str, run: Workflow) -> bool:
        return name in run["data"] if "data" in run.config else (run["dataset_dir"] / name).is_dir()

    def _check(self, arms: Sequence[str], seed: int) -> None:
        """A fault in the last arm shows before the first one trains, and so does a change since earlier trials."""
        begun, scored = self.folder.settings(), signature(self.measure).parameters.get("on")
        for arm in dict.fromkeys([*arms, *begun]):
            try:
                runs = self._workflows(arm, seed)
            except InputError as error:
                raise InputError(f"{error}\nThat is in the arm {arm}. Nothing was trained.") from None
            if arm in begun:
                self.folder.require_same(arm, _settings(runs))
            elif scored and not self._has_set(scored.default, next(iter(runs.values()))):
                raise InputError(f"{self.data or 'DATA'}: has no set '{scored.default}' to score the arms on. Add it.")

    def _trial(self, arm: str, seed: int) -> None:
        path, weights = self.folder.trial(arm, seed), {}
        runs = self._workflows(arm, seed)
        self.folder.begin(arm, _settings(runs))
        for run in runs:
            if not is_finished(path / run):
                try:
                    self._workflow(arm, seed, run).run()  # anew, so that its clock starts now
                except Exception:
                    self.folder.fail(arm)
                    raise
                gc.collect()  # the trainer and its handlers hold each other
            weights[run] = _digest(path / run)
        with console.no_results():
            figures = _record(self.measure(runs, path))
        self.folder.add({"arm": arm, "seed": seed, "weights": weights} | figures)

    def run(self, arms: Sequence[str], seeds: Sequence[int]) -> None:
        """Seed by seed, so that a study cut short still compares its arms."""
        self._check(arms, seeds[0])
        trials, elsewhere = [(arm, seed) for seed in seeds for arm in arms], 0
        for number, (arm, seed) in enumerate(trials, 1):
            try:
                held = FileLock(self.folder.trial(arm, seed) / ".warpseg-trial-lock", timeout=0).acquire()
            except Timeout:
                elsewhere += 1
                continue
            with held:
                if not self.folder.has(arm, seed):
                    console.progress.print(f"\n{arm}, seed {seed}: {number} of {len(trials)}.")
                    self._trial(arm, seed)
        if elsewhere:
            console.progress.print(f"Note: {elsewhere} of the trials were left to another command that was at them.")
        if self.folder.write_tables():
            print_study(self.folder.path)
            with self.folder.lock:
                console.results.print(
                    f"\nResults: {self.folder.path / RESULTS}\nReport: {write_report(self.folder.path)}"
                )
            refuse(read_study(self.folder.path)["faults"])
