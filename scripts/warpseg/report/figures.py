"""The reports' charts, and the picture of the guided warp."""

import io
import warnings
from collections.abc import Mapping

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from warpseg.report.overlay import grey_range, outline, show, zoom
from warpseg.tables import Row
from warpseg.volumes.colours import hex_colour

_POINTS = 100  # of a smoothed curve
_ARROWS = 22  # along a slice


def encode(figure: Figure, kind: str = "png") -> bytes:
    """In SVG, text stays text, so the browser draws the scripts that matplotlib's font lacks."""
    content = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "warpseg"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format=kind, dpi=110, metadata={"Date": None} if kind == "svg" else None)
    return content.getvalue()


def curves(histories: Mapping[str, list[Row]], titles: Mapping[str, str]) -> Figure:
    """A panel for each of the columns in `titles` that is not always 0 or empty, and in it a line for each run."""
    shown = [column for column in titles if any(row.get(column) for rows in histories.values() for row in rows)]
    figure = Figure((9.6, 2.6), layout="constrained")
    for axes, column in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        for name, rows in histories.items():
            points = np.array([(row["step"], row[column]) for row in rows if row.get(column) is not None])
            if len(points):
                means = np.array([part.mean(0) for part in np.array_split(points, min(len(points), _POINTS))])
                axes.plot(*means.T, marker="." if len(points) <= 20 else None, linewidth=1.2, label=name)
        axes.set_title(titles[column], fontsize=10)
        axes.set_xlabel("step")
        axes.grid(alpha=0.3)
    if 1 < len(histories) <= 10:
        figure.axes[0].legend(frameon=False, fontsize=8)
    return figure


def distributions(rows: list[Row], summary: list[Row], titles: Mapping[str, str]) -> Figure:
    """A dot for each case, and each organ's mean with its interval."""
    organs = [line for line in summary if line["label"]]
    figure = Figure((9.6, 0.8 + 0.42 * len(organs)), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2, sharey=True), ("dice", "hd95"), strict=True):
        for y, line in enumerate(organs):
            values = [row[measure] for row in rows if row["label"] == line["label"]]
            heights = y + np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
            axes.scatter(values, heights, 18, hex_colour(line["label"]), edgecolors="grey", linewidths=0.3)
            axes.plot(line[measure], y, "k|", markersize=14)
            if line.get(f"{measure}_low") is not None:
                axes.plot([line[f"{measure}_low"], line[f"{measure}_high"]], [y, y], "k", linewidth=1.2)
        axes.set_yticks(range(len(organs)), [" ".join(line["name"].split())[:40] for line in organs], parse_math=False)
        axes.set(xlabel=titles[measure], ylim=(len(organs) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
    return figure


def guided_warp(samples: Mapping[str, np.ndarray], labels: list[int], unit: str) -> Figure:
    """A row for each sample: the slice, the confidence, the displacement and the warped slice."""
    count = sum(name.startswith("image_") for name in samples)
    numbers = np.array([*labels, 0])  # by class; the last is that of unlabelled pixels
    figure = Figure((10.6, 2.55 * count + 0.9), layout="constrained")
    grid = figure.subplots(count, 4, squeeze=False)
    fields = [samples[f"field_{i}"] * samples[f"spacing_{i}"][:, None, None] for i in range(count)]
    longest = max(float(np.hypot(*field).max()) for field in fields) or 1.0
    for i, (row, field) in enumerate(zip(grid, fields, strict=True)):
        spacing, grey = samples[f"spacing_{i}"], grey_range(samples[f"image_{i}"][0])
        for axes, prefix in ((row[0], ""), (row[3], "warped_")):
            show(axes, samples[f"{prefix}image_{i}"][0], spacing, **grey)
            outline(axes, numbers[samples[f"{prefix}label_{i}"][0]])
        outline(row[3], numbers[samples[f"label_{i}"][0]], "white", 0.4)
        sure = show(row[1], samples[f"confidence_{i}"][0], spacing, cmap="magma_r", vmin=0.4, vmax=1)
        moved = show(row[2], np.hypot(*field), spacing, cmap="viridis", vmin=0, vmax=longest)
        zoom(row[2], samples[f"label_{i}"][0] > 0)
        stride = max(1, round(np.ptp(row[2].get_xlim()) / _ARROWS))
        x, y = np.indices(field.shape[1:])[:, ::stride, ::stride]
        arrows = -field[:, ::stride, ::stride]  # the field says where a pixel comes from
        row[2].quiver(x, y, *arrows, color="white", scale=longest * _ARROWS / 1.5, width=0.005, minlength=0.3)
        for axes in row:
            axes.set(xlim=row[2].get_xlim(), ylim=row[2].get_ylim())
    for axes, title in zip(
        grid[0], ("slice and labels", "confidence", f"displacement ({unit})", "warped"), strict=True
    ):
        axes.set_title(title, parse_math=False)
    for picture, column in ((sure, 1), (moved, 2)):
        figure.colorbar(picture, ax=grid[:, column], location="bottom", shrink=0.8, pad=0.01, aspect=14, panchor=False)
    return figure
