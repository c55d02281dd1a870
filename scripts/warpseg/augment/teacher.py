"""The teacher: a moving average of the student."""

import inspect

import torch
from ignite.engine import Engine, Events
from timm.utils import ModelEmaV3
from torch import Tensor, nn

from warpseg.datasets.batches import Batch
from warpseg.networks.hardware import autocast, for_inference

_WORTH_A_COPY = 200_000  # pixels in a batch


def wants_teacher(*parts: object) -> bool:
    """Whether any part says `needs_teacher`, or else takes `teacher_logits`."""
    return any(
        getattr(part, "needs_teacher", "teacher_logits" in inspect.signature(getattr(part, "forward", part)).parameters)
        for part in parts
        if callable(part)
    )


class EMATeacher:
    """As a handler it follows the student. As an augmenter it adds `teacher_logits` and `confidence` to a batch.

    It is silent during the warm-up. Unless `needed`, it adds nothing, and copies no network until told to `follow`.
    """

    moves_labels = False

    def __init__(
        self, network: nn.Module, momentum: float = 0.99, needed: bool = True, precision: str = "auto"
    ) -> None:
        self.student, self.momentum, self.needed, self.precision = network, momentum, needed, precision
        self.average: ModelEmaV3 | None = None
        if needed:
            self.follow()

    def follow(self) -> None:
        self.average = self.average or ModelEmaV3(self.student, decay=self.momentum)

    def state_dict(self) -> dict[str, Tensor]:
        return {} if self.average is None else self.average.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        if self.average is not None:
            self.average.load_state_dict(state)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.update)

    def update(self) -> None:
        if self.average is not None:
            self.average.update(self.student)

    @torch.no_grad()
    def judge(self, image: Tensor) -> Batch:
        assert self.average is not None
        network = self.average.module
        if image[:, 0].numel() >= _WORTH_A_COPY:
            # A lane's freed memory is of no use to the student's pass, whose peak it would raise.
            network = for_inference(network, image.device, self.precision, lanes=False)
        with autocast(image.device, self.precision):
            logits = network(image).float()
        return {"teacher_logits": logits, "confidence": logits.softmax(1).amax(1, keepdim=True)}

    def __call__(self, batch: Batch) -> Batch:
        return batch | self.judge(batch["image"]) if self.needed and not batch.get("warming_up") else batch
