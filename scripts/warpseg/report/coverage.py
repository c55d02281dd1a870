"""The coverage plot, and its table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from warpseg import console
from warpseg.outputs import OutputFolder
from warpseg.report.figures import encode

FILES = PLOT, TABLE = "coverage.png", "coverage.csv"
_LISTED = 5


def _plot(points: Mapping[str, np.ndarray], is_covered: np.ndarray) -> Figure:
    figure = Figure((8.4, 5.6), layout="constrained")
    axes = figure.subplots(subplot_kw={"xticks": [], "yticks": []})
    for label, own, colour, marker in (
        ("augmented", points["augmented"], "#9ecae1", "."),
        ("training", points["training"], "#08519c", "."),
        ("test, covered", points["test"][is_covered], "#f0a000", "^"),
        ("test, not covered", points["test"][~is_covered], "#c00000", "x"),
    ):
        axes.plot(*own.T, linestyle="", markersize=5, label=label, color=colour, marker=marker)
    axes.set(xlabel="first principal component", ylabel="second principal component")
    axes.set_title(f"{is_covered.mean():.0%} of the test images are covered")
    figure.legend(loc="outside lower center", ncols=4, frameon=False, markerscale=1.5)
    return figure


def write_coverage(
    folder: OutputFolder, points: Mapping[str, np.ndarray], names: Sequence[str], alone: np.ndarray, helped: np.ndarray
) -> None:
    """For each test image: its case's name, and whether it is covered `alone` and when `helped` by augmentation."""
    images = defaultdict(list)
    for index, name in enumerate(names):
        images[name].append(index)
    rows = [
        {
            "case": name,
            "images": len(own),
            "covered": helped[own].mean().round(3),
            "unaugmented": alone[own].mean().round(3),
        }
        for name, own in sorted(images.items(), key=lambda item: helped[item[1]].mean())
    ]
    folder.write_csv(TABLE, list(rows[0]), rows)
    folder.write(PLOT, encode(_plot(points, helped)))
    console.results.print(f"Coverage: {helped.mean():.2f} of the test images; {alone.mean():.2f} without augmentation.")
    if least := [row for row in rows[:_LISTED] if row["covered"] < 1]:
        console.results.print("\nLeast covered:")
        console.print_table(list(rows[0]), (list(row.values()) for row in least))
    console.results.print(f"\nPlot: {folder.path / PLOT}\nTable: {folder.path / TABLE}")
