"""A picture of masks over their scans."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from warpseg.volumes.find import scan_name
from warpseg.volumes.planes import Slicing
from warpseg.volumes.read import read_labels, read_volume

_SLICES = 3


def draw_overlays(cases: Sequence[tuple[Path, Path, Path]], names: dict[int, str]) -> bytes:
    """A PNG with a column per (scan, mask, truth): the mask in colour, the truth as a white outline."""
    figure = Figure((2.6 * len(cases), 2.3 * _SLICES + 0.7), layout="constrained")
    organs = [label for label in names if label]
    colours = {label: colormaps["tab10"](index % 10) for index, label in enumerate(organs)}
    for column, (scan_file, *label_files) in zip(
        figure.subplots(_SLICES, len(cases), squeeze=False).T, cases, strict=True
    ):
        scan = read_volume(scan_file)
        slicing = Slicing(scan)
        volumes = (scan.voxels, *(read_labels(file).on_grid_of(scan) for file in label_files))
        image, mask, truth = (slicing.cut(voxels)[:, 0].swapaxes(1, 2) for voxels in volumes)
        low, high = np.percentile(image[image > image.mean()], [2, 98])  # of the body, without the air
        column[0].set_title(scan_name(scan_file), parse_math=False)
        shown = np.quantile(np.flatnonzero(truth.any((1, 2))), np.linspace(0.75, 0.25, _SLICES)).astype(int)
        for axes, z in zip(column, shown, strict=True):
            view = {"origin": "lower", "aspect": slicing.spacing[1] / slicing.spacing[0]}
            axes.imshow(image[z], cmap="gray", vmin=low, vmax=high, **view)
            tint = np.zeros((*mask[z].shape, 4))
            for label, colour in colours.items():
                tint[mask[z] == label] = (*colour[:3], 0.55)
                if (truth[z] == label).any():
                    axes.contour(truth[z] == label, [0.5], colors="white", linewidths=0.7)
            axes.imshow(tint, **view)
            axes.set_axis_off()
    legend = [Patch(color=colour, label=names[label]) for label, colour in colours.items()]
    outline = Line2D([], [], color="grey", linewidth=0.7, label="outline: truth")
    figure.legend(handles=[*legend, outline], loc="outside lower center", ncols=min(6, len(legend) + 1), frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()
