"""Augmentation consistency: several views of each image, all to be labelled rightly and alike."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from warpseg.augment.chain import Augmenter, augmented, moves_labels
from warpseg.datasets.batches import Batch
from warpseg.errors import InputError, require
from warpseg.objectives.supervised import Supervised


def disagreement(logits: Tensor) -> Tensor:
    """The mean over images and pairs of views of ½[KL(p‖q) + KL(q‖p)], for logits (views, B, classes).

    A pair's is ½(p − q)·(log p − log q), so the mean over pairs is the covariance of p and log p across the views.
    """
    log_p = logits.float().log_softmax(2)
    p = log_p.exp()
    return ((p - p.mean(0)) * (log_p - log_p.mean(0))).sum() / max(1, (len(logits) - 1) * logits.shape[1])


def _moved_back(logits: Tensor, origin: Tensor, pixels: int) -> tuple[Tensor, Tensor]:
    """For each original pixel, the mean of the logits (B, classes, H, W) that came from it, and whether any did.

    So no transform needs an inverse. `origin` numbers the pixels from 1, and is 0 outside them.
    """
    values = torch.cat([logits.float(), torch.ones_like(origin, dtype=torch.float32)], 1).flatten(2)
    sums = values.new_zeros(*values.shape[:2], 1 + pixels).scatter_add(2, origin.flatten(2).expand_as(values), values)
    return sums[:, :-1, 1:] / sums[:, -1:, 1:].clamp(min=1), sums[:, -1, 1:] > 0


class Consistency(Supervised):
    """Each of the `views` is a list of augmenters, applied in turn. All go through the network in one pass.

    Label maps are compared on the batch's own grid, at the pixels that every view shows.
    """

    def __init__(
        self, loss: Callable[..., Tensor], classes: int, views: Sequence[Sequence[Augmenter]], weight: float = 0.15
    ) -> None:
        super().__init__(loss, classes)
        are_lists = (isinstance(view, list) and all(one is None or callable(one) for one in view) for view in views)
        require(bool(views) and all(are_lists), "views must be lists of augmenters")
        self.views, self.weight = views, weight

    def _traced(self, batch: Batch) -> Batch:
        """With what shows, after a view, where each class and each pixel came from."""
        label = batch["label"]
        traces = {"class_order": torch.arange(self.classes, device=label.device).expand(len(label), -1)}
        if label.ndim > 1:
            traces["origin"] = torch.arange(1, label[0].numel() + 1).to(label).view_as(label[0]).expand_as(label)
        return batch | traces

    def _aligned(self, logits: Tensor, views: Batch, batch: Batch) -> Tensor:
        """(views, images or pixels, classes)"""
        logits = logits.take_along_dim(views["class_order"].view(*logits.shape[:2], *[1] * (logits.ndim - 2)), 1)
        if "origin" not in views:
            return logits.unflatten(0, (len(self.views), -1))
        if not any(map(moves_labels, self.views)):
            return logits.movedim(1, 3).reshape(len(self.views), -1, self.classes)
        back, shown = _moved_back(logits, views["origin"], batch["label"][0].numel())
        return back.mT.reshape(len(self.views), -1, self.classes)[:, shown.reshape(len(self.views), -1).all(0)]

    def __call__(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        traced = self._traced(batch)
        seen = [augmented(traced, view) for view in self.views]
        for one in seen:
            if "origin" in one and one["origin"] is traced["origin"] and not one["label"].equal(batch["label"]):
                raise InputError('views: an augmenter moved "label", but not "origin". Move the two alike.')
        views = batch | {k: torch.cat([one[k] for one in seen]) for k in traced if isinstance(traced[k], Tensor)}
        logits = network(views["image"])
        terms = self.terms(logits, views)
        batch["notes"]["disagreement"] = penalty = disagreement(self._aligned(logits, views, batch))
        return terms | {"consistency": self.weight * penalty}
