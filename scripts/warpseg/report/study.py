"""A study's results: each arm's mean over seeds, and its paired difference from the baseline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from warpseg import console
from warpseg.errors import InputError
from warpseg.jsonfile import read_json
from warpseg.metrics.intervals import reach
from warpseg.tables import Row, read_csv

FORMAT = 1
_MEAN, _DIFFERENCE = ("mean", "low", "high"), ("difference", "difference_low", "difference_high")
STUDY, RESULTS, PATIENTS, LOOKS = "study.json", "results.csv", "patients.csv", "looks.npz"
type Trials = dict[int, dict[str, float]]  # by seed and patient; "" stands for the trial as a whole


def trial_folder(study: Path, arm: str, seed: int) -> Path:
    return study / "runs" / arm / f"seed_{seed}"


def read_study(folder: Path) -> dict[str, Any]:
    study = read_json(folder / STUDY)
    if type(study.get("format")) is int and study["format"] > FORMAT:
        raise InputError(f"{folder / STUDY}: has format {study['format']}, from a later warpseg. Upgrade warpseg.")
    if missing := {"format", "about", "measure", "data", "baselines", "contrasts", "faults"} - study.keys():
        raise InputError(f"{folder / STUDY}: has no '{min(missing)}'. Give the folder that `study -o` wrote.")
    return study


def read_results(folder: Path) -> list[Row]:
    if not (folder / RESULTS).exists():
        raise InputError(f"{folder}: has finished no trial yet. Repeat its `study` command to continue.")
    rows = read_csv(folder / RESULTS, ["arm"])
    trials = [(row["arm"], row.get("seed")) for row in rows]
    if not rows or len(set(trials)) < len(trials) or any(seed is None for _, seed in trials):
        raise InputError(f"{folder / RESULTS}: must have one row for each arm and seed. Restore it.")
    return rows


def _estimate(trials: Trials) -> tuple[float, float | None, float | None]:
    """The mean and its interval, which covers the patients too where the measure has them."""
    mean = float(np.mean([own[""] for own in trials.values()]))
    patients = sorted(set.intersection(*map(set, trials.values())) - {""}) or [""]
    half = reach(np.array([[own[patient] for patient in patients] for own in trials.values()]))
    return (mean, None, None) if half is None else (mean, mean - half, mean + half)


def summarise(rows: list[Row], baselines: Mapping[str, str], contrasts: Sequence[Sequence[str]] = ()) -> list[Row]:
    """A line for each arm and measure, then for each contrast. A difference is over the seeds that both arms have.

    Beside its own row, a trial may have one for each `patient`.
    """
    values: dict[tuple[str, str], Trials] = {}
    for row in rows:
        for measure, value in row.items():
            if measure not in ("arm", "seed", "patient") and value is not None:
                values.setdefault((row["arm"], measure), {}).setdefault(row["seed"], {})[row.get("patient", "")] = value

    def difference(arm: str, baseline: str, measure: str) -> Row:
        ours, theirs = values[arm, measure], values.get((baseline, measure), {})
        gains = {
            seed: {patient: ours[seed][patient] - theirs[seed][patient] for patient in ours[seed].keys() & theirs[seed]}
            for seed in ours.keys() & theirs
        }
        if arm == baseline or not gains:
            return {}
        return {"baseline": baseline, "pairs": len(gains)} | dict(zip(_DIFFERENCE, _estimate(gains), strict=True))

    lines = [
        {"arm": arm, "measure": measure, "seeds": len(own)}
        | dict(zip(_MEAN, _estimate(own), strict=True))
        | difference(arm, baselines.get(arm, arm), measure)
        for (arm, measure), own in values.items()
    ]
    lines += [
        {"arm": arm, "measure": measure} | found
        for arm, other in contrasts
        for name, measure in values
        if name == arm and (found := difference(arm, other, measure))
    ]
    return [{key: round(v, 6) if isinstance(v, float) else v for key, v in line.items()} for line in lines]


def summary_of(folder: Path, baselines: Mapping[str, str], contrasts: Sequence[Sequence[str]]) -> list[Row]:
    rows = read_results(folder)
    trials = {(row["arm"], row["seed"]) for row in rows}
    patients = read_csv(folder / PATIENTS, ["arm", "patient"]) if (folder / PATIENTS).exists() else []
    return summarise(rows + [row for row in patients if (row["arm"], row["seed"]) in trials], baselines, contrasts)


def _table(lines: list[Row], title: str, count: str, keys: Sequence[str]) -> list[list[str]]:
    own = {(line["arm"], line["measure"]): line for line in lines}
    arms, measures = ({key[part]: None for key in own} for part in (0, 1))

    def cell(line: Row) -> str:
        places, sign = 1 if line["measure"] == "hd95" else 3, "+" * (keys == _DIFFERENCE)
        mean, *ends = (f"{round(line[key], places) + 0:{sign}.{places}f}" for key in keys if line[key] is not None)
        return mean + (f" ({' to '.join(ends)})" if ends else "")

    def row(arm: str) -> list[str]:
        seeds = max(line[count] for (name, _), line in own.items() if name == arm)
        return [arm, str(seeds), *(cell(own[arm, m]) if (arm, m) in own else "-" for m in measures)]

    return [[title, count, *measures], *map(row, arms)]


def tables(lines: list[Row]) -> list[list[list[str]]]:
    """The means and, if there are any, the differences and the contrasts: a header, and a row for each."""
    means = [line for line in lines if "mean" in line]
    found = [_table(means, "arm", "seeds", _MEAN)]
    if gains := [line for line in means if "baseline" in line]:
        found.append(_table(gains, f"arm minus {gains[0]['baseline'].split('/')[-1]}", "pairs", _DIFFERENCE))
    if others := [line | {"arm": f"{line['arm']} minus {line['baseline']}"} for line in lines if "mean" not in line]:
        found.append(_table(others, "contrast", "pairs", _DIFFERENCE))
    return found


def print_study(folder: Path) -> None:
    study = read_study(folder)
    console.results.print("\nMeans over seeds, with 95% intervals where there are several seeds.")
    for header, *rows in tables(summary_of(folder, study["baselines"], study["contrasts"])):
        console.results.print()
        console.print_table(header, rows)
