"""Knowing a scan again, whatever its name, format, orientation or scaling."""

from functools import cache

import numpy as np

_SIZE = 16000  # of a signature, at most
_BITS = 256
_TOLERATED = 4  # bits: rounding a scan turns about one, whereas scans that look alike differ in dozens


def signature(values: np.ndarray) -> np.ndarray:
    """Of a scan's sampled values. It has unit length."""
    spread = values.ravel()[:: 1 + 2 * (values.size // _SIZE)] - values.mean(dtype=float)
    return spread / np.linalg.norm(spread)


@cache
def _directions() -> np.ndarray:
    # Runs store fingerprints, and only RandomState promises the same numbers in every NumPy.
    return np.random.RandomState(0).randint(2, size=(_BITS, _SIZE), dtype=np.int8).astype(np.float32) - 0.5


def fingerprint(signature: np.ndarray) -> int:
    """A signature in 32 bytes."""
    sides = _directions()[:, : len(signature)] @ signature.astype(np.float32) > 0
    return int.from_bytes(np.packbits(sides).tobytes())


def are_copies(one: int, other: int) -> bool:
    """By their fingerprints."""
    return (one ^ other).bit_count() <= _TOLERATED
