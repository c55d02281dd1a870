"""Dice and cross-entropy, with a penalty where the teacher is sure and wrong."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from warpseg.datasets.store import IGNORE
from warpseg.errors import require


class DiceCEConfidenceLoss(nn.Module):
    """Dice pools its sums over the batch. Pixels of class −1 are left out of every term.

    The penalty is the student's cross-entropy times the teacher's confidence, on the pixels where the teacher
    is wrong with a confidence above `conf_tau`, averaged over all pixels.

    Dice is taken over the organs in the batch. `published_dice` takes it over all classes, the background
    too, with squared denominators.
    """

    def __init__(
        self, conf_lambda: float = 0.0, conf_tau: float = 0.7, dice_weight: float = 0.6, published_dice: bool = False
    ) -> None:
        super().__init__()
        require(conf_lambda >= 0 and 0 <= conf_tau <= 1, "conf_lambda must be at least 0, and conf_tau from 0 to 1")
        require(0 <= dice_weight <= 1, "dice_weight must be from 0 to 1")
        self.conf_lambda, self.conf_tau, self.needs_teacher = conf_lambda, conf_tau, conf_lambda > 0
        self.dice_weight, self.published_dice = dice_weight, published_dice

    def _dice(self, probability: Tensor, label: Tensor, labelled: Tensor) -> Tensor:
        classes = torch.arange(probability.shape[1], device=label.device)
        truth, probability = label == classes[:, None, None], probability * labelled
        size = truth.sum((0, 2, 3))
        predicted = (probability.square() if self.published_dice else probability).sum((0, 2, 3))
        loss = 1 - (2 * (probability * truth).sum((0, 2, 3)) + 1e-5) / (predicted + size + 1e-5)
        if self.published_dice:
            return loss.mean()
        counted = (size > 0) & (classes > 0)
        return (loss * counted).sum() / counted.sum().clamp(min=1)

    def forward(
        self,
        logits: Tensor,
        label: Tensor,
        teacher_logits: Tensor | None = None,
        notes: dict[str, Tensor] | None = None,
    ) -> Tensor:
        """`label` is (B, 1, H, W), and `teacher_logits` lie on its grid. `notes` is given the `penalty_share`."""
        label, log_probability = label.long(), logits.float().log_softmax(1)
        labelled = label != IGNORE
        pixels = labelled.sum().clamp(min=1)
        entropy = F.nll_loss(log_probability, label[:, 0], ignore_index=IGNORE, reduction="none")[:, None]
        dice = self._dice(log_probability.exp(), label, labelled)
        loss = (1 - self.dice_weight) * entropy.sum() / pixels + self.dice_weight * dice
        if teacher_logits is None or not self.conf_lambda:
            return loss
        confidence, guess = teacher_logits.softmax(1).max(1, keepdim=True)
        fires = labelled & (guess != label) & (confidence > self.conf_tau)
        if notes is not None:
            notes["penalty_share"] = fires.sum() / pixels
        return loss + self.conf_lambda * (entropy * confidence * fires).sum() / pixels
