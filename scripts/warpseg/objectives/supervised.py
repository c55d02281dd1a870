"""The objective of labelled images."""

import inspect
from collections.abc import Callable

from torch import Tensor, nn

from warpseg.datasets.batches import Batch
from warpseg.errors import InputError
from warpseg.networks.ranks import joined


class Supervised:
    """Calls `loss(logits, label)`, and passes it those other entries of the batch that it names as parameters.

    `teacher_logits` is None while the teacher warms up. Dice pools its sums over the batch, so with several ranks
    the loss gets their joined batch.
    """

    def __init__(self, loss: Callable[..., Tensor], classes: int) -> None:
        self.loss, self.classes = loss, classes
        self._wanted = list(inspect.signature(getattr(loss, "forward", loss)).parameters)[2:]

    def __call__(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        return self.terms(network(batch["image"]), batch)

    def terms(self, logits: Tensor, batch: Batch) -> dict[str, Tensor]:
        if logits.shape[1] != self.classes:
            raise InputError(
                f"network_def: gives {logits.shape[1]} channels, but the data has {self.classes} classes, any "
                "background included. Give it that many, as the bundle's train.json does."
            )
        extras = {key: batch.get(key) for key in self._wanted if key in batch or key == "teacher_logits"}
        extras = {key: joined(value) if isinstance(value, Tensor) else value for key, value in extras.items()}
        return {"supervised": self.loss(joined(logits), joined(batch["label"]), **extras)}
