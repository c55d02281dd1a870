"""The progress bar, or plain lines where there is no terminal."""

from collections import deque
from statistics import fmean

from ignite.engine import Events
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from warpseg import console
from warpseg.engine.trainer import STOPPED, Trainer

_LINES = 20


class ProgressBar:
    def __init__(self, measure: str = "val_dice", title: str = "Dice") -> None:
        self.measure, self.title = measure, title
        self._left = TimeRemainingColumn()
        self._bar = Progress(
            BarColumn(24),
            MofNCompleteColumn(),
            TextColumn("{task.description}"),
            self._left,
            "left",
            console=console.progress,
            disable=not console.progress.is_terminal,
            refresh_per_second=1,
            speed_estimate_period=120,
        )
        self._task = self._bar.add_task("")
        self._losses: deque[float] = deque(maxlen=25)
        self._score = "-"

    def attach(self, engine: Trainer) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._update)
        engine.add_event_handler(STOPPED, self._stop)

    def _start(self, engine: Trainer) -> None:
        steps = engine.schedule.steps
        console.progress.print(f"Training for {steps} steps ({steps / engine.schedule.steps_per_epoch:.3g} epochs).")
        self._bar.start()

    def _stop(self, *_: object) -> None:
        self._bar.stop()

    def _update(self, engine: Trainer) -> None:
        output, done, steps = engine.state.output, engine.schedule.done, engine.schedule.steps
        self._losses.append(output["loss"])
        if self.measure in output:
            self._score = f"{output[self.measure]:.3f}"
        text = f"loss {fmean(self._losses):.3f}  {self.title} {self._score} "
        self._bar.update(self._task, completed=done, total=steps, description=text)
        if self._bar.disable and done * _LINES // steps > (done - 1) * _LINES // steps:
            console.progress.print(f"step {done}/{steps}  {text} {self._left.render(self._bar.tasks[0])} left")
