"""A study's folder: a record for each finished trial, which is an arm with a seed, and the tables made of them."""

import itertools
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from filelock import FileLock
from isal import isal_zlib

from warpseg.errors import InputError, refuse
from warpseg.jsonfile import read_json
from warpseg.outputs import OutputFolder
from warpseg.report.scores import SUMMARY
from warpseg.report.study import FORMAT, RESULTS, STUDY, read_study, summarise, trial_folder
from warpseg.runs.model import REPORT
from warpseg.studies.design import Design
from warpseg.tables import Row

_RECORD, _SETTINGS = "trial.json", "settings.json"


def _fingerprint(data: Path, output: Path) -> dict[str, int]:
    """A checksum of the files in each of its folders. Studies that lie among them are no data."""
    sums: dict[str, int] = {}
    for parent, folders, files in os.walk(data, followlinks=True):
        if STUDY in files or Path(parent).resolve() == output.resolve():
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        key = Path(parent).relative_to(data).as_posix()
        for file in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            if file.is_file() and os.access(file, os.R_OK):
                sums[key] = isal_zlib.crc32(os.fsencode(file.name), sums.get(key, 0))
                with file.open("rb") as content:
                    while block := content.read(1 << 20):
                        sums[key] = isal_zlib.crc32(block, sums[key])
    return sums


class StudyFolder(OutputFolder):
    """Several commands may fill one at the same time."""

    def __init__(self, path: Path, design: Design, data: Path | None) -> None:
        super().__init__(path)
        self.design, self._data = design, _fingerprint(data, path) if data else {}
        self.claim([STUDY, RESULTS, SUMMARY, REPORT])
        self.lock = FileLock(path / ".warpseg-study-lock")
        if not ((path / STUDY).exists() and self.settings()):
            return
        then = read_study(path)
        if then["measure"] != design.measure:
            raise InputError(f"{path}: holds another study, with other measures. Choose another output folder.")
        if changed := [key for key in then["data"] | self._data if then["data"].get(key) != self._data.get(key)]:
            raise InputError(
                f"{Path(data or 'DATA', changed[0])}: is not as it was when the study in {path} began. "
                "Give the same data, or choose another output folder."
            )
        missing = [arm for arm in self.settings() if arm not in design.arms]
        refuse([f"{path}: has runs of '{arm}', which this study lacks. Choose another folder." for arm in missing])

    def trial(self, arm: str, seed: int) -> Path:
        return trial_folder(self.path, arm, seed)

    def has(self, arm: str, seed: int) -> bool:
        return (self.trial(arm, seed) / _RECORD).exists()

    def _files(self, name: str) -> list[Path]:
        return [file for arm in ("*", "*/*") for file in self.path.glob(f"runs/{arm}/{name}")]

    def _has_results(self, arm: Path) -> bool:
        return any(arm.rglob("*.pt")) or any(arm.glob(f"*/{_RECORD}"))

    def settings(self) -> dict[str, Any]:
        """Those of each arm that has trained. One that has not may have been at fault, and is free to change."""
        files = [file for file in self._files(_SETTINGS) if self._has_results(file.parent)]
        return {file.parent.relative_to(self.path / "runs").as_posix(): read_json(file) for file in files}

    def _write_study(self, faults: list[str]) -> None:
        study = {"format": FORMAT, "about": self.design.about, "measure": self.design.measure, "data": self._data}
        self.write_json(STUDY, study | {"baselines": self.design.baselines, "faults": faults})

    def begin(self, arm: str, settings: dict[str, Any]) -> None:
        with self.lock:
            OutputFolder(self.trial(arm, 0).parent).write_json(_SETTINGS, settings)
            self._write_study(self._identical(self._records()))

    def add(self, record: Row) -> None:
        OutputFolder(self.trial(record["arm"], record["seed"])).write_json(_RECORD, record)
        self.write_tables()

    def _records(self) -> list[Row]:
        records, order = [], list(self.design.arms)
        for file in self._files(f"seed_*/{_RECORD}"):
            records.append(record := read_json(file))
            if missing := {"arm", "seed", "measures", "weights"} - record.keys():
                raise InputError(f"{file}: has no '{min(missing)}'. Delete it, and the trial is measured again.")
        known = (record for record in records if record["arm"] in order)
        return sorted(known, key=lambda record: (order.index(record["arm"]), record["seed"]))

    def _identical(self, records: list[Row]) -> list[str]:
        alike, arms = defaultdict(list), self.design.arms
        for record in records:
            for weights in record["weights"].values():
                alike[record["seed"], weights].append(record["arm"])

        def layers(arm: str) -> list[Any]:
            return [[layer for _, layer in overlays] for overlays in arms[arm].values()]

        seeds = defaultdict[tuple[str, str], list[int]](list)
        for (seed, _), names in alike.items():
            for pair in itertools.combinations(names, 2):
                if layers(pair[0]) != layers(pair[1]) and seed not in seeds[pair]:
                    seeds[pair].append(seed)
        return [
            f"{one} and {other}: differ in their settings, but ended in identical weights with seed "
            f"{', '.join(map(str, own))}. What sets them apart had no effect, so check those settings."
            for (one, other), own in seeds.items()
        ]

    def write_tables(self) -> bool:
        """From every finished trial, this command's or not. Says whether there is any."""
        with self.lock:
            if not (records := self._records()):
                return False
            rows = [{"arm": record["arm"], "seed": record["seed"]} | record["measures"] for record in records]
            self._write_study(self._identical(records))
            for name, table in ((RESULTS, rows), (SUMMARY, summarise(rows, self.design.baselines))):
                self.write_csv(name, list({column: None for row in table for column in row}), table)
            self.discard(REPORT)  # it may show fewer trials
            return True
