"""Prepared slices, kept in a nameless file so that memory does not grow with the data."""

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from warpseg.datasets.cases import Case
from warpseg.datasets.parallel import for_each
from warpseg.datasets.plan import Plan
from warpseg.datasets.survey import Frame
from warpseg.volumes.preparation import PreparedScan
from warpseg.volumes.read import MAX_LABEL
from warpseg.volumes.volume import Volume

IGNORE = -1  # the class of pixels that nobody labelled


class Slice(NamedTuple):
    image: np.ndarray  # channels, rows, columns
    label: np.ndarray  # 1, rows, columns
    spacing: np.ndarray


class SliceStore:
    """Lives only as long as its run, so it never holds anything stale. `folder` should be on a disk."""

    def __init__(self, frames: Sequence[Frame], plan: Plan, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._index: list[tuple[int, tuple[int, ...], np.ndarray]] = []
        self.by_class: dict[int, list[int]] = {}  # the slices that show each class but the background
        self.scans: list[range] = []  # the slices of each 3-D scan
        self.checksums: dict[str, int] = {}  # of each case as prepared

        class_of = np.full(MAX_LABEL + 1, IGNORE, np.int16)
        class_of[list(plan.labels)] = range(len(plan.labels))

        def cut(scan: Volume, labels: Volume | None) -> Iterator[Slice]:
            prepared = PreparedScan(scan, plan.preparation)
            for slab in prepared.slabs():
                images = prepared.images(slab)
                if labels is None:
                    blank = np.full((1, *prepared.shape), IGNORE, np.int16)
                    yield from (Slice(image, blank, prepared.spacing) for image in images)
                else:
                    pairs = zip(images, class_of[prepared.labels(labels.voxels, slab)], strict=True)
                    yield from (Slice(*pair, prepared.spacing) for pair in pairs if (pair[1] != IGNORE).any())

        def prepare(case: Case) -> list[list[Slice]]:
            return [list(cut(*frame)) for frame in case.frames(len(plan.preparation.channels))]

        cases = list(dict.fromkeys(frame.case for frame in frames))
        for case, scans in zip(cases, for_each(prepare, cases, "Preparing"), strict=True):
            for slices in scans:
                self.scans.append(range(len(self), len(self) + len(slices)))
                for one in slices:
                    self._append(case.name, one)

    def _append(self, case: str, one: Slice) -> None:
        for index in np.unique(one.label[one.label > 0]):
            self.by_class.setdefault(int(index), []).append(len(self))
        self._index.append((self._file.tell(), one.image.shape, one.spacing))
        content = one.image.astype(np.float32).tobytes() + one.label.tobytes()
        self._file.write(content)
        self.checksums[case] = isal_zlib.crc32(content, self.checksums.get(case, 0))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [shape[1:] for _, shape, _ in self._index]

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, index: int) -> Slice:
        offset, shape, spacing = self._index[index]
        image, label = np.empty(shape, np.float32), np.empty((1, *shape[1:]), np.int16)
        self._file.seek(offset)
        self._file.readinto(image.data)
        self._file.readinto(label.data)
        return Slice(image, label, spacing)
