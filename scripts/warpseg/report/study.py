"""A study's results: each arm's mean over seeds, and its paired difference from the baseline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from warpseg import console
from warpseg.errors import InputError
from warpseg.jsonfile import read_json
from warpseg.metrics.intervals import student
from warpseg.tables import Row, read_csv

FORMAT = 1
STUDY, RESULTS, LOOKS = "study.json", "results.csv", "looks.npz"


def trial_folder(study: Path, arm: str, seed: int) -> Path:
    return study / "runs" / arm / f"seed_{seed}"


def read_study(folder: Path) -> dict[str, Any]:
    study = read_json(folder / STUDY)
    if type(study.get("format")) is int and study["format"] > FORMAT:
        raise InputError(f"{folder / STUDY}: has format {study['format']}, from a later warpseg. Upgrade warpseg.")
    if missing := {"format", "about", "measure", "data", "baselines", "faults"} - study.keys():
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


def summarise(rows: list[Row], baselines: Mapping[str, str]) -> list[Row]:
    """A line for each arm and measure. A difference is over the seeds that the baseline has too."""
    values: dict[tuple[str, str], dict[int, float]] = {}
    for row in rows:
        for measure, value in row.items():
            if measure not in ("arm", "seed") and value is not None:
                values.setdefault((row["arm"], measure), {})[row["seed"]] = value
    lines = []
    for (arm, measure), own in values.items():
        line: Row = {"arm": arm, "measure": measure, "seeds": len(own)}
        line |= zip(("mean", "low", "high"), student(list(own.values())), strict=True)
        theirs = values.get((baselines[arm], measure), {}) if baselines.get(arm, arm) != arm else {}
        if gains := [value - theirs[seed] for seed, value in own.items() if seed in theirs]:
            line |= {"baseline": baselines[arm], "pairs": len(gains)}
            line |= zip(("difference", "difference_low", "difference_high"), student(gains), strict=True)
        lines.append({key: round(value, 6) if isinstance(value, float) else value for key, value in line.items()})
    return lines


def tables(lines: list[Row]) -> list[list[list[str]]]:
    """The means and, if there are any, the differences: a header, and a row for each arm."""

    def table(title: str, count: str, keys: tuple[str, str, str], sign: str) -> list[list[str]]:
        own = {(line["arm"], line["measure"]): line for line in lines if keys[0] in line}
        arms, measures = ({key[part]: None for key in own} for part in (0, 1))

        def cell(line: Row) -> str:
            mean, *ends = (f"{round(line[key], 3) + 0:{sign}.3f}" for key in keys if line[key] is not None)
            return mean + (f" ({' to '.join(ends)})" if ends else "")

        def row(arm: str) -> list[str]:
            seeds = max(line[count] for (name, _), line in own.items() if name == arm)
            return [arm, str(seeds), *(cell(own[arm, m]) if (arm, m) in own else "-" for m in measures)]

        return [[title, count, *measures], *map(row, arms)]

    baseline = next((line["baseline"].split("/")[-1] for line in lines if "baseline" in line), None)
    means = table("arm", "seeds", ("mean", "low", "high"), "")
    differences = table(f"arm minus {baseline}", "pairs", ("difference", "difference_low", "difference_high"), "+")
    return [means, differences] if baseline else [means]


def print_study(folder: Path) -> None:
    console.results.print("\nMeans over seeds, with 95% intervals.")
    for header, *rows in tables(summarise(read_results(folder), read_study(folder)["baselines"])):
        console.results.print()
        console.print_table(header, rows)
