"""How long a run is, and how far it has come."""

import math

import torch
from ignite.engine import Engine, Events

from warpseg import console
from warpseg.errors import InputError

_DEFAULT_EPOCHS = 30
_DEFAULT_STEPS = {"cpu": (1500, 5000), "cuda": (4000, 25000)}  # at least, at most


class Schedule:
    """The shortest of the budgets given. Under `max_minutes`, `Pacer` fits `steps` to the clock."""

    def __init__(
        self,
        steps_per_epoch: float,
        device: torch.device,
        max_epochs: float | None = None,
        max_steps: int | None = None,
        max_minutes: float | None = None,
        conf_warmup: float | None = None,
    ) -> None:
        self.steps_per_epoch, self.conf_warmup = steps_per_epoch, conf_warmup
        self.done = 0
        self.limit = min(max_steps or 10**9, math.ceil(max_epochs * steps_per_epoch) if max_epochs else 10**9)
        if not (max_epochs or max_steps or max_minutes):
            least, most = _DEFAULT_STEPS.get(device.type, _DEFAULT_STEPS["cpu"])
            self.limit = min(most, max(least, round(_DEFAULT_EPOCHS * steps_per_epoch)))
            console.progress.print(
                f"Budget: {self.limit} steps, chosen for this data on {device.type}. "
                "Set your own with --max_minutes, --max_steps or --max_epochs."
            )
        self.fit(self.limit)

    def fit(self, steps: int) -> None:
        self.steps = max(self.done, min(steps, self.limit))
        if self.conf_warmup and self.conf_warmup * self.steps_per_epoch > self.steps - 1:
            raise InputError(
                f"conf_warmup: {self.conf_warmup:g} epochs outlast the run, which has "
                f"{self.steps / self.steps_per_epoch:.3g}. Lower it, leave it out, or train for longer."
            )

    def warmup(self, steps: int) -> float:
        """How many of so many steps it takes."""
        return steps / 5 if self.conf_warmup is None else self.conf_warmup * self.steps_per_epoch

    @property
    def warming_up(self) -> bool:
        """Whether the teacher still knows too little to guide anything."""
        return self.done < self.warmup(self.steps)

    @property
    def finished(self) -> bool:
        return self.done >= self.steps

    def state_dict(self) -> dict[str, int]:
        return {"done": self.done, "steps": self.steps, "limit": self.limit}  # the last may go by the device

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.done, self.steps, self.limit = state["done"], state["steps"], state["limit"]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._advance)
        engine.add_event_handler(Events.TERMINATE, self._end_here)

    def _end_here(self) -> None:
        self.steps = self.done

    def _advance(self, engine: Engine) -> None:
        self.done = engine.state.iteration


class PolynomialRate:
    """Scales each group's learning rate: a linear rise over the `warmup` share, then a polynomial fall to 0."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, schedule: Schedule, warmup: float = 0.05, power: float = 0.9
    ) -> None:
        self.optimizer, self.schedule, self.warmup, self.power = optimizer, schedule, warmup, power
        self._rates = [group["lr"] * group.get("factor", 1) for group in optimizer.param_groups]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self._set)

    def _set(self) -> None:
        done, steps = self.schedule.done, self.schedule.steps
        factor = min(1, (done + 1) / max(1, self.warmup * steps)) * (1 - done / steps) ** self.power
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor
