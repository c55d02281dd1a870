"""Writing a run folder, which is itself a bundle."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from warpseg.errors import InputError
from warpseg.outputs import OutputFolder
from warpseg.resources import SEGMENTATION
from warpseg.runs.model import DESCRIPTION, WEIGHTS, Model

HISTORY = "history.csv"
TRAINING_CONFIG = "configs/train.json"
_COPIED = ("metadata.json", "inference.json", "evaluate.json", "logging.conf")


class RunFolder(OutputFolder):
    """Refuses a folder in use at once, but writes nothing until asked, so a refused command leaves no trace."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if (self.path / WEIGHTS).exists():
            raise InputError(f"{path}: already holds a trained model. Choose another output folder, or delete it.")
        self.claim([DESCRIPTION, HISTORY, TRAINING_CONFIG, *(f"configs/{name}" for name in _COPIED)])
        self._seen = self._stamps()

    def _stamps(self) -> list[int]:
        return [file.stat().st_mtime_ns for name in (DESCRIPTION, HISTORY) if (file := self.path / name).exists()]

    def write(self, name: str, content: bytes) -> Path:
        if self._stamps() != self._seen:
            raise InputError(f"{self.path}: another training is writing there. Choose another output folder.")
        written = super().write(name, content)
        self._seen = self._stamps()
        return written

    def save(self, model: Model, weights: Mapping[str, torch.Tensor] | None, config: Any = None) -> None:
        """Without `weights`, those saved before stay."""
        for name in _COPIED:
            self.write(f"configs/{name}", (SEGMENTATION / name).read_bytes())
        if config is not None:
            self.write_json(TRAINING_CONFIG, config)
        self.write_json(DESCRIPTION, model.to_json())
        if weights is not None:
            content = io.BytesIO()
            torch.save({name: value.cpu() for name, value in weights.items()}, content)
            self.write(WEIGHTS, content.getvalue())
