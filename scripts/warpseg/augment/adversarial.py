"""Training on the worst case instead of a random one."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from monai.networks import eval_mode
from torch import Tensor, nn

from warpseg.augment.chain import Augmenter, augmented, moves_labels
from warpseg.augment.draws import Share
from warpseg.augment.intensity import value_range
from warpseg.datasets.batches import Batch
from warpseg.datasets.store import IGNORE
from warpseg.errors import require
from warpseg.networks.hardware import autocast


def _losses(network: nn.Module, image: Tensor, label: Tensor, precision: str) -> Tensor:
    """Each sample's cross-entropy; for a label map, the mean over its pixels."""
    with autocast(image.device, precision):
        logits = network(image).float()
    entropy = F.cross_entropy(logits, label[:, 0] if label.ndim > 1 else label, ignore_index=IGNORE, reduction="none")
    return entropy.reshape(len(image), -1).mean(1)


class Adversarial(Share):
    """Projected gradient ascent from a random start (Madry et al., 2018).

    No pixel changes by more than `epsilon` of the range, nor leaves it. A picture's range is from black to white,
    and a slice's from its lowest value to its highest.
    """

    moves_labels = False

    def __init__(
        self, network: nn.Module, epsilon: float, steps: int = 3, share: float = 1.0, precision: str = "auto"
    ) -> None:
        super().__init__(share)
        require(0 <= epsilon <= 1, "epsilon must be from 0 to 1")
        require(type(steps) is int and steps >= 1, "steps must be a whole number from 1")
        self.network, self.epsilon, self.steps, self.precision = network, epsilon, steps, precision

    def attack(self, image: Tensor, label: Tensor) -> Tensor:
        low, span = value_range(image) if label.ndim > 1 else (image.new_tensor(-1), image.new_tensor(2))
        radius = self.epsilon * span
        # A pixel that noise has already put outside the range may stay there.
        least = (image - radius).maximum(low.minimum(image))
        most = (image + radius).minimum((low + span).maximum(image))
        stride = radius * min(1.25, 2.5 / self.steps)  # enough to cross the ball
        attacked = (image + radius * (2 * torch.rand_like(image) - 1)).clamp(least, most)
        with eval_mode(self.network), torch.enable_grad():
            for _ in range(self.steps):
                loss = _losses(self.network, attacked.requires_grad_(), label, self.precision).sum()
                (gradient,) = torch.autograd.grad(loss, attacked)
                attacked = (attacked.detach() + stride * gradient.sign()).clamp(least, most)
        return attacked

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"].clone()
        if (chosen := self.chosen(image).flatten()).any():
            image[chosen] = self.attack(image[chosen], batch["label"][chosen])
        return batch | {"image": image}


class WorstOf:
    """Applies the `augmenters` so many times, and keeps for each sample the draw with the highest loss.

    The batch's notes are those of the first draw.
    """

    def __init__(
        self, network: nn.Module, augmenters: Sequence[Augmenter], draws: int = 3, precision: str = "auto"
    ) -> None:
        require(type(draws) is int and draws >= 1, "draws must be a whole number from 1")
        require(any(augmenters), "there are no augmenters to draw from")
        self.network, self.augmenters, self.draws, self.precision = network, augmenters, draws, precision
        self.moves_labels = moves_labels(augmenters)

    def __call__(self, batch: Batch) -> Batch:
        draws = [augmented(batch, self.augmenters) for _ in range(self.draws)]
        tensors = [key for key, value in draws[0].items() if isinstance(value, Tensor)]
        every = {key: torch.cat([draw[key] for draw in draws]) for key in tensors}
        with eval_mode(self.network):
            losses = _losses(self.network, every["image"], every["label"], self.precision).view(self.draws, -1)
        worst = losses.argmax(0) * losses.shape[1] + torch.arange(losses.shape[1], device=losses.device)
        return draws[0] | {key: value[worst] for key, value in every.items()}
