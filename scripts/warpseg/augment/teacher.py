"""The teacher: a moving average of the student."""

from collections.abc import Callable

import torch
from ignite.engine import Engine, Events
from timm.utils import ModelEmaV3
from torch import nn

from warpseg.datasets.batches import Batch
from warpseg.networks.hardware import autocast


class EMATeacher:
    """As a handler it follows the student. As an augmenter it adds `teacher_logits` and `confidence` to a batch.

    It is silent until `ready()`. Unless `needed`, it holds no copy of the network and does nothing at all.
    """

    def __init__(
        self,
        network: nn.Module,
        momentum: float = 0.99,
        needed: bool = True,
        ready: Callable[[], bool] = lambda: True,
        precision: str = "auto",
    ) -> None:
        self.student, self.ready, self.precision = network, ready, precision
        self.average = ModelEmaV3(network, decay=momentum) if needed else None

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.update)

    def update(self) -> None:
        if self.average is not None:
            self.average.update(self.student)

    @torch.no_grad()
    def __call__(self, batch: Batch) -> Batch:
        if self.average is None or not self.ready():
            return batch
        with autocast(batch["image"].device, self.precision):
            logits = self.average(batch["image"]).float()
        return batch | {"teacher_logits": logits, "confidence": logits.softmax(1).amax(1, keepdim=True)}
