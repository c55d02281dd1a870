"""A training step of the published recipe: seconds per slice, data loading included, and memory."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import Bench, Row, against, medians, python, warpseg
from inputs import write_cases

BATCH = 24
GUIDED = ("--config", "hard", "--conf_warmup", 0)
ROOMY = ("--network_def#spare_memory", "false")


def yardstick_pace(bench: Bench, *words: str) -> float:
    return python(bench.yardstick, "step", "--device", bench.device, *words).figure


def _round(bench: Bench, seed: int, few: Path, many: Path) -> Iterator[Row]:
    plain, guided = yardstick_pace(bench), yardstick_pace(bench, "--guided")
    # The start of a whole run, since a short run saves far more often.
    stop, last = bench.scratch / "stop.json", f"Events.ITERATION_COMPLETED(once={5 if bench.device == 'cpu' else 60})"
    handler = f"$@trainer.add_event_handler(ignite.engine.{last}, @trainer.terminate)"
    stop.write_text(json.dumps({"+imports": ["$import ignite"], "+initialize": [handler]}))
    paces = {}
    for work, data, settings, theirs in [
        ("guided, fp32", few, (*GUIDED, "--precision", "fp32"), guided),
        ("guided, fp32, memory not spared", few, (*GUIDED, "--precision", "fp32", *ROOMY), guided),
        ("guided", few, GUIDED, guided),
        ("plain", few, (), plain),
        ("plain, ten times the scans", many, (), plain),
    ]:
        run = bench.scratch / f"{work}, {seed}"
        common = ["--config", "published", "--config", stop, "--seed", seed, "--device", bench.device]
        whole = warpseg("train", data, "-o", run, *common, *settings)
        with (run / "history.csv").open() as history:
            ends = [float(row["seconds"]) for row in csv.DictReader(history)]
        paces[work] = float(np.mean(np.diff(ends))) / BATCH  # the first step warms up
        yield against(work, paces[work], "yardstick", theirs, gigabytes=whole.gigabytes)
    yield against("plain", paces["plain"], "guided", paces["guided"])


def measure(bench: Bench) -> Iterator[Row]:
    few, many = write_cases(bench.scratch / "few", 3), write_cases(bench.scratch / "many", 30)
    return medians(_round(bench, seed, few, many) for seed in bench.seeds)
