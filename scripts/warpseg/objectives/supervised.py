"""The objective of labelled images."""

import inspect
from collections.abc import Callable

from torch import Tensor, nn

from warpseg.datasets.batches import Batch


class Supervised:
    """Calls `loss(logits, label)`, and passes it those other entries of the batch that it names as parameters."""

    def __init__(self, loss: Callable[..., Tensor]) -> None:
        self.loss = loss
        self._wanted = list(inspect.signature(getattr(loss, "forward", loss)).parameters)[2:]

    def __call__(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        extras = {key: batch[key] for key in self._wanted if key in batch}
        return {"supervised": self.loss(network(batch["image"]), batch["label"], **extras)}
