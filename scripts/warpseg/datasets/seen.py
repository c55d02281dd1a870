"""The patients that a model was trained on."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from warpseg.datasets.survey import SIGNATURE_SIZE, Frame
from warpseg.volumes.find import name_key

_BITS = 256
_TOLERATED = 4  # bits: rounding a scan turns about one, whereas scans that look alike differ in dozens


@cache
def _directions() -> np.ndarray:
    # Runs store fingerprints, and only RandomState promises the same numbers in every NumPy.
    return np.random.RandomState(0).randint(2, size=(_BITS, SIGNATURE_SIZE), dtype=np.int8).astype(np.float32) - 0.5


def _fingerprint(frame: Frame) -> int:
    """Nearly the same for a copy of the scan, whatever its name, format, orientation or scaling."""
    sides = _directions()[:, : len(frame.signature)] @ frame.signature.astype(np.float32) > 0
    return int.from_bytes(np.packbits(sides).tobytes())


def _names(frame: Frame) -> set[str]:
    case = frame.case
    return {name_key(case.patient), name_key(f"{case.side}/{case.name}" if case.side else case.name)}


def _bare(name: str) -> str:
    return name.rpartition("/")[2]


@dataclass(frozen=True)
class Seen:
    names: frozenset[str] = frozenset()  # of patients and of cases
    scans: frozenset[int] = frozenset()

    def adding(self, frames: list[Frame]) -> "Seen":
        return Seen(self.names.union(*map(_names, frames)), self.scans.union(map(_fingerprint, frames)))

    def among(self, frames: list[Frame]) -> list[bool]:
        # "val/1" may be the earlier "train/1", unless that one is still there: folders may each count from 1.
        moved = set(map(_bare, self.names.difference(*map(_names, frames))))

        def is_seen(frame: Frame) -> bool:
            if any(name in self.names or _bare(name) in moved for name in _names(frame)):
                return True
            own = _fingerprint(frame) if self.scans else 0
            return any((own ^ scan).bit_count() <= _TOLERATED for scan in self.scans)

        return list(map(is_seen, frames))

    def to_json(self) -> dict[str, list[str]]:
        return {"names": sorted(self.names), "scans": [f"{scan:x}" for scan in sorted(self.scans)]}

    @classmethod
    def from_json(cls, content: dict[str, list[str]]) -> "Seen":
        return cls(frozenset(map(str, content["names"])), frozenset(int(scan, 16) for scan in content["scans"]))
