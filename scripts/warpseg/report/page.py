"""report.html: one page that needs no other file, for a run or for scores."""

import base64
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from warpseg import console
from warpseg.errors import InputError, refuse
from warpseg.jsonfile import read_json
from warpseg.outputs import OutputFolder
from warpseg.report import figures, summary
from warpseg.report.overlay import Comparison
from warpseg.report.scores import COMPARISON, SCORES, SOURCES, SUMMARY, matching
from warpseg.runs.card import facts
from warpseg.runs.model import CHECKPOINT, DESCRIPTION, HISTORY, OUT_OF_FOLD, REPORT, SAMPLES, fold_name, read_model
from warpseg.tables import Row, read_csv
from warpseg.volumes.colours import hex_colour

_PICTURED = 8  # of the worst cases
_CURVES = {
    "loss": "loss",
    "val_dice": "validation Dice",
    "learning_rate": "learning rate",
    "displacement_mm": "mean displacement",
    "penalty_share": "share penalised",
}


def _source(figure: Figure, kind: str = "png") -> str:
    mime = "svg+xml" if kind == "svg" else kind
    return f"data:image/{mime};base64,{base64.b64encode(figures.encode(figure, kind)).decode()}"


def _run(folder: Path) -> dict[str, Any]:
    model = read_model(folder)
    runs = [folder / fold_name(fold) for fold in range(model.members)] if model.members > 1 else [folder]
    histories = {run.name: read_csv(run / HISTORY) for run in runs if (run / HISTORY).exists()}
    warp = None
    if (runs[0] / SAMPLES).exists():
        with np.load(runs[0] / SAMPLES, allow_pickle=False) as samples:
            picture = _source(figures.guided_warp(samples, list(model.labels), model.preparation.unit))
            warp = {name: samples[name].item() for name in ("mode", "used", "teacher")} | {"picture": picture}
    return {
        "facts": facts(model),
        "organs": [(label, name, model.dice.get(label)) for label, name in model.labels.items() if label],
        "is_ensemble": model.members > 1,
        "curves": _source(figures.curves(histories, _CURVES), "svg") if histories else None,
        "warp": warp,
    }


def _table(file: Path, *text: str) -> list[Row]:
    return [row | {"label": int(row["label"] or 0)} for row in read_csv(file, text)]


def _cases(rows: list[Row], folder: Path, sources: dict[str, Row], scans: Path | None) -> list[Row]:
    """The worst first, and the first few with a picture."""
    by_case = defaultdict(list)
    for row in rows:
        by_case[row["case"]].append(row)
    cases: list[Row] = [{"name": k, "rows": v, "dice": fmean(row["dice"] for row in v)} for k, v in by_case.items()]
    cases.sort(key=lambda case: case["dice"])
    faults: list[str] = []
    given = dict(zip(sources, matching(scans, list(sources), faults)[0], strict=True)) if scans else {}
    refuse(faults)
    for case in cases[:_PICTURED]:
        framed = case["name"] not in sources and re.fullmatch(r"(.*)\[(\d+)\]", case["name"])
        name, frame = (framed[1], int(framed[2])) if framed else (case["name"], 0)
        files = {kind: folder / sources[name][kind] for kind in sources[name].keys() & {"scan", "mask", "truth"}}
        if scans and not given[name]:
            raise InputError(f"{scans}: has no scan named {name}. Give the folder of the scans that were segmented.")
        if not (files["mask"].exists() and files["truth"].exists()):
            console.progress.print(
                f"Note: {name}: its mask or its truth has moved since scoring, so it has no picture."
            )
            continue
        scan = given.get(name) or files.get("scan")
        case["has_scan"] = bool(scan and scan.exists())
        read = Comparison.read(scan if case["has_scan"] else None, files["mask"], files["truth"], frame)
        case["picture"] = _source(read.worst_slices())
    return cases


def _scores(folder: Path, scans: Path | None) -> dict[str, Any]:
    rows, means = _table(folder / SCORES, "case", "name", "unit"), _table(folder / SUMMARY, "name")
    if not rows:
        raise InputError(f"{folder / SCORES}: holds no scores, so there is nothing to report.")
    sources = read_json(folder / SOURCES)
    titles = summary.titles(rows[0]["unit"], sources["tolerance"])
    return {
        "titles": {measure: title for measure, title in titles.items() if rows[0][measure] is not None},
        "summary": means,
        "few": means[-1]["patients"] < summary.FEW_PATIENTS,
        "comparison": _table(folder / COMPARISON, "name") if (folder / COMPARISON).exists() else None,
        "distributions": _source(figures.distributions(rows, means, titles), "svg"),
        "cases": _cases(rows, folder.resolve(), sources["cases"], scans),
    }


def write_report(folder: Path, scans: Path | None = None) -> Path:
    is_run = (folder / DESCRIPTION).exists() or (folder / CHECKPOINT).exists()
    scored = next((one for one in (folder / OUT_OF_FOLD, folder) if (one / SCORES).exists()), None)
    if not (is_run or scored):
        raise InputError(f"{folder}: holds neither a run nor {SCORES}. Give a folder that `train` or `score` wrote.")
    if scans and not scored:
        raise InputError(f"{folder}: holds no {SCORES}, so there are no cases for --scans. Leave it out.")
    output = OutputFolder(folder)
    output.claim([REPORT])
    pages = Environment(loader=PackageLoader("warpseg.report", "."), autoescape=True, undefined=StrictUndefined)
    pages.globals |= {"colour": hex_colour, "figure": summary.figure, "span": summary.span}
    try:
        parts = {"run": _run(folder) if is_run else None, "scores": _scores(scored, scans) if scored else None}
        page = pages.get_template("page.html").render(parts, name=folder.resolve().name)
    except (LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{folder}: one of its files is not as warpseg wrote it ({error!r}). Copy or make the folder again."
        ) from error
    return output.write_text(REPORT, page)
