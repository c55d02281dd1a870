"""Whether new images lie among known ones, in a space of features."""

from collections.abc import Collection

import numpy as np
from scipy.spatial.distance import cdist

_NEIGHBOURS = 3


def principal_plane(sets: Collection[np.ndarray]) -> np.ndarray:
    """(features, 2). Each set weighs the same, so that a few new images can still show how they differ."""
    weights = np.concatenate([np.full(len(one), 1 / len(one)) for one in sets])
    return np.linalg.eigh(np.cov(np.concatenate(list(sets)), rowvar=False, aweights=weights))[1][:, :-3:-1]


def covered(new: np.ndarray, known: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Whether each `new` point is as near to some `known` one as that is to its third neighbour of another owner.

    That is the manifold of Kynkäänniemi et al. (2019). Slices of one patient are too alike to set its scale.
    """
    apart = np.where(owners[:, None] == owners, np.inf, cdist(known, known))
    rank = np.isfinite(apart).sum(1).clip(max=_NEIGHBOURS) - 1
    radius = np.sort(apart, 1)[np.arange(len(known)), rank]
    return np.array([(cdist(point[None], known)[0] <= radius).any() for point in new])
