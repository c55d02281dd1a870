"""95% intervals of means: over cases, by resampling patients, and over seeds."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, stdtrit

_RESAMPLES = 5000


@lru_cache(maxsize=2)
def _times_drawn(count: int) -> np.ndarray:
    return np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(float)


def interval(values: np.ndarray, patients: np.ndarray) -> tuple[float, float]:
    """Of the mean over columns of each column's mean. `values` has a row per case, and NaN where it has no figure.

    A patient's cases are drawn together. Plain percentiles are too narrow for a few patients, so they move outwards
    as far as Student's t says (Hesterberg's expanded percentile interval). One patient gives NaN.
    """
    known = ~np.isnan(values)
    rows = known.any(1)
    names, index = np.unique(patients[rows], return_inverse=True)
    if (count := len(names)) < 2:
        return math.nan, math.nan
    sums, sizes = np.zeros((2, count, values.shape[1]))
    np.add.at(sums, index, np.nan_to_num(values[rows]))
    np.add.at(sizes, index, known[rows])
    times = _times_drawn(count)
    with np.errstate(invalid="ignore"):  # a rare organ may be missing from a draw
        means = np.nanmean(times @ sums / (times @ sizes), axis=1)
    tail = ndtr(stdtrit(count - 1, 0.025) * math.sqrt(count / (count - 1)))
    low, high = np.quantile(means, [tail, 1 - tail])
    return float(low), float(high)


def student(values: Sequence[float]) -> tuple[float, float | None, float | None]:
    """The mean of independent values, and the ends of its interval. One value has none."""
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return mean, None, None
    reach = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count))
    return mean, mean - reach, mean + reach
