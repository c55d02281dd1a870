"""95% intervals of means: over cases, by resampling patients, and over seeds."""

import math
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


def reach(values: np.ndarray) -> float | None:
    """Half the interval of the mean of `values`, seeds × patients, where both are samples. One seed has none.

    This is the two-way model with random effects, and Satterthwaite's degrees of freedom. For one patient, it is
    Student's interval over the seeds.
    """
    seeds, patients = values.shape
    if seeds < 2:
        return None
    squares = [(patients * values.mean(1).var(ddof=1), seeds - 1)]  # mean squares, and their degrees of freedom
    if patients > 1:
        freedom = (seeds - 1) * (patients - 1)
        noise = np.square(values - values.mean(0) - values.mean(1)[:, None] + values.mean()).sum() / freedom
        squares.append((seeds * values.mean(0).var(ddof=1), patients - 1))
        squares = [square for square in squares if square[0] > noise]  # an effect's variance is never negative
        squares.append(((1 - len(squares)) * noise, freedom))
    if not (total := sum(square for square, _ in squares)):
        return 0.0
    degrees = total**2 / sum(square**2 / freedom for square, freedom in squares)
    return float(stdtrit(max(degrees, min(seeds, max(2, patients)) - 1), 0.975) * math.sqrt(total / values.size))
