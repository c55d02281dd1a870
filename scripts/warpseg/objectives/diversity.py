"""A set of classifiers whose input gradients must not align, so that they come to use different parts of the image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from warpseg.datasets.batches import Batch
from warpseg.errors import InputError
from warpseg.networks.classifiers import MLPSet

_SHARPNESS = 400  # the claims are blurred so widely that they differ by a few percent
_ROUNDS = 20


def saliency(logits: Tensor, images: Tensor, label: Tensor) -> Tensor:
    """Where each member looks, (M, H, W), summing to 1. `logits` (M, B, classes) come from `images` (M, B, C, H, W).

    The gradient of the true class's lead is weighted by the pixel's spread, since a constant pixel tells nothing.
    """
    lead = (logits - logits.mean(2, keepdim=True))[:, torch.arange(len(label)), label]
    (gradient,) = torch.autograd.grad(lead.sum(), images, create_graph=True)
    looks = (gradient.abs().mean(1) * images[0].detach().std(0, correction=0)).sum(1) + 1e-20
    return looks / looks.sum((1, 2), keepdim=True)


@torch.no_grad()
def claims(looks: Tensor) -> Tensor:
    """Each member's share of each pixel: its saliency, blurred, sharpened and scaled until all own an equal area."""

    def blur(side: int) -> Tensor:
        at = torch.arange(side, device=looks.device) / side
        return (-(at - at[:, None]).square()).exp()

    with torch.autocast(looks.device.type, enabled=False):
        claim = (blur(looks.shape[1]) @ looks @ blur(looks.shape[2])).log().flatten(1) * _SHARPNESS
    for _ in range(_ROUNDS):  # Sinkhorn's
        claim = claim.log_softmax(0).log_softmax(1)
    return claim.softmax(0).view_as(looks)


class Diversity:
    """Each member's cross-entropy, and the alignment of its saliency with the claims of every other member."""

    def __init__(self, weight: float = 10.0) -> None:
        self.weight = weight

    def __call__(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        if not isinstance(network, MLPSet):
            raise InputError(f"network_def: the diversity penalty needs warpseg.MLPSet, not {type(network).__name__}.")
        image, label = batch["image"], batch["label"]
        images = image.detach().expand(network.members, *image.shape).requires_grad_()
        logits = network.each(images).float()
        looks = saliency(logits, images, label)
        batch["notes"]["alignment"] = alignment = (looks * (1 - claims(looks))).sum() / len(looks)
        supervised = F.cross_entropy(logits.transpose(1, 2), label.expand(len(looks), -1))
        return {"supervised": supervised, "diversity": self.weight * alignment}
