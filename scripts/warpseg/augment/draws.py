"""Random choices for each sample of a batch."""

import math

import torch
from torch import Tensor

from warpseg.errors import require


def uniform(count: int, bound: float) -> Tensor:
    return (torch.rand(count) * 2 - 1) * bound


def factors(count: int, limit: float) -> Tensor:
    """From 1/limit to limit, as often below 1 as above."""
    return uniform(count, math.log(limit)).exp()


class Share:
    """An augmenter that changes only that `share` of the samples."""

    def __init__(self, share: float) -> None:
        require(0 <= share <= 1, "share must be from 0 to 1")
        self.share = share

    def chosen(self, image: Tensor) -> Tensor:
        """(B, 1, 1, 1)"""
        return (torch.rand(len(image), 1, 1, 1) < self.share).to(image.device)
