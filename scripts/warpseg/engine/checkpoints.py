"""Continuing a run that was stopped."""

import json
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from ignite.engine import Events

from warpseg import console
from warpseg.engine.trainer import Trainer
from warpseg.engine.workflow import merged_config
from warpseg.errors import InputError, refuse
from warpseg.outputs import PARTIAL, replacing
from warpseg.runs.folder import RunFolder

_SECONDS = 45  # with a step and a save, still under a minute
_MAY_CHANGE = ("bundle_root", "dataset_dir", "output_dir", "device", "started")


def _differences(then: Any, now: Any, id: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then | now:
            yield from _differences(then.get(key), now.get(key), f"{id}#{key}" if id else key)
    elif then != now:
        yield id, then, now


def _stop(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


class Checkpoints:
    """Saves the trainer's snapshot as the run goes, and starts from the last one. List it before other handlers.

    `data` holds a checksum for each case of each set. A checkpoint of other data or other settings is refused.
    """

    def __init__(self, folder: RunFolder, data: dict[str, dict[str, int]]) -> None:
        self.folder, self.data = folder, data
        config = {id: value for id, value in merged_config().items() if not id.startswith("_")}
        self.settings = json.loads(json.dumps(config | dict.fromkeys(_MAY_CHANGE), default=str))
        self._held = ExitStack()
        self._running = False
        self._signal: int | None = None
        self._saved_step, self._saved_time, self._last = 0, 0.0, 0.0

    def attach(self, engine: Trainer) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._fail)

    def _start(self, engine: Trainer) -> None:
        self._held.enter_context(self.folder.lock())
        for leftover in self.folder.path.rglob(PARTIAL):
            leftover.unlink()
        self.folder.checkpoint.touch()  # from now on, weights in the folder are not a finished run's
        if self.folder.checkpoint.stat().st_size:
            self._resume(engine)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._held.callback(signal.signal, number, signal.signal(number, self._note))
        self._saved_step, self._saved_time, self._last = engine.schedule.done, time.time(), time.time()
        self._running = True
        # Added only now, so that they come after every other handler's.
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _resume(self, engine: Trainer) -> None:
        try:
            saved = torch.load(self.folder.checkpoint, map_location="cpu", weights_only=True)
            refuse(list(self._changes(saved["settings"], saved["data"])))
            engine.restore(saved["snapshot"])
        except InputError:
            raise
        except Exception as error:  # torch raises whatever its unpickler trips over
            raise InputError(
                f"{self.folder.checkpoint}: is damaged, so the run cannot continue. Choose another output folder."
            ) from error
        console.progress.print(f"Continuing from step {engine.schedule.done}.")

    def _changes(self, settings: dict[str, Any], data: dict[str, dict[str, int]]) -> Iterator[str]:
        run, remedy = f"the unfinished run in {self.folder.path}", "or choose another output folder."
        changed = list(_differences(settings, self.settings))
        for id, then, now in changed:
            yield f"{id}: is {json.dumps(now)}, but {json.dumps(then)} in {run}. Give the same, {remedy}"
        # Other settings or other cases change how every case is prepared, so those alone are named.
        cases = [] if changed else list(_differences(data, self.data))
        for id, then, now in [case for case in cases if None in case] or cases:
            side, _, case = id.partition("#")
            change = "is not among" if then is None else "is missing from" if now is None else "has changed among"
            yield f"{case}: {change} the {side} of {run}. Give the same data, {remedy}"

    def _note(self, number: int, _: object) -> None:
        if self._signal:  # the second time, at once
            raise _stop(number)
        self._signal = number

    def _after_step(self, engine: Trainer) -> None:
        schedule, now = engine.schedule, time.time()
        next_end, self._last = now + (now - self._last), now
        is_due = next_end - self._saved_time > _SECONDS or schedule.done - self._saved_step >= schedule.steps // 10
        if schedule.finished or not (is_due or self._signal):
            return
        try:
            with replacing(self.folder.checkpoint) as file:
                torch.save({"settings": self.settings, "data": self.data, "snapshot": engine.snapshot()}, file)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as the latter
            raise OSError(
                f"{self.folder.path}: the checkpoint could not be written. Free some disk space, and repeat the "
                "command to continue from the last one."
            ) from error
        self._saved_step, self._saved_time = schedule.done, now
        if self._signal:
            console.progress.print(f"Stopped and saved at step {schedule.done}. The same command continues the run.")
            raise _stop(self._signal)

    def _finish(self) -> None:
        self.folder.checkpoint.unlink()
        self._held.close()
        if self._signal:
            raise _stop(self._signal)

    def _fail(self, error: BaseException) -> None:
        if self._running and isinstance(error, InputError) and not self.folder.has_weights:
            self.folder.checkpoint.unlink()  # the settings were at fault, and there is nothing to lose
        self._running = False
        self._held.close()
