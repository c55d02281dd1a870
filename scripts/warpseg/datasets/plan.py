"""Classes, grid and scaling, chosen from the training cases."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from warpseg.datasets.description import Description
from warpseg.datasets.split import Split
from warpseg.datasets.survey import Frame
from warpseg.errors import require
from warpseg.volumes.intensity import CT, Channel
from warpseg.volumes.planes import PLANES
from warpseg.volumes.preparation import Preparation

_THINNEST = 8  # pixels across the thinnest organ
_SOFT_TISSUE = [-160.0, 240.0]
_STRAYS = 0.01  # a label is one piece if, on average, less than this lies outside its largest


@dataclass(frozen=True)
class Plan:
    labels: dict[int, str]  # numbers and names, in the order of the network's classes
    ignore: int | None
    single_piece: list[int]
    preparation: Preparation


def _channel(
    frames: list[Frame], index: int, window: list[float] | None, standardise: bool, any_modality: bool
) -> Channel:
    modalities = sorted({frame.modalities[index] for frame in frames})
    if modalities == [CT] and window is None:
        ranges = [
            np.array([organ.ranges[index] for organ in frame.organs.values()]) for frame in frames if frame.organs
        ]
        low, high = np.median([(own.min(), own.max()) for own in ranges], axis=0)
        window = [round(float(low)) - 50, round(float(high)) + 50]  # with some of what surrounds the organs
    if any_modality:
        return Channel([], window or _SOFT_TISSUE, standardise)
    return Channel(modalities, window if modalities == [CT] else None, standardise)


def _spacing(frames: list[Frame], labels: list[int], patch_size: int) -> float:
    """As coarse as lets a patch see all the organs at once, while the thinnest stays visible.

    It is finer than the scans' own only where a whole slice would otherwise not fill a patch.
    """
    organs = [frame.organs.values() for frame in frames if frame.organs]
    extents = [np.max([o.stop for o in own], axis=0) - np.min([o.start for o in own], axis=0) for own in organs]
    thinnest = min(np.median([f.organs[label].thickness for f in frames if label in f.organs]) for label in labels)
    coarsest = min(np.median(extents, axis=0).max() / patch_size, thinnest / _THINNEST)
    own = np.median([frame.slicing.spacing.min() for frame in frames])
    whole = np.median([(frame.slicing.shape * frame.slicing.spacing).max() for frame in frames]) / patch_size
    return float(f"{max(coarsest, min(own, whole)):.3g}")


def plan_training(
    split: Split,
    description: Description,
    patch_size: int,
    whole_slices: bool = False,
    ct_window: list[float] | None = None,
    standardise: bool = True,
    keep_largest: bool = True,
    any_modality: bool = False,
) -> Plan:
    """With `whole_slices`, slices are stretched to `patch_size`; otherwise patches of that size are cut from them."""
    require(ct_window is None or (len(ct_window) == 2 and ct_window[0] < ct_window[1]), "ct_window is [low, high]")
    frames = split.frames if split.held_out else split.train  # folds share a grid and a scaling, to be averaged
    labels = sorted({label for frame in frames for label in frame.organs})
    strays = {label: [f.organs[label].stray_share for f in split.train if label in f.organs] for label in labels}
    spacing = None if whole_slices else _spacing(frames, labels, patch_size)
    patch = [patch_size, patch_size]
    if spacing:
        typical = np.median([frame.slicing.shape * frame.slicing.spacing for frame in frames], axis=0) / spacing
        patch = [min(patch_size, 16 * max(2, round(side / 16))) for side in typical]  # as other U-Nets need
    planes = [plane for plane, _ in Counter(frame.slicing.plane for frame in frames).most_common()]
    if frames[0].unit == "voxel":  # data that came without geometry says nothing of its plane
        planes += [plane for plane in PLANES if plane not in planes]
    preparation = Preparation(
        channels=[_channel(frames, i, ct_window, standardise, any_modality) for i in range(len(frames[0].modalities))],
        planes=planes,
        spacing=spacing,
        unit=frames[0].unit,
        scan_spacing=float(np.median([frame.slicing.spacing for frame in frames])),
        patch=patch,
    )
    # A label that only validation cases have is a class too: it then shows as the miss that it is.
    every = sorted({label for frame in split.frames for label in frame.organs})
    return Plan(
        labels={0: "background"} | {label: description.name(label) for label in every},
        ignore=description.ignore,
        single_piece=[label for label in labels if keep_largest and strays[label] and np.mean(strays[label]) < _STRAYS],
        preparation=preparation,
    )
