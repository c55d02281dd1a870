"""Writing a run folder, which is itself a bundle."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from warpseg.errors import InputError
from warpseg.networks.ranks import rank
from warpseg.outputs import PARTIAL, OutputFolder, replacing
from warpseg.resources import BUNDLES
from warpseg.runs.card import LICENCE
from warpseg.runs.classifier import Classifier
from warpseg.runs.model import CHECKPOINT, DESCRIPTION, HISTORY, REPORT, SAMPLES, WEIGHTS, Model

_LOCK = ".warpseg-lock"
_TRAINING_CONFIG, _METADATA, _CARD, _LICENCE = (
    "configs/train.json",
    "configs/metadata.json",
    "docs/README.md",
    "LICENSE",
)
_COPIED = ("configs/inference.json", "configs/evaluate.json", "configs/logging.conf")
_FILES = (DESCRIPTION, WEIGHTS, HISTORY, REPORT, SAMPLES, _TRAINING_CONFIG, _METADATA, _CARD, _LICENCE, *_COPIED)


class RunFolder(OutputFolder):
    """Refuses a folder in use at once, but writes nothing until asked, so a refused command leaves no trace.

    Of several ranks, only the first touches it.
    """

    def __init__(self, path: Path, resumable: bool = True) -> None:
        super().__init__(path)
        self.checkpoint, self._resumable, self.writes = self.path / CHECKPOINT, resumable, rank() == 0
        if self.checkpoint.exists():
            with self.lock():
                return
        if self.writes:
            self._check()

    def _check(self) -> None:
        unfinished = self.checkpoint.exists()
        if unfinished and not self._resumable:
            raise InputError(f"{self.path}: holds an unfinished run. Choose another output folder, or delete it.")
        if self.has_weights and not unfinished:
            raise InputError(f"{self.path}: already holds a trained model. Choose another output folder, or delete it.")
        self.claim(_FILES)

    @property
    def has_weights(self) -> bool:
        return (self.path / WEIGHTS).exists()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system frees it when its process dies, so a killed run never blocks its folder."""
        if not self.writes:
            yield
            return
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

    def mark_unfinished(self) -> None:
        """From now on, weights in the folder are not a finished run's."""
        if self.writes:
            self.checkpoint.touch()
            for leftover in self.path.rglob(PARTIAL):
                leftover.unlink()

    def read_checkpoint(self) -> dict[str, Any] | None:
        if not (self.writes and self.checkpoint.exists() and self.checkpoint.stat().st_size):
            return None
        try:
            return torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises whatever its unpickler trips over
            raise self.damaged() from error

    def damaged(self) -> InputError:
        return InputError(f"{self.checkpoint}: is damaged, so the run cannot continue. Choose another output folder.")

    def write_checkpoint(self, content: dict[str, Any]) -> None:
        if not self.writes:
            return
        try:
            with replacing(self.checkpoint) as file:
                torch.save(content, file)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as the latter
            raise OSError(
                f"{self.path}: the checkpoint could not be written. Free some disk space, and repeat the "
                "command to continue from the last one."
            ) from error

    def drop_checkpoint(self) -> None:
        if self.writes:
            self.checkpoint.unlink()

    def write(self, name: str, content: bytes) -> Path:
        return super().write(name, content) if self.writes else self.path / name

    def save(self, model: Model | Classifier, weights: Mapping[str, torch.Tensor], config: Any = None) -> None:
        for name in _COPIED:
            self.write(name, (BUNDLES[model.bundle].parent / name).read_bytes())
        if config is not None:
            self.write_json(_TRAINING_CONFIG, config)
        self.write_json(_METADATA, model.metadata())
        self.write_text(_CARD, model.model_card())
        self.write_text(_LICENCE, LICENCE)
        self.write_json(DESCRIPTION, model.to_json())
        content = io.BytesIO()
        torch.save({name: value.cpu() for name, value in weights.items()}, content)
        self.write(WEIGHTS, content.getvalue())
