"""Augmentation consistency: several views of each image, all to be classified rightly and alike."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from warpseg.augment.chain import Augmenter, augmented
from warpseg.datasets.batches import Batch
from warpseg.errors import require


def disagreement(logits: Tensor) -> Tensor:
    """The mean over images and pairs of views of ½[KL(p‖q) + KL(q‖p)], for logits (views, B, classes).

    A pair's is ½(p − q)·(log p − log q), so the mean over pairs is the covariance of p and log p across the views.
    """
    log_p = logits.float().log_softmax(2)
    p = log_p.exp()
    return ((p - p.mean(0)) * (log_p - log_p.mean(0))).sum((0, 2)).mean() / max(1, len(logits) - 1)


class Consistency:
    """Each of the `views` is a list of augmenters, applied in turn. All go through the network in one pass."""

    def __init__(self, views: Sequence[Sequence[Augmenter]], weight: float = 0.15) -> None:
        require(bool(views) and all(isinstance(view, list) for view in views), "views must be lists of augmenters")
        self.views, self.weight = views, weight

    def __call__(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        seen = [augmented(batch, view) for view in self.views]
        logits = network(torch.cat([one["image"] for one in seen]))
        batch["notes"]["disagreement"] = penalty = disagreement(logits.unflatten(0, (len(seen), -1)))
        supervised = F.cross_entropy(logits, batch["label"].repeat(len(seen)))
        return {"supervised": supervised, "consistency": self.weight * penalty}
