"""Labelled images for classification, in named sets."""

import hashlib
import re
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from warpseg.errors import InputError, suggest

_SIDES = {"train": "train(ing)?", "val": "val(id(ation)?)?|dev", "test": "test(ing)?"}


def side_of(name: str) -> str | None:
    """What a set is for, by a word in its name: `seg_train`, `TestSet`."""
    words = {side: f"(?<![a-z])({word})(set|data|images)?(?![a-z])" for side, word in _SIDES.items()}
    return next((side for side, word in words.items() if re.search(word, name.lower())), None)


def find_set(wanted: str, names: Collection[str]) -> str | None:
    """`train`, `val` and `test` also stand for the only set of that side, or else the one of all collages."""
    own = [name for name in names if side_of(name) == wanted]
    spellings = [wanted.lower(), f"{wanted}-all", *(name.lower() for name in own if len(own) == 1)]
    return next((name for spelling in spellings for name in names if name.lower() == spelling), None)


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

    def digests(self) -> np.ndarray:
        """Equal for equal pixels."""
        pixels = np.asarray(self.pixels)
        return np.frombuffer(b"".join(hashlib.blake2b(pixels[i], digest_size=8).digest() for i in self.rows), ">u8")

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
        self._makers = {name: cache(make) for name, make in makers.items()}
        self.names = list(makers)

    def __contains__(self, name: str) -> bool:
        return find_set(name, self.names) is not None

    def __getitem__(self, name: str) -> Images:
        if (found := find_set(name, self.names)) is None:
            raise InputError(f"{self.origin}: has no set '{name}'. {suggest(name, self.names)}")
        return self._makers[found]()

    @property
    def tests(self) -> list[str]:
        return [name for name in self.names if side_of(name) == "test"]
