"""The evaluator behind the published Synapse tables, faults included, for comparing with papers."""

import math
from collections.abc import Iterable

import numpy as np
from medpy.metric import binary

from warpseg.metrics.distances import Score
from warpseg.volumes.pieces import boxes


def score_as_transunet(predicted: np.ndarray, true: np.ndarray, labels: Iterable[int]) -> dict[int, Score]:
    """HD95 is in voxels. A missed organ has HD95 0, an invented one Dice 1, and one rightly absent Dice 0."""
    scores = {}
    for label in labels:
        ours, theirs = predicted == label, true == label
        if ours.any() and theirs.any():
            box = boxes((ours | theirs).view(np.uint8))[1]  # the same figures as on the whole scan, far sooner
            dice, hd95, outcome = binary.dc(ours[box], theirs[box]), binary.hd95(ours[box], theirs[box]), "found"
        else:
            dice, hd95 = float(ours.any()), 0.0
            outcome = "invented" if ours.any() else "missed" if theirs.any() else "absent"
        scores[label] = Score(float(dice), float(hd95), math.nan, math.nan, outcome)
    return scores
