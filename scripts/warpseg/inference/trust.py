"""How far a mask can be trusted, without its truth."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

import numpy as np
from scipy.special import expit

from warpseg.tables import Row

RANKING = ("case", "trust", "weakest")


def confidence(margins: np.ndarray) -> np.ndarray:
    """The probability of each pixel's class against the runner-up, from the margin between their logits."""
    return expit(margins, dtype=np.float32)


def trust(classes: np.ndarray, margins: np.ndarray, first: np.ndarray, count: int) -> list[float]:
    """For each class, its pixels' mean confidence times its Dice with the `first` look. It is 0 if there are none."""
    sure, size, first_size, shared = np.zeros((4, count))
    for now, margin, then in zip(classes, margins, first, strict=True):
        organs = (now | then) > 0
        now, margin, then = now[organs], margin[organs], then[organs]
        sure += np.bincount(now, confidence(margin), count)
        size += np.bincount(now, minlength=count)
        first_size += np.bincount(then, minlength=count)
        shared += np.bincount(now[now == then], minlength=count)
    return (sure / size.clip(1) * 2 * shared / (size + first_size).clip(1)).tolist()


def least_trusted(organs: Iterable[Row]) -> list[Row]:
    """From the rows of volumes.csv: each case's mean trust and its weakest organ, the lowest first."""
    by_case = defaultdict(list)
    for organ in organs:
        by_case[organ["case"]].append((float(organ["trust"]), organ["name"]))
    ranked = sorted((round(fmean(one for one, _ in own), 4), case, min(own)[1]) for case, own in by_case.items())
    return [dict(zip(RANKING, (case, mean, weakest), strict=True)) for mean, case, weakest in ranked]
