"""history.csv, with a row per step."""

import json
import time
from typing import Any

from ignite.engine import Events

from warpseg.engine.trainer import STOPPED, Trainer
from warpseg.runs.folder import RunFolder
from warpseg.runs.model import HISTORY

_SAVE_SECONDS = 30


class History:
    """`defaults` are columns that are always there, with their value in a step that does not report them."""

    def __init__(self, folder: RunFolder, defaults: dict[str, Any]) -> None:
        self.folder, self.defaults = folder, defaults
        self._rows: list[dict[str, Any]] = []
        self._started = self._saved = time.time()

    def state_dict(self) -> dict[str, Any]:
        return {"rows": json.dumps(self._rows), "seconds": time.time() - self._started}  # torch unpickles rows slowly

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rows, self._started = json.loads(state["rows"]), time.time() - state["seconds"]

    def attach(self, engine: Trainer) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._record)
        engine.add_event_handler(STOPPED, self._save)

    def _record(self, engine: Trainer) -> None:
        schedule, now = engine.schedule, time.time()
        figures = {"epoch": schedule.done / schedule.steps_per_epoch, "seconds": now - self._started}
        figures |= engine.state.output
        rounded = {name: float(f"{value:.6g}") for name, value in figures.items()}
        self._rows.append(
            {"step": schedule.done} | rounded | {k: v for k, v in self.defaults.items() if k not in rounded}
        )
        if now - self._saved > _SAVE_SECONDS:
            self._save()

    def _save(self, *_: object) -> None:
        if self._rows:
            self.folder.write_csv(HISTORY, list({name: None for row in self._rows for name in row}), self._rows)
        self._saved = time.time()
