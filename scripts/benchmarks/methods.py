"""What each method adds to a training step of the default recipe, and what the coverage plot finds."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean, median
from typing import Any

from bench import Bench, Row, seconds, warpseg
from warpseg.engine.overlays import Workflow, read_overlay
from warpseg.report.coverage import TABLE
from warpseg.resources import BUNDLES
from warpseg.tables import read_csv

_ROUNDS = 9
_SHARED = ("mirrored", "degraded", "adversarial", "worst_of", "generative", "imputation", "consistency")


def _step(trainer: Any, number: int) -> None:
    trainer.step(trainer.batches(number))


def steps(bench: Bench) -> Iterator[Row]:
    for bundle, own, data in (
        ("segmentation", "randomised", {"dataset_dir": bench.data / "chaos_mr/train", "max_patients": 2}),
        ("classification", "jittered", {"dataset_dir": bench.data / "classification", "source": "cifar"}),
    ):
        trainers = {}
        for name in ("default", own, *_SHARED):
            settings = data | {"output_dir": bench.scratch, "device": bench.device, "pairs": [], "val_fraction": 0}
            overlays = [read_overlay(name)] if name != "default" else []
            trainers[name] = Workflow(BUNDLES[bundle] / "train.json", settings, {"max_steps": 9}, overlays)["trainer"]
            trainers[name].schedule.done = 8  # past the warm-up
        rounds = [{name: seconds(partial(_step, one, n)) for name, one in trainers.items()} for n in range(_ROUNDS)]
        for name in trainers:
            ratio = median(own[name] / own["default"] for own in rounds)
            yield {"work": f"{bundle}, {name}", "seconds": median(own[name] for own in rounds), "times_default": ratio}


def coverage(bench: Bench) -> Iterator[Row]:
    for test, overlay in (("chaos_mr/test", []), ("btcv_ct", []), ("btcv_ct", ["--config", "randomised"])):
        for seed in bench.seeds:
            sets = bench.data / "chaos_mr/train", bench.data / test
            warpseg("coverage", *sets, "-o", bench.scratch, "--seed", seed, "--device", bench.device, *overlay)
            rows = read_csv(bench.scratch / TABLE, ["case"])
            share = fmean([row["covered"] for row in rows], [row["images"] for row in rows])
            yield {"work": " ".join([test, *overlay]), "seed": seed, "covered": share}
