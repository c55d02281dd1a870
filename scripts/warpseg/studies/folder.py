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
from warpseg.report.study import FORMAT, PATIENTS, RESULTS, STUDY, read_study, summary_of, trial_folder
from warpseg.runs.model import REPORT
from warpseg.studies.design import Design
from warpseg.tables import Row

_RECORD, _SETTINGS = "trial.json", "settings.json"
_NO_DATA = (".csv", ".db", ".err", ".html", ".ini", ".ipynb", ".json", ".log", ".md", ".out", ".py", ".sh", ".txt")


def _is_data(file: Path) -> bool:
    """Not the notes, logs and thumbnails that gather in a folder."""
    is_stray = file.suffix.lower() in _NO_DATA and file.name.lower() not in ("dataset.json", "splits_final.json")
    return not is_stray and not file.name.startswith(".") and file.is_file() and os.access(file, os.R_OK)


def _fingerprint(data: Path, output: Path) -> dict[str, int]:
    """A checksum of the files in each of its folders. Studies that lie among them are no data."""
    sums: dict[str, int] = {}
    for parent, folders, files in os.walk(data, followlinks=True):
        if STUDY in files or Path(parent).resolve() == output.resolve():
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        key = Path(parent).relative_to(data).as_posix()
        for file in filter(_is_data, (Path(parent, name) for name in sorted(files))):
            sums[key] = isal_zlib.crc32(os.fsencode(file.name), sums.get(key, 0))
            with file.open("rb") as content:
                while block := content.read(1 << 20):
                    sums[key] = isal_zlib.crc32(block, sums[key])
    return sums


class StudyFolder(OutputFolder):
    """Several commands may fill one at the same time."""

    def __init__(self, path: Path, design: Design, data: Path | None) -> None:
        super().__init__(path)
        self.design, self._source, self._data = design, data, _fingerprint(data, path) if data else {}
        self.claim([STUDY, RESULTS, PATIENTS, SUMMARY, REPORT])
        self.lock = FileLock(path / ".warpseg-study-lock")
        self._require_same_study()
        missing = [arm for arm in self.settings() if arm not in design.arms]
        refuse([f"{path}: has runs of '{arm}', which this study lacks. Choose another folder." for arm in missing])

    def _require_same_study(self) -> None:
        if not ((self.path / STUDY).exists() and self.settings()):
            return
        then = read_study(self.path)
        if then["measure"] != self.design.measure and self._records():
            raise InputError(f"{self.path}: holds another study, with other measures. Choose another output folder.")
        if changed := [key for key in then["data"] | self._data if then["data"].get(key) != self._data.get(key)]:
            raise InputError(
                f"{Path(self._source or 'DATA', changed[0])}: is not as it was when the study in {self.path} began. "
                "Give the same data, or choose another output folder."
            )

    def require_same(self, arm: str, settings: dict[str, Any]) -> None:
        from warpseg.engine.identity import require_same

        then, where = self.settings().get(arm, settings), f"{arm} of {self.path}"
        remedy = f", or delete {self.path / 'runs' / arm} to start that arm afresh"
        if then.keys() != settings.keys():
            raise InputError(f"{where}: was made of other runs. Give the same{remedy}.")
        for run in settings:
            require_same({"settings": then[run], "data": {}}, {"settings": settings[run], "data": {}}, where, remedy)

    def trial(self, arm: str, seed: int) -> Path:
        return trial_folder(self.path, arm, seed)

    def has(self, arm: str, seed: int) -> bool:
        return (self.trial(arm, seed) / _RECORD).exists()

    def _files(self, name: str) -> list[Path]:
        return [file for arm in ("*", "*/*") for file in self.path.glob(f"runs/{arm}/{name}")]

    def settings(self) -> dict[str, Any]:
        """Those of each arm that has begun, by run."""
        files = self._files(_SETTINGS)
        return {file.parent.relative_to(self.path / "runs").as_posix(): read_json(file) for file in files}

    def _write_study(self) -> dict[str, Any]:
        """Another command may have added arms that this one does not know."""
        then = read_study(self.path) if (self.path / STUDY).exists() else {"baselines": {}, "contrasts": []}
        theirs = [pair for pair in then["contrasts"] if not set(pair) <= self.design.arms.keys()]
        baselines, contrasts = then["baselines"] | self.design.baselines, self.design.contrasts + theirs
        study = {"format": FORMAT, "about": self.design.about, "measure": self.design.measure, "data": self._data}
        self.write_json(
            STUDY,
            study := study | {"baselines": baselines, "contrasts": contrasts, "faults": self._identical()},
        )
        return study

    def begin(self, arm: str, settings: dict[str, Any]) -> None:
        with self.lock:
            self._require_same_study()
            self.require_same(arm, settings)
            OutputFolder(self.path / "runs" / arm).write_json(_SETTINGS, settings)
            self._write_study()

    def fail(self, arm: str) -> None:
        """An arm that failed before it saved anything is free to be corrected."""
        with self.lock:
            own = self.path / "runs" / arm
            if not (any(file.stat().st_size for file in own.rglob("*.pt")) or any(own.glob(f"*/{_RECORD}"))):
                OutputFolder(own).discard(_SETTINGS)

    def add(self, record: Row) -> None:
        OutputFolder(self.trial(record["arm"], record["seed"])).write_json(_RECORD, record)
        self.write_tables()

    def _records(self) -> list[Row]:
        records, order = [], {arm: place for place, arm in enumerate(self.design.arms)}
        for file in self._files(f"seed_*/{_RECORD}"):
            records.append(record := read_json(file))
            if missing := {"arm", "seed", "measures", "weights"} - record.keys():
                raise InputError(f"{file}: has no '{min(missing)}'. Delete it, and the trial is measured again.")
        return sorted(records, key=lambda record: (order.get(record["arm"], len(order)), record["arm"], record["seed"]))

    def _identical(self) -> list[str]:
        alike, settings = defaultdict(list), self.settings()
        for record in self._records():
            for weights in record["weights"].values():
                alike[record["seed"], weights].append(record["arm"])
        seeds = defaultdict[tuple[str, str], list[int]](list)
        for (seed, _), names in alike.items():
            for pair in itertools.combinations(names, 2):
                if settings.get(pair[0]) != settings.get(pair[1]) and seed not in seeds[pair]:
                    seeds[pair].append(seed)
        return [
            f"{one} and {other}: differ in their settings, but ended in identical weights with seed "
            f"{', '.join(map(str, own))}. What sets them apart had no effect, so check those settings."
            for (one, other), own in seeds.items()
        ]

    def _write_table(self, name: str, rows: list[Row]) -> None:
        if rows:
            self.write_csv(name, list({column: None for row in rows for column in row}), rows)

    def write_tables(self) -> bool:
        """From every finished trial, this command's or not. Says whether there is any."""
        with self.lock:
            if not (records := self._records()):
                return False
            rows, patients, study = [], [], self._write_study()
            for record in records:
                rows.append((trial := {key: record[key] for key in ("arm", "seed")}) | record["measures"])
                patients += [trial | {"patient": name} | own for name, own in record.get("patients", {}).items()]
            self._write_table(RESULTS, rows)
            self._write_table(PATIENTS, patients)
            self._write_table(SUMMARY, summary_of(self.path, study["baselines"], study["contrasts"]))
            self.discard(REPORT)  # it may show fewer trials
            return True
