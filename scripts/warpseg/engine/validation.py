"""When to validate, and which weights to keep."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ignite.engine import Events
from monai.networks import eval_mode
from torch import Tensor, nn

from warpseg.engine.schedule import Schedule
from warpseg.engine.trainer import Trainer

_FORWARD = 1 / 3  # of a training step on as many pixels
_SHARE = 0.05  # of the training's work
_LEAST_WORK = 1_500_000
_ENOUGH = 100  # images, for a part of the set to choose weights: on ten slices, half-trained ones can win by chance


class Validator(Protocol):
    name: str
    size: int  # images in the validation set
    work: int  # pixels in this rank's part of the validation set

    def __call__(self, network: nn.Module, share: float) -> dict[str, float]:
        """The score, under `name`, and any others to record."""


def _held(rounds: int, done: int, steps: int) -> int:
    """How many rounds are due by now. They thin out: early ones show soon whether the run works, whereas among
    many late ones a few patients would pick by chance, and mostly weights that had not settled."""
    return math.isqrt(rounds**2 * done // steps)


class Validation:
    """Saves the weights that score best on the validation set, or the last ones: if the rounds see too little, or
    under `keep_last`.

    It costs about a twentieth of the run: 3 to 20 rounds, on part of the set if the whole is too much.
    That follows from the steps and never from the clock, so a run can be repeated.
    """

    def __init__(
        self,
        validator: Validator,
        schedule: Schedule,
        step_work: float,
        save: Callable[[Mapping[str, Tensor], dict[str, Any]], None],
        keep_last: bool = False,
    ) -> None:
        self.validator, self.schedule, self.step_work, self.save = validator, schedule, step_work, save
        self.keep_last = keep_last
        self._record: dict[str, Any] = {}
        self._best: Mapping[str, Tensor] = {}
        self._ended = False

    def state_dict(self) -> dict[str, Any]:
        return {"record": self._record, "best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._record, self._best = state["record"], state["best"]

    def _rounds(self, steps: int) -> tuple[int, float]:
        """How many there are, and the share of the set in each."""
        work = max(_LEAST_WORK, _SHARE * steps * self.step_work / _FORWARD)
        if not self.validator.work:  # the rounds then only save
            return min(int(work / _LEAST_WORK), 20, steps), 0.0
        affordable = work / self.validator.work
        rounds = min(max(3, int(affordable)), 20)
        return min(rounds, steps), min(1.0, affordable / rounds)

    def cost(self, done: int, steps: int) -> float:
        """The time, in training steps, of the rounds that a run of `steps` has left."""
        rounds, share = self._rounds(steps)
        return (rounds - _held(rounds, done, steps)) * share * self.validator.work * _FORWARD / self.step_work

    def attach(self, engine: Trainer) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED | Events.TERMINATE, self._after_step)

    def _after_step(self, engine: Trainer) -> None:
        done, steps, name = self.schedule.done, self.schedule.steps, self.validator.name
        rounds, share = self._rounds(steps)
        if self._ended or not done or _held(rounds, done, steps) == _held(rounds, done - 1, steps):
            return
        self._ended, scores = self.schedule.finished, {}
        if share:
            with eval_mode(engine.network):
                scores = self.validator(engine.network, share)
            engine.state.output |= scores
        chooses = not self.keep_last and (share == 1 or share * self.validator.size >= _ENOUGH)
        is_best = not chooses or scores[name] >= self._record.get(name, -math.inf)
        if is_best:
            self._record = {"kept_step": done} | scores
            # Kept to the end: after a kill, the folder may hold the weights of a round that is not repeated exactly.
            self._best = copy.deepcopy(engine.network.state_dict()) if share else {}
        if is_best or self.schedule.finished:
            record = self._record | {"steps": done, "finished": self.schedule.finished}
            self.save(self._best or engine.network.state_dict(), record)
