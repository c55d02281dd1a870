"""The patients that a model was trained on."""

from dataclasses import dataclass

from warpseg.datasets.signatures import are_copies
from warpseg.datasets.survey import Frame
from warpseg.volumes.find import name_key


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
        return Seen(self.names.union(*map(_names, frames)), self.scans.union(frame.fingerprint for frame in frames))

    def among(self, frames: list[Frame]) -> list[bool]:
        # "val/1" may be the earlier "train/1", unless that one is still there: folders may each count from 1.
        moved = set(map(_bare, self.names.difference(*map(_names, frames))))

        def is_seen(frame: Frame) -> bool:
            if any(name in self.names or _bare(name) in moved for name in _names(frame)):
                return True
            return any(are_copies(frame.fingerprint, scan) for scan in self.scans)

        return list(map(is_seen, frames))

    def to_json(self) -> dict[str, list[str]]:
        return {"names": sorted(self.names), "scans": [f"{scan:x}" for scan in sorted(self.scans)]}

    @classmethod
    def from_json(cls, content: dict[str, list[str]]) -> "Seen":
        return cls(frozenset(map(str, content["names"])), frozenset(int(scan, 16) for scan in content["scans"]))
