"""The one way from a scan to the network's slices, and the one way back."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from warpseg.errors import InputError
from warpseg.volumes.intensity import Channel, sample
from warpseg.volumes.planes import Slicing
from warpseg.volumes.resize import resize, resize_labels, resize_votes
from warpseg.volumes.volume import Volume

MAX_SIDE = 4096  # pixels of a prepared slice


@dataclass(frozen=True)
class Preparation:
    """What a model expects of its slices. It is stored in model.json."""

    channels: list[Channel]
    planes: list[str]  # those of the training scans, the commonest first
    spacing: float | None  # of the pixels that the network sees; null stretches each slice to `patch`
    unit: str
    scan_spacing: float  # of a typical training scan; assumed where the scan's unit is not the model's
    patch: list[int]  # the rows and columns that the network sees at once


class PreparedScan:
    """One frame of a scan on the network's grid. Slices are made on request, so a long scan needs little memory."""

    def __init__(self, scan: Volume, preparation: Preparation) -> None:
        self.slicing = Slicing(scan, preparation.planes)
        self._slices = self.slicing.cut(scan.voxels)
        self._spline = preparation.spacing is None
        values = sample(self.slicing.turn(scan.voxels))
        scalings = [channel.scaling(own) for channel, own in zip(preparation.channels, values, strict=True)]
        self._scaling = np.array(scalings, np.float32).T[..., None, None]

        spacing = self.slicing.spacing if scan.unit == preparation.unit else preparation.scan_spacing
        extent = self.slicing.shape * spacing
        self.shape = preparation.patch if self._spline else [max(1, round(s / preparation.spacing)) for s in extent]
        self.spacing: np.ndarray = extent / self.shape
        if max(self.shape) > MAX_SIDE:
            raise InputError(
                f"{scan.path}: its slices are {extent.max():.0f} {scan.unit} wide, over {MAX_SIDE} of the model's "
                "pixels. Check the spacing and its unit in the header, or crop the scan."
            )

    def slabs(self, slices: slice = np.s_[:], thickness: int = 16) -> list[slice]:
        first, stop, _ = slices.indices(self.slicing.count)
        return [slice(start, min(stop, start + thickness)) for start in range(first, stop, thickness)]

    def images(self, slab: slice) -> np.ndarray:
        low, high, centre, spread = self._scaling
        clipped = self._slices[slab].astype(np.float32).clip(low, high)
        return np.ascontiguousarray((resize(clipped, self.shape, self._spline) - centre) / spread)

    def labels(self, voxels: np.ndarray, slab: slice) -> np.ndarray:
        """A label map that lies on the scan's grid, on the network's."""
        return resize_labels(self.slicing.cut(voxels)[slab], self.shape, self._spline)

    def restore(self, labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """All slices' labels, and the margins that they won by, to a mask on the scan's own grid."""
        shape = list(self.slicing.shape)
        slices = np.empty((len(labels), 1, *shape), labels.dtype)
        for index, (one, margin) in enumerate(zip(labels, margins, strict=True)):
            slices[index] = resize_labels(one, shape, spline=True) if self._spline else resize_votes(one, margin, shape)
        return self.slicing.join(slices)

    def restore_bytes(self, maps: Iterable[np.ndarray]) -> np.ndarray:
        """Each slice's values from 0 to 255, interpolated to the scan's own grid."""
        shape = list(self.slicing.shape)
        return self.slicing.join(np.stack([resize(one, shape).astype(np.uint8)[None] for one in maps]))
