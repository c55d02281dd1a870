"""Writing a run folder, which is itself a bundle."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from warpseg.errors import InputError
from warpseg.outputs import OutputFolder
from warpseg.resources import SEGMENTATION
from warpseg.runs.model import CHECKPOINT, DESCRIPTION, WEIGHTS, Model

HISTORY = "history.csv"
TRAINING_CONFIG = "configs/train.json"
_LOCK = ".warpseg-lock"
_COPIED = ("metadata.json", "inference.json", "evaluate.json", "logging.conf")


class RunFolder(OutputFolder):
    """Refuses a folder in use at once, but writes nothing until asked, so a refused command leaves no trace."""

    def __init__(self, path: Path, resumable: bool = True) -> None:
        super().__init__(path)
        self.checkpoint, self._resumable = self.path / CHECKPOINT, resumable
        if self.checkpoint.exists():
            with self.lock():
                return
        self._check()

    def _check(self) -> None:
        unfinished = self.checkpoint.exists()
        if unfinished and not self._resumable:
            raise InputError(f"{self.path}: holds an unfinished run. Choose another output folder, or delete it.")
        if self.has_weights and not unfinished:
            raise InputError(f"{self.path}: already holds a trained model. Choose another output folder, or delete it.")
        self.claim([DESCRIPTION, WEIGHTS, HISTORY, TRAINING_CONFIG, *(f"configs/{name}" for name in _COPIED)])

    @property
    def has_weights(self) -> bool:
        return (self.path / WEIGHTS).exists()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system frees it when its process dies, so a killed run never blocks its folder."""
        try:
            held = FileLock(self.path / _LOCK, timeout=0).acquire()
        except Timeout as error:
            raise InputError(
                f"{self.path}: another training is writing there. Stop it, or choose another output folder."
            ) from error
        with held:
            try:
                self._check()
                yield
            finally:
                with suppress(PermissionError):  # on Windows, where filelock removes it itself
                    (self.path / _LOCK).unlink()

    def save(self, model: Model, weights: Mapping[str, torch.Tensor], config: Any = None) -> None:
        for name in _COPIED:
            self.write(f"configs/{name}", (SEGMENTATION / name).read_bytes())
        if config is not None:
            self.write_json(TRAINING_CONFIG, config)
        self.write_json(DESCRIPTION, model.to_json())
        content = io.BytesIO()
        torch.save({name: value.cpu() for name, value in weights.items()}, content)
        self.write(WEIGHTS, content.getvalue())
