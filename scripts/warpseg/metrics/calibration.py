"""How well a confidence foretells being right."""

import numpy as np

_BINS = 10


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error: the gap between confidence and accuracy in each tenth, weighted by its count."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(bins))
