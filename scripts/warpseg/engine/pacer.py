"""Fitting the schedule to `max_minutes`."""

import bisect
import copy
import statistics
import time
from typing import Any

from ignite.engine import Events

from warpseg import console
from warpseg.augment.teacher import EMATeacher
from warpseg.engine.trainer import Trainer, stateful
from warpseg.engine.validation import Validation
from warpseg.errors import InputError
from warpseg.networks.ranks import from_first

EXIT_SECONDS = 6.0  # to save, to report and to leave Python
_MARGIN = 0.05  # of the time left, against the pace's own noise
_WASTE = 0.15  # of the budget: with more than this to spare, the schedule grows


def _now() -> float:
    """One clock for all ranks, so that they decide alike."""
    return from_first(time.time())


class Pacer:
    """Times a few steps that are then undone, and fixes the number of steps before the first real one.

    So the run is the one that `max_steps` would give. Only if the machine's pace changes is the number fitted again.
    Times are those of a step after the warm-up. A step within it, or a validation, lacks the `teacher`'s work.
    """

    def __init__(
        self, max_minutes: float | None, started: float, validation: Validation, teacher: object = None
    ) -> None:
        self.max_minutes, self.validation, self.schedule = max_minutes, validation, validation.schedule
        self._seconds = 60 * (max_minutes or 0)
        self._deadline = from_first(started) + self._seconds - EXIT_SECONDS
        self._times: list[float] = []
        self._teacher, self._warm = teacher, 1.0  # a warm-up step's time, as a share of a later one's
        self._last = 0.0
        self._refitted = False

    def state_dict(self) -> dict[str, Any]:
        return {"seconds_left": self._deadline - time.time(), "times": self._times, "warm": self._warm}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._times, self._warm, self._last = state["times"], state["warm"], _now()
        self._deadline = self._last + state["seconds_left"]

    def attach(self, engine: Trainer) -> None:
        if self.max_minutes:
            engine.add_event_handler(Events.STARTED, self._rehearse)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._watch)

    def _fitting(self, pace: float, margin: float) -> int:
        """The longest schedule that ends in time."""
        done, room = self.schedule.done, (self._deadline - _now()) * (1 - margin) / pace

        def work(steps: int) -> float:
            warm = max(0.0, min(steps, self.schedule.warmup(steps)) - done)
            return steps - done - warm + self._warm * (warm + self.validation.cost(done, steps))

        return done + bisect.bisect(range(done + 1, self.schedule.limit + 1), room, key=work)

    def _timed(self, engine: Trainer, done: int, number: int) -> float:
        self.schedule.done, start = done, _now()
        engine.step(engine.batches(number))
        self.schedule.done = 0
        return _now() - start

    def _rehearse(self, engine: Trainer) -> None:
        if self.schedule.done:  # resumed
            return
        parts = stateful(engine.network, engine.optimizer, *engine.objectives)
        states = [copy.deepcopy(part.state_dict()) for part in parts]
        for group in engine.optimizer.param_groups:
            group["lr"] = 0.0
        times, warm = list[float](), list[float]()
        while (len(times) < 2 or sum(times + warm) < min(10, self._seconds / 75)) and _now() < self._deadline:
            if times and isinstance(self._teacher, EMATeacher) and self._teacher.average:
                warm.append(self._timed(engine, 0, len(times)))
            times.append(self._timed(engine, self.schedule.limit, len(times)))
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        self._times = times[1:]  # the first also allocates
        self._warm = min(1.0, statistics.median(warm) / statistics.median(self._times)) if warm else 1.0
        if not self._times or not (steps := self._fitting(statistics.median(self._times), _MARGIN)):
            raise InputError("max_minutes: leaves no time to train once the data is read. Give more.")
        self.schedule.fit(steps)
        self._last = _now()

    def _watch(self, engine: Trainer) -> None:
        now, steps = _now(), self.schedule.steps
        seconds = (now - self._last) / (self._warm if self.schedule.done - 1 < self.schedule.warmup(steps) else 1)
        self._times = [*self._times, seconds][-max(20, (steps - self.schedule.done) // 4) :]
        self._last = now
        pace = statistics.median(self._times)
        fitting = self._fitting(pace, 0.0)
        has_spare = (fitting - steps) * pace > max(10, _WASTE * self._seconds) and self.schedule.done < steps / 2
        if not self.schedule.finished and (fitting < steps or has_spare):
            self.schedule.fit(self._fitting(pace, _MARGIN / 2))
            if not self._refitted:
                console.progress.print(
                    "The machine's pace changed, so the schedule was fitted again. "
                    "--max_steps will repeat this run closely, but not bit for bit."
                )
            self._refitted = True
