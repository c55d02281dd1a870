"""Dice on the test patients for a given time. Each run's row is kept, so these continue where they stopped."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

from bench import Bench, Row, python, warpseg
from steps import BATCH, ROOMY, yardstick_pace
from warpseg.runs.model import is_finished, read_model
from warpseg.tables import read_csv

_SOONER = 3  # the factor by which the default is to beat DynUNet
_EMULATED_BF16 = Path(__file__).with_name("emulated_bf16.py")


def _data(bench: Bench, name: str) -> Path:
    """A folder with train/ and test/, and val/ if the data set has one."""
    if name == "chaos_mr":
        return bench.data / name
    if not (bench.scratch / name).exists():
        warpseg("prepare", name, bench.data / name, "-o", bench.scratch / name)
    return bench.scratch / name


def _score(data: Path, masks: Path) -> Row:
    warpseg("score", masks, data / "test/labels", "-o", masks)
    mean = read_csv(masks / "summary.csv", ["name"])[-1]
    return {"dice": mean["dice"], "hd95": mean["hd95"]}


def _folder(bench: Bench, name: str, arm: str, seed: int) -> Path:
    return bench.kept / f"{name} {arm} {seed} {bench.device}".replace(",", "").replace(" ", "-")


def _race(bench: Bench, name: str, arm: str, seed: int, work: Callable[[Path, Path], Row]) -> Row:
    """`work(data, folder)` trains, and writes the test masks to folder/masks."""
    folder = _folder(bench, name, arm, seed)
    if not (result := folder / "result.json").exists():
        data = _data(bench, name)
        row = {"data": name, "arm": arm, "seed": seed} | work(data, folder)
        result.write_text(json.dumps(row | _score(data, folder / "masks") | {"hardware": bench.hardware}))
    return json.loads(result.read_text())


def _segment(bench: Bench, data: Path, run: Path, *settings: object) -> Row:
    warpseg("segment", run, data / "test/images", "-o", run / "masks", "--device", bench.device, *settings)
    return {"steps": read_model(run).training["steps"]}


def _timed(bench: Bench, name: str, arm: str, seed: int, minutes: float, *settings: object) -> Row:
    def work(data: Path, run: Path) -> Row:
        shutil.rmtree(run, ignore_errors=True)  # a continued run would report only its last part's time
        common = ["--max_minutes", minutes, "--seed", seed, "--device", bench.device]
        seconds = warpseg("train", data, "-o", run, *common, *settings).seconds
        return {"seconds": seconds} | _segment(bench, data, run)

    return _race(bench, name, f"{arm}, {minutes:.3g} min", seed, work)


def short_acdc_run(bench: Bench, seed: int) -> tuple[Path, Path]:
    """The data, and the run that races DynUNet on it."""
    row = _timed(bench, "acdc", "default", seed, 10 / _SOONER)
    return _data(bench, "acdc"), _folder(bench, "acdc", row["arm"], seed)


def ten_minutes(bench: Bench) -> Iterator[Row]:
    for seed in bench.seeds:
        for name in ("chaos_mr", "acdc"):
            yield _timed(bench, name, "default", seed, 10)


def dynunet(bench: Bench) -> Iterator[Row]:
    for seed in bench.seeds:
        for name in ("chaos_mr", "acdc"):
            yield _timed(bench, name, "DynUNet", seed, 10, "--config", "dynunet")
            yield _timed(bench, name, "default", seed, 10 / _SOONER)


def nnunet(bench: Bench) -> Iterator[Row]:
    for seed in bench.seeds:
        yield _timed(bench, "chaos_mr", "default", seed, 10)
        for batch in ("planned", "2"):

            def work(data: Path, folder: Path, seed: int = seed, batch: str = batch) -> Row:
                shutil.rmtree(folder, ignore_errors=True)
                output = bench.peer("train_nnunet.py", data, folder, 600, batch, seed, bench.device).output
                return json.loads(output.splitlines()[-1])

            yield _race(bench, "chaos_mr", f"nnU-Net, batch {batch}", seed, work)


def precision(bench: Bench) -> Iterator[Row]:
    """The same steps in float32 and in bf16. Both segment in float32."""
    emulate = bench.device == "cpu" and "bf16" not in bench.hardware
    for seed in bench.seeds:
        for arm in ("fp32", "bf16"):

            def work(data: Path, run: Path, seed: int = seed, arm: str = arm) -> Row:
                settings = ["--max_steps", 500, "--seed", seed, "--device", bench.device, "--report", "false"]
                program = [_EMULATED_BF16] if emulate and arm == "bf16" else ["-m", "warpseg"]
                if not is_finished(run):
                    python(*program, "train", data, "-o", run, "--precision", arm, *settings)
                return _segment(bench, data, run, "--precision", "fp32")

            yield _race(bench, "chaos_mr", arm, seed, work)


def published(bench: Bench) -> Iterator[Row]:
    """All 150 epochs, which take hours on a CPU."""
    for seed in bench.seeds:

        def work(data: Path, run: Path, seed: int = seed) -> Row:
            device = ["--device", bench.device]
            if not is_finished(run):
                warpseg("train", data, "-o", run, "--config", "published", "--seed", seed, *device, *ROOMY)
            warpseg("segment", run, data / "test/images", "-o", run / "fp32", "--precision", "fp32", *device)
            return _segment(bench, data, run) | {"dice_in_fp32": _score(data, run / "fp32")["dice"]}

        yield _race(bench, "chaos_mr", "published", seed, work)


def sooner(bench: Bench) -> Iterator[Row]:
    """The default gets longer budgets until it reaches the mean Dice of DIR/published.csv, and only then a ratio.

    That table may come from another machine. Its steps count at the yardstick's pace on this one.
    """
    runs = read_csv(bench.kept / "published.csv", ["steps", "dice"])
    dice, seconds = fmean(float(run["dice"]) for run in runs), int(runs[0]["steps"]) * BATCH * yardstick_pace(bench)
    yield {"data": "chaos_mr", "arm": "published, at the yardstick's pace", "seconds": seconds, "dice": dice}
    for seed in bench.seeds:
        for minutes in (5 / _SOONER, 10 / _SOONER, 10):
            row = _timed(bench, "chaos_mr", "default", seed, minutes)
            if float(row["dice"]) >= dice:
                yield row | {"ratio": seconds / row["seconds"]}
                break
            yield row
