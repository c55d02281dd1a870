"""The charts of a study's report."""

import itertools
import re
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from warpseg.tables import Row


def arms_chart(rows: list[Row], lines: list[Row]) -> Figure:
    """A dot for each seed, and each arm's mean with its interval."""
    arms, measures = (list({line[key]: None for line in lines}) for key in ("arm", "measure"))
    figure = Figure((9.6, 0.8 + 0.3 * len(arms)), layout="constrained")
    panels = dict(zip(measures, figure.subplots(1, len(measures), sharey=True, squeeze=False)[0], strict=True))
    for line in lines:
        axes, y = panels[line["measure"]], arms.index(line["arm"])
        values = [row[line["measure"]] for row in rows if row["arm"] == line["arm"]]
        axes.scatter(np.array(values, float), y + np.linspace(-0.2, 0.2, len(values) + 2)[1:-1], 16, "C0", alpha=0.6)
        axes.plot(line["mean"], y, "k|", markersize=12)
        if line["low"] is not None:
            axes.plot([line["low"], line["high"]], [y, y], "k", linewidth=1.2)
    for measure, axes in panels.items():
        axes.set_yticks(range(len(arms)), arms, parse_math=False)
        axes.set_xlabel(measure, parse_math=False)
        axes.locator_params(axis="x", nbins=3, steps=[1, 2, 5, 10])
        axes.tick_params(axis="x", labelsize=8)
        axes.set_ylim(len(arms) - 0.5, -0.5)
        axes.grid(axis="x", alpha=0.3)
    return figure


def dose_chart(lines: list[Row]) -> Figure:
    """Arms whose names differ only in a last number, such as hard_16 and hard_64, are joined by a line."""
    means = {(line["arm"], line["measure"]): line["mean"] for line in lines}
    series: dict[str, list[tuple[float, float]]] = {}
    for arm in (arm for arm, measure in means if measure == "dice"):
        series.setdefault(re.sub(r"_[\d.]+$", "", arm), []).append((means[arm, "displacement"], means[arm, "dice"]))
    figure = Figure((7.5, 3.8), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "mean displacement in training", "ylabel": "Dice"})
    styles = zip(series.values(), itertools.cycle("osD^vP"), strict=False)
    drawn = [axes.plot(*np.transpose(sorted(points)), marker=marker)[0] for points, marker in styles]
    axes.set_xscale("symlog", linthresh=0.1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend(drawn, list(series), loc="outside right upper", frameon=False)
    return figure


def picture_grid(rows: Mapping[str, Mapping[str, np.ndarray]], **style: object) -> Figure:
    """Rows and columns are titled by their keys."""
    columns = list({column: None for row in rows.values() for column in row})
    figure = Figure((0.5 + 1.35 * len(columns), 0.3 + 1.35 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(columns), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for line, (title, row) in zip(grid, rows.items(), strict=True):
        line[0].set_ylabel(title, parse_math=False)
        for column, picture in row.items():
            line[columns.index(column)].imshow(picture, vmin=0, interpolation="nearest", **style)
    for axes, column in zip(grid[0], columns, strict=True):
        axes.set_title(column, fontsize=10, parse_math=False)
    return figure
