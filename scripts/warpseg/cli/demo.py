"""The whole job on made-up scans."""

import importlib
import itertools
import time
from pathlib import Path
from typing import Any

from warpseg import console
from warpseg.engine.overlays import run_workflow
from warpseg.outputs import OutputFolder
from warpseg.report.figures import encode
from warpseg.report.overlay import draw_overlays
from warpseg.resources import SEGMENTATION
from warpseg.runs.model import CHECKPOINT, REPORT
from warpseg.volumes.find import find_scans

BUDGET = {"max_steps": 300, "max_minutes": 2.75}
PICTURE = "overlay.png"


def run_demo(output: Path | None, overrides: dict[str, Any], overlays: list[str]) -> None:
    started = time.time()
    folders = (Path("warpseg-demo" + f"-{number}" * (number > 1)) for number in itertools.count(1))
    unfinished = Path("run", CHECKPOINT)
    folder = OutputFolder(output or next(path for path in folders if not path.exists() or (path / unfinished).exists()))
    folder.claim([PICTURE])
    data, run, masks = (folder.path / name for name in ("data", "run", "masks"))

    console.progress.print(f"Making phantoms in {data}.")
    phantoms = importlib.import_module("warpseg.data_prep.phantoms")
    phantoms.prepare(data)
    budget = {} if any(id.startswith("max_") for id in overrides) else BUDGET
    given = {"dataset_dir": data / "train", "output_dir": run, "started": started}
    run_workflow(SEGMENTATION / "train.json", given, budget | overrides, overlays)

    console.progress.print("Segmenting and scoring phantoms that the model has not seen.")
    hardware = {id: value for id, value in overrides.items() if id in ("device", "precision")}
    run_workflow(
        SEGMENTATION / "evaluate.json",
        {"bundle_root": run, "dataset_dir": data / "test", "output_dir": masks},
        hardware,
    )
    cases = [(scan, masks / scan.name, data / "test/labels" / scan.name) for scan in find_scans(data / "test/images")]
    picture = folder.write(PICTURE, encode(draw_overlays(cases, dict(enumerate(phantoms.ORGANS, 1)))))
    console.results.print(f"\nScores: {masks / 'scores.csv'}\nPicture: {picture}\nReport: {run / REPORT}")
