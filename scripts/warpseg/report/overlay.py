"""Pictures of masks over their scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from warpseg.metrics.distances import without_ignored
from warpseg.volumes.colours import colour, hex_colour
from warpseg.volumes.find import scan_name
from warpseg.volumes.planes import Slicing
from warpseg.volumes.read import read_labels, read_volume

_SLICES = 3


def show(axes: Axes, values: np.ndarray, spacing: np.ndarray, **style: Any) -> AxesImage:
    """One slice, as radiologists see it."""
    axes.set_axis_off()
    return axes.imshow(values.swapaxes(0, 1), origin="lower", aspect=spacing[1] / spacing[0], **style)


def outline(axes: Axes, labels: np.ndarray, ink: str | None = None, width: float = 1.0) -> None:
    rows, columns = (np.arange(-1, side + 1) for side in labels.shape)
    for label in np.unique(labels[labels > 0]).tolist():
        axes.contour(
            rows, columns, np.pad(labels == label, 1).T, [0.5], colors=ink or hex_colour(label), linewidths=width
        )
    axes.set(xlim=(-0.5, len(labels) - 0.5), ylim=(-0.5, labels.shape[1] - 0.5))


def zoom(axes: Axes, labelled: np.ndarray) -> None:
    """On a square about the labelled pixels, as far as the slice reaches."""
    if len(points := np.argwhere(labelled)):
        sides = np.minimum(10 + 1.25 * np.ptp(points, axis=0).max(), labelled.shape)
        low = ((points.min(0) + points.max(0) + 1 - sides) / 2).clip(0, labelled.shape - sides) - 0.5
        axes.set(xlim=(low[0], low[0] + sides[0]), ylim=(low[1], low[1] + sides[1]))


def grey_range(image: np.ndarray) -> dict[str, Any]:
    body = image[image >= image.mean()]  # without the air
    low, high = np.percentile(body, [2, 99])
    return {"cmap": "gray", "vmin": low - 0.2 * (high - low), "vmax": high}


@dataclass(frozen=True)
class Comparison:
    """One frame's scan, mask and truth, as slices."""

    image: np.ndarray
    mask: np.ndarray
    truth: np.ndarray
    spacing: np.ndarray

    @classmethod
    def read(
        cls, scan: Path | None, mask: Path, truth: Path, frame: int = 0, ignore: int | None = None
    ) -> "Comparison":
        labels = read_labels(truth)
        image = read_volume(scan).on_grid_of(labels) if scan else np.zeros((*labels.shape, 1), np.uint8)
        slicing, volumes = Slicing(labels), (image, read_labels(mask).on_grid_of(labels), labels.voxels)
        image, predicted, true = (slicing.cut(one)[:, min(frame, one.shape[3] - 1)] for one in volumes)
        return cls(image, *without_ignored(predicted, true, ignore), slicing.spacing)

    def draw(self, axes: Axes, z: int) -> None:
        """The mask in colour, the truth as a white outline."""
        show(axes, self.image[z], self.spacing, **grey_range(self.image[z]))
        tint = np.zeros((*self.mask[z].shape, 4), np.uint8)
        for label in np.unique(self.mask[z][self.mask[z] > 0]).tolist():
            tint[self.mask[z] == label] = (*colour(label), 60)
        show(axes, tint, self.spacing)
        outline(axes, self.mask[z], width=1.4)
        outline(axes, self.truth[z], "white", 0.8)

    def worst_slices(self) -> Figure:
        errors = np.count_nonzero(self.mask != self.truth, axis=(1, 2))
        figure = Figure((3.2 * _SLICES, 3), layout="constrained")
        worst = sorted(np.lexsort((self.truth.any((1, 2)), errors))[-_SLICES:])
        labelled = (self.mask[worst] | self.truth[worst]).any(0)
        columns = figure.subplots(1, len(worst), squeeze=False)[0]
        for axes, z in zip(columns, worst, strict=True):
            self.draw(axes, z)
            zoom(axes, labelled)
        return figure


def draw_overlays(cases: Sequence[tuple[Path, Path, Path]], names: dict[int, str]) -> Figure:
    """A column for each (scan, mask, truth)."""
    figure = Figure((2.6 * len(cases), 2.3 * _SLICES + 0.7), layout="constrained")
    for column, files in zip(figure.subplots(_SLICES, len(cases), squeeze=False).T, cases, strict=True):
        case = Comparison.read(*files)
        column[0].set_title(scan_name(files[0]), parse_math=False)
        shown = np.quantile(np.flatnonzero(case.truth.any((1, 2))), np.linspace(0.75, 0.25, _SLICES)).astype(int)
        for axes, z in zip(column, shown, strict=True):
            case.draw(axes, z)
    legend = [Patch(color=hex_colour(label), label=name) for label, name in names.items()]
    truth = Line2D([], [], color="grey", linewidth=0.7, label="white outline: truth")
    figure.legend(handles=[*legend, truth], loc="outside lower center", ncols=min(6, len(legend) + 1), frameon=False)
    return figure
