"""Writing files whole, and only over warpseg's own."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from warpseg.errors import InputError, refuse
from warpseg.tables import to_csv

LEDGER = ".warpseg-written"
PARTIAL = ".warpseg-*.partial"


def _entry(name: str, content: bytes) -> str:
    digest = hashlib.sha256(os.fsencode(name) + b"\0")
    digest.update(content)
    return digest.hexdigest()


def checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `target` only once it is whole, and on the disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(PARTIAL.replace("*", uuid.uuid4().hex))
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


class OutputFolder:
    """A ledger of hashes tells the files that warpseg wrote from those that people made or corrected."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        existing = next(folder for folder in (self.path, *self.path.absolute().parents) if folder.exists())
        if not existing.is_dir():
            raise InputError(f"{existing}: is a file, where a folder is needed. Choose another output folder.")
        if not os.access(existing, os.W_OK):
            raise InputError(f"{existing}: is read-only. Choose another output folder.")

    def _is_free(self, name: str) -> bool:
        target, ledger = self.path / name, self.path / LEDGER
        if not os.path.lexists(target):
            return True
        return target.is_file() and ledger.is_file() and _entry(name, target.read_bytes()) in ledger.read_text()

    def claim(self, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
        """Refuses, all at once, the names that cannot be written without loss."""
        sources, faults = {path.resolve() for path in inputs}, []
        for name in names:
            target = self.path / name
            if target.resolve() in sources:
                faults.append(f"{target}: is an input, and would be overwritten. Choose another output folder.")
            elif not self._is_free(name):
                faults.append(
                    f"{target}: would be overwritten, but warpseg did not write it or it has changed since. "
                    "Move it away, or choose another output folder."
                )
        refuse(faults)

    def write(self, name: str, content: bytes) -> Path:
        self.claim([name])
        with replacing(self.path / name) as file, (self.path / LEDGER).open("a") as ledger:
            file.write(content)
            print(_entry(name, content), file=ledger)
        return self.path / name

    def write_text(self, name: str, text: str) -> Path:
        return self.write(name, text.encode(errors="backslashreplace"))

    def write_json(self, name: str, content: Any) -> Path:
        return self.write_text(name, json.dumps(content, indent=2, default=str) + "\n")

    def write_csv(self, name: str, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Path:
        return self.write_text(name, to_csv(columns, rows))

    def discard(self, *names: str) -> None:
        """Removes those of the files that are there, and are warpseg's own."""
        for name in filter(self._is_free, names):
            (self.path / name).unlink(missing_ok=True)
