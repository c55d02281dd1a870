"""Labelled images for classification, in named sets."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from warpseg.errors import InputError, suggest

TRAINING = ("train", "training", "train-all")
VALIDATION = ("val", "valid", "validation", "val-all")


@dataclass(frozen=True)
class Images:
    pixels: np.ndarray  # uint8: images, channels, rows, columns. They may lie on a disk, so subsets share them.
    labels: np.ndarray
    rows: np.ndarray  # of `pixels`, one for each label
    names: Sequence[str] = ()  # by row

    @classmethod
    def of(cls, pixels: np.ndarray, labels: np.ndarray, names: Sequence[str] = ()) -> "Images":
        return cls(pixels, np.asarray(labels, np.int64), np.arange(len(labels)), names)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Images":
        return Images(self.pixels, self.labels[chosen], self.rows[chosen], self.names)

    def read(self) -> np.ndarray:
        return self.pixels[self.rows]

    @property
    def checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self.pixels).data, zlib.crc32(np.stack([self.labels, self.rows]).data))


def scaled(pixels: np.ndarray) -> np.ndarray:
    """As every classifier takes them: from −1 to 1."""
    return pixels.astype(np.float32) / 127.5 - 1


class ImageSets:
    """Each set is read or made when it is first asked for."""

    def __init__(self, origin: Path | str, classes: Sequence[str], makers: Mapping[str, Callable[[], Images]]) -> None:
        self.origin, self.classes = origin, list(classes)
        self._makers = {name.lower(): cache(make) for name, make in makers.items()}
        self.names = list(makers)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._makers

    def __getitem__(self, name: str) -> Images:
        if name not in self:
            raise InputError(f"{self.origin}: has no set '{name}'. {suggest(name, self.names)}")
        return self._makers[name.lower()]()

    def first(self, names: Sequence[str]) -> str | None:
        return next(filter(self.__contains__, names), None)

    @property
    def tests(self) -> list[str]:
        return [name for name in self.names if name.lower().startswith("test")]
