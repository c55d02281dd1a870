"""Scores by organ, with intervals, and their differences from another set of masks."""

import numpy as np

from warpseg import console
from warpseg.metrics.intervals import interval
from warpseg.tables import Row

PERFECT = {"dice": 1.0, "hd95": 0.0, "assd": 0.0, "nsd": 1.0}  # by measure
FEW_PATIENTS = 10


def mean_dice(rows: list[Row]) -> dict[int, float]:
    labels = sorted({row["label"] for row in rows})
    return {label: float(np.mean([row["dice"] for row in rows if row["label"] == label])) for label in labels}


def differences(rows: list[Row], others: list[Row]) -> list[Row]:
    """Pair by pair. Where only one set invented an organ, the other counts as perfect."""
    ours, theirs = ({(row["case"], row["label"]): row for row in own} for own in (rows, others))
    return [
        row | {m: ours.get(key, PERFECT)[m] - theirs.get(key, PERFECT)[m] for m in PERFECT if m in row}
        for key, row in (theirs | ours).items()
    ]


def summarise(rows: list[Row]) -> list[Row]:
    """A row per label and one for the mean over labels: each measure's mean over cases, and its interval."""
    if not rows:
        return []
    patient_of, lines = {row["case"]: row["patient"] for row in rows}, []
    names = dict(sorted({row["label"]: row["name"] for row in rows}.items()))
    cases, columns = ({key: index for index, key in enumerate(keys)} for keys in (patient_of, names))
    patients, measures = (
        np.array(list(patient_of.values())),
        [measure for measure in PERFECT if rows[0].get(measure) is not None],
    )
    values = np.full((len(measures), len(cases), len(names)), np.nan)
    for row in rows:
        values[:, cases[row["case"]], columns[row["label"]]] = [row[measure] for measure in measures]
    for label, name in [*names.items(), ("", "mean")]:
        own = values[..., [columns[label]]] if label else values
        scored = ~np.isnan(own[0]).all(1)
        line: Row = {"label": label, "name": name, "cases": int(scored.sum()), "patients": len(set(patients[scored]))}
        for measure, table in zip(measures, own, strict=True):
            line[measure] = float(np.nanmean(table, axis=0).mean())
            if line["patients"] > 1:
                line[f"{measure}_low"], line[f"{measure}_high"] = interval(table, patients)
        lines.append(line)
    return lines


def titles(unit: str, tolerance: float) -> dict[str, str]:
    return {"dice": "Dice", "hd95": f"HD95 ({unit})", "assd": f"ASSD ({unit})", "nsd": f"NSD at {tolerance:g} {unit}"}


def figure(value: float, measure: str, sign: str = "") -> str:
    return f"{value:{sign}.{4 if PERFECT[measure] else 2}f}"


def span(line: Row, measure: str, sign: str = "") -> str:
    ends = line.get(f"{measure}_low"), line.get(f"{measure}_high")
    return " to ".join(figure(end, measure, sign) for end in ends if end is not None) or "-"


def print_summary(summary: list[Row], rows: list[Row], names: dict[str, str]) -> None:
    first, *others = [measure for measure in PERFECT if measure in summary[0]]

    def cells(line: Row) -> list[object]:
        outcomes = [row["outcome"] for row in rows if line["label"] in ("", row["label"])]
        figures = [figure(line[first], first), span(line, first), *(figure(line[m], m) for m in others)]
        return [line["label"], line["name"], line["cases"], *figures, *map(outcomes.count, ("missed", "invented"))]

    columns = ["label", "name", "cases", names[first], "95% interval", *map(names.get, others), "missed", "invented"]
    console.print_table(list(map(str, columns)), map(cells, summary))


def print_comparison(summary: list[Row], rows: list[Row], names: dict[str, str]) -> None:
    def cells(line: Row) -> list[object]:
        gains = np.array([row["dice"] for row in rows if line["label"] in ("", row["label"])])
        figures = [text for m in ("dice", "hd95") for text in (figure(line[m], m, "+"), span(line, m, "+"))]
        return [line["label"], line["name"], *figures[:2], np.sum(gains > 0), np.sum(gains < 0), *figures[2:]]

    columns = ["label", "name", names["dice"], "95% interval", "better", "worse", names["hd95"], "95% interval"]
    console.print_table(columns, map(cells, summary))
