"""Continuing a run that was stopped."""

import signal
import threading
import time
from contextlib import ExitStack
from typing import Any

from ignite.engine import Events

from warpseg import console
from warpseg.engine.identity import Checksums, identity, require_same
from warpseg.engine.trainer import Trainer
from warpseg.errors import InputError
from warpseg.networks.ranks import from_all, from_first
from warpseg.runs.folder import RunFolder

_SECONDS = 45  # with a step and a save, still under a minute


def resume(folder: RunFolder, ours: dict[str, Any]) -> dict[str, Any] | None:
    """The folder's checkpoint, if it has one. One of other data or other settings is refused."""
    require_same(from_first(ours), ours, "the first process")
    if saved := from_first(folder.read_checkpoint()):
        if not isinstance(saved, dict) or not ours.keys() <= saved.keys():
            raise folder.damaged()
        require_same(saved, ours, f"the unfinished run in {folder.path}", ", or choose another output folder")
    return saved


def _stop(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


class Checkpoints:
    """Saves the trainer's snapshot as the run goes, and starts from the last one. List it before other handlers."""

    def __init__(self, folder: RunFolder, data: Checksums) -> None:
        self.folder, self.identity = folder, identity(data)
        self._held = ExitStack()
        self._running = False
        self._signal = 0
        self._saved_step, self._saved_time, self._last = 0, 0.0, 0.0

    def attach(self, engine: Trainer) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._fail)

    def _start(self, engine: Trainer) -> None:
        self._held.enter_context(self.folder.lock())
        if saved := resume(self.folder, self.identity):
            try:
                engine.restore(saved["snapshot"])
            except (LookupError, TypeError, ValueError, RuntimeError) as error:
                raise self.folder.damaged() from error
            console.progress.print(f"Continuing from step {engine.schedule.done}.")
        self.folder.mark_unfinished()
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._held.callback(signal.signal, number, signal.signal(number, self._note))
        self._saved_step, self._saved_time, self._last = engine.schedule.done, time.time(), time.time()
        self._running = True
        # Added only now, so that they come after every other handler's.
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _note(self, number: int, _: object) -> None:
        if self._signal:  # the second time, at once
            raise _stop(number)
        self._signal = number

    def _after_step(self, engine: Trainer) -> None:
        schedule, now, stopping = engine.schedule, time.time(), max(from_all(self._signal))
        next_end, self._last = now + (now - self._last), now
        is_due = next_end - self._saved_time > _SECONDS or schedule.done - self._saved_step >= schedule.steps // 10
        if schedule.finished or not (is_due or stopping):
            return
        self.folder.write_checkpoint(self.identity | {"snapshot": engine.snapshot()})
        self._saved_step, self._saved_time = schedule.done, now
        if stopping:
            from_all(None)  # torchrun signals the rest as soon as one rank leaves
            console.progress.print(f"Stopped and saved at step {schedule.done}. The same command continues the run.")
            raise _stop(stopping)

    def _finish(self) -> None:
        self.folder.drop_checkpoint()
        self._held.close()
        if self._signal:
            raise _stop(self._signal)

    def _fail(self, error: BaseException) -> None:
        if self._running and isinstance(error, InputError) and not self.folder.has_weights:
            self.folder.drop_checkpoint()  # the settings were at fault, and there is nothing to lose
        self._running = False
        self._held.close()
