"""report.html: one page that needs no other file, for a run, scores or a study."""

import base64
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
from warpseg.report import figures, study, summary
from warpseg.report.overlay import Comparison
from warpseg.report.scores import DIFFERENCES, SCORES, SOURCES, checksums, matching
from warpseg.report.study_figures import arms_chart, dose_chart, picture_grid
from warpseg.runs.classifier import Classifier, read_classifier
from warpseg.runs.model import (
    CHECKPOINT,
    DESCRIPTION,
    HISTORY,
    OUT_OF_FOLD,
    REPORT,
    SAMPLES,
    bundle_of,
    fold_name,
    read_model,
)
from warpseg.tables import Row, read_csv
from warpseg.volumes.colours import hex_colour
from warpseg.volumes.find import case_and_frame, name_key

_PICTURED = 8  # of the worst cases
_CURVES = {
    "loss": "loss",
    "val_dice": "validation Dice",
    "val_accuracy": "validation accuracy",
    "learning_rate": "learning rate",
    "displacement_mm": "mean displacement",
    "sure_share": "unlabelled: share sure",
    "penalty_share": "share penalised",
    "disagreement": "views’ disagreement",
    "alignment": "members’ alignment",
}


def _source(figure: Figure, kind: str = "png") -> str:
    mime = "svg+xml" if kind == "svg" else kind
    return f"data:image/{mime};base64,{base64.b64encode(figures.encode(figure, kind)).decode()}"


def _curves(runs: list[Path]) -> str | None:
    histories = {run.name: read_csv(run / HISTORY) for run in runs if (run / HISTORY).exists()}
    return _source(figures.curves(histories, _CURVES), "svg") if histories else None


def _run(folder: Path) -> dict[str, Any]:
    if (folder / DESCRIPTION).exists() and bundle_of(read_json(folder / DESCRIPTION)) == Classifier.bundle:
        return {"facts": read_classifier(folder).facts(), "curves": _curves([folder])}
    model = read_model(folder)
    runs = [folder / fold_name(fold) for fold in range(model.members)] if model.members > 1 else [folder]
    warp = {}
    if (runs[0] / SAMPLES).exists():
        with np.load(runs[0] / SAMPLES, allow_pickle=False) as samples:
            picture = _source(figures.guided_warp(samples, list(model.labels), model.preparation.unit))
            warp["warp"] = {name: samples[name].item() for name in ("mode", "used", "teacher")} | {"picture": picture}
    return {
        "facts": model.facts(),
        "labels": model.labels,
        "dice": model.dice,
        "is_ensemble": model.members > 1,
        "curves": _curves(runs),
    } | warp


def _rows(file: Path, sources: Row) -> list[Row]:
    """Each with its case's patient and files."""
    rows = []
    for row in read_csv(file, ("case", "name", "unit")):
        name, frame = case_and_frame(row["case"], sources["cases"].__contains__)
        if name not in sources["cases"]:
            raise InputError(f"{file}: '{name}' is not a case that was scored. Run `warpseg score` again.")
        if None in (row["label"], row["dice"], row["hd95"]):
            raise InputError(f"{file}: a row of '{name}' has an empty cell. Run `warpseg score` again.")
        source = sources["cases"][name]
        own = {"label": int(row["label"]), "patient": name_key(source["patient"]), "file": name, "frame": frame}
        rows.append(row | own | {"source": source})
    return rows


def _picture(row: Row, folder: Path, scan: Path | None, ignore: int | None) -> Row:
    source = row["source"]
    mask, truth = folder / source["mask"], folder / source["truth"]
    if checksums(mask, truth) != source["checksums"]:
        console.progress.print(
            f"Note: {row['case']}: has no picture, as its files have moved or changed since scoring."
        )
        return {}
    if not scan and "scan" in source and (folder / source["scan"]).exists():
        scan = folder / source["scan"]
    picture = _source(Comparison.read(scan, mask, truth, row["frame"], ignore).worst_slices())
    return {"picture": picture, "has_scan": bool(scan)}


def _cases(rows: list[Row], folder: Path, sources: Row, scans: Path | None) -> list[Row]:
    """The worst first, and the first few with a picture."""
    by_case = defaultdict(list)
    for row in rows:
        by_case[row["case"]].append(row)
    cases: list[Row] = [{"name": k, "rows": v, "dice": fmean(row["dice"] for row in v)} for k, v in by_case.items()]
    cases.sort(key=lambda case: case["dice"])
    names, faults = list(sources["cases"]), list[str]()
    given = dict(zip(names, matching(scans, names, faults)[0], strict=True)) if scans else {}
    refuse(faults)
    for case in cases[:_PICTURED]:
        row = case["rows"][0]
        if scans and not given[row["file"]]:
            raise InputError(f"{scans}: has no scan named {row['file']}. Give the scans that were segmented.")
        case |= _picture(row, folder, given.get(row["file"]), sources["ignore"])
    return cases


def _scores(folder: Path, scans: Path | None, out_of_fold: dict[int, float]) -> dict[str, Any]:
    sources = read_json(folder / SOURCES)
    if not (rows := _rows(folder / SCORES, sources)):
        raise InputError(f"{folder / SCORES}: holds no scores, so there is nothing to report.")
    titles, means = summary.titles(rows[0]["unit"], sources["tolerance"]), summary.summarise(rows)
    return {
        "is_out_of_fold": summary.mean_dice(rows) == out_of_fold,  # others may have been written over them
        "titles": {measure: title for measure, title in titles.items() if measure in means[0]},
        "summary": means,
        "few": means[-1]["patients"] < summary.FEW_PATIENTS,
        "comparison": (folder / DIFFERENCES).exists() and summary.summarise(_rows(folder / DIFFERENCES, sources)),
        "distributions": _source(figures.distributions(rows, means, titles), "svg"),
        "cases": _cases(rows, folder.resolve(), sources, scans),
    }


def _study(folder: Path) -> dict[str, Any]:
    about, rows, looks = study.read_study(folder), study.read_results(folder), {}
    lines = study.summary_of(folder, about["baselines"], about["contrasts"])
    means = [line for line in lines if "mean" in line]
    for row in rows:
        if (
            row["arm"] not in looks
            and (file := study.trial_folder(folder, row["arm"], int(row["seed"])) / study.LOOKS).exists()
        ):
            with np.load(file, allow_pickle=False) as arrays:
                looks[row["arm"]] = dict(arrays)
    page = about | {"tables": study.tables(lines), "chart": _source(arms_chart(rows, means), "svg"), "collages": None}
    page["has_patients"] = (folder / study.PATIENTS).exists()
    page["dose"] = {"dice", "displacement"} <= rows[0].keys() and _source(dose_chart(means), "svg")
    if samples := [own.pop("samples") for own in looks.values()]:
        by_label = {
            f"label {label}": {str(n): one for n, one in enumerate(own, 1)} for label, own in enumerate(samples[0])
        }
        page["collages"] = _source(picture_grid(by_label, cmap="gray", vmax=255))
        page["looks"] = _source(picture_grid(looks, cmap="magma"))
    return page


def write_report(folder: Path, scans: Path | None = None) -> Path:
    is_run = (folder / DESCRIPTION).exists() or (folder / CHECKPOINT).exists()
    scored = next((one for one in (folder / OUT_OF_FOLD, folder) if (one / SCORES).exists()), None)
    is_study = (folder / study.STUDY).exists() and not (is_run or scored)
    if not (is_run or scored or is_study):
        raise InputError(
            f"{folder}: holds no run, study or {SCORES}. Give a folder that `train`, `study` or `score` wrote."
        )
    if scans and not scored:
        raise InputError(f"{folder}: holds no {SCORES}, so there are no cases for --scans. Leave it out.")
    output = OutputFolder(folder)
    output.claim([REPORT])
    pages = Environment(loader=PackageLoader("warpseg.report", "."), autoescape=True, undefined=StrictUndefined)
    pages.globals |= {"colour": hex_colour, "figure": summary.figure, "span": summary.span}
    try:
        run = _run(folder) if is_run else None
        scores = _scores(scored, scans, run.get("dice", {}) if run else {}) if scored else None
        template, content = (
            ("study.html", _study(folder)) if is_study else ("page.html", {"run": run, "scores": scores})
        )
        page = pages.get_template(template).render(content, name=folder.resolve().name)
    except (LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{folder}: one of its files is not as warpseg wrote it ({error!r}). Copy or make the folder again."
        ) from error
    return output.write_text(REPORT, page)
