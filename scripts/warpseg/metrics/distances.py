"""Overlap and surface distances between two label maps."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from warpseg.volumes.pieces import Box, boxes


@dataclass(frozen=True)
class Score:
    dice: float
    hd95: float
    assd: float
    nsd: float
    outcome: str = "found"  # or "missed", or "invented"


def _surface(mask: np.ndarray) -> np.ndarray:
    """Voxels with a face on the outside, as in MedPy."""
    padded = np.pad(mask, 1)
    inner = padded[2:, 1:-1, 1:-1] & padded[:-2, 1:-1, 1:-1]
    inner &= padded[1:-1, 2:, 1:-1] & padded[1:-1, :-2, 1:-1]
    inner &= padded[1:-1, 1:-1, 2:] & padded[1:-1, 1:-1, :-2]
    return mask & ~inner


def _distances(origin: np.ndarray, target: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    tree = KDTree(np.argwhere(target) * spacing, balanced_tree=False, compact_nodes=False)
    apart, _ = tree.query(np.argwhere(origin & ~target) * spacing, workers=-1)
    return np.concatenate([apart, np.zeros(np.count_nonzero(origin & target))])


def _score(predicted: np.ndarray, true: np.ndarray, spacing: np.ndarray, tolerance: float) -> Score:
    dice = 2 * np.count_nonzero(predicted & true) / (np.count_nonzero(predicted) + np.count_nonzero(true))
    ours, theirs = _surface(predicted), _surface(true)
    pooled = np.concatenate([_distances(ours, theirs, spacing), _distances(theirs, ours, spacing)])
    within = np.mean(pooled <= tolerance * (1 + 1e-6))  # headers round the spacing
    return Score(float(dice), float(np.percentile(pooled, 95)), float(pooled.mean()), float(within))


def _union(first: Box, second: Box) -> Box:
    return tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def without_ignored(predicted: np.ndarray, true: np.ndarray, ignore: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Both maps, with background where nobody labelled the truth."""
    if ignore is None:
        return predicted, true
    ignored = true == ignore
    return np.where(ignored, 0, predicted), np.where(ignored, 0, true)


def score_labels(predicted: np.ndarray, true: np.ndarray, spacing: np.ndarray, tolerance: float) -> dict[int, Score]:
    """Scores each label that either map holds. A label in one alone gets the worst distance there can be."""
    diagonal = float(np.linalg.norm(np.array(true.shape) * spacing))
    ours, theirs = boxes(predicted), boxes(true)
    scores = {}
    for label in sorted(ours.keys() | theirs.keys()):
        if label in ours and label in theirs:
            box = _union(ours[label], theirs[label])
            scores[label] = _score(predicted[box] == label, true[box] == label, spacing, tolerance)
        else:
            scores[label] = Score(0.0, diagonal, diagonal, 0.0, "missed" if label in theirs else "invented")
    return scores
