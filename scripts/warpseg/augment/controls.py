"""Warps that exist for the studies `ablation` and `dose` alone. Two of them are wrong on purpose."""

import math

from torch import Tensor

from warpseg.augment.elastic import ConfidenceElastic, mean_length
from warpseg.datasets.batches import Batch


class MatchedElastic(ConfidenceElastic):
    """A uniform warp that moves each slice as far, on average, as the mode's weight would have."""

    def guide(self, field: Tensor, batch: Batch) -> Tensor:
        return field * mean_length(super().guide(field, batch)) / mean_length(field)


class UnalignedElastic(ConfidenceElastic):
    """Leaves the teacher's output where it was, as the published code did."""

    def apply(self, batch: Batch, field: Tensor) -> Batch:
        return super().apply(batch, field) | {key: batch[key] for key in batch.keys() & {"teacher_logits"}}


class FoldingElastic(ConfidenceElastic):
    """Has no limit on its slope, so a strong field folds."""

    max_slope = math.inf
