"""The patients that a model was trained on."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from warpseg.datasets.survey import Frame
from warpseg.volumes.find import name_key


def _fingerprint(frame: Frame) -> str:
    """The same for a copy of the scan, whatever its name, format, orientation or scaling."""
    return hashlib.sha256(np.packbits(frame.signature > 0).tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class Seen:
    patients: frozenset[str] = frozenset()
    scans: frozenset[str] = frozenset()

    def adding(self, frames: list[Frame]) -> "Seen":
        patients = {name_key(frame.case.patient) for frame in frames}
        return Seen(self.patients | patients, self.scans | set(map(_fingerprint, frames)))

    def among(self, frames: Iterable[Frame]) -> list[bool]:
        # A patient is "train/anna" in a data set with a folder for each side, and "anna" in one without.
        known = self.patients | {patient.rpartition("/")[2] for patient in self.patients}
        return [
            (patient := name_key(frame.case.patient)) in known
            or patient.rpartition("/")[2] in self.patients
            or _fingerprint(frame) in self.scans
            for frame in frames
        ]

    def to_json(self) -> dict[str, list[str]]:
        return {"patients": sorted(self.patients), "scans": sorted(self.scans)}
