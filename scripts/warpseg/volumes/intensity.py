"""What kind of values a scan holds, and their scaling for the network."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

CT = "CT"  # in Hounsfield units
RESCALED_CT = "rescaled CT"  # windowed or shifted
MR = "MR"  # or anything else without fixed units
_SAMPLE = 200_000


def sample(voxels: np.ndarray) -> np.ndarray:
    """An even spread of the voxels of x, y, z, channels, as channels × values."""
    stride = 1
    while math.prod(math.ceil(n / stride) for n in voxels.shape[:3]) > _SAMPLE:
        stride += 1
    return voxels[::stride, ::stride, ::stride].reshape(-1, voxels.shape[3]).T.astype(np.float32)


def modality(values: np.ndarray) -> str:
    """Most files do not say what they hold, so this goes by the histogram."""

    def share(low: float, high: float) -> float:
        return float(np.mean((values >= low) & (values <= high)))

    lowest, highest = float(values.min()), float(values.max())
    # Fat and air lie below water, and much of the rest is soft tissue.
    if share(-math.inf, -30) > 0.02 and share(-200, 300) > share(-500, math.inf) / 3:
        return CT
    # Units shifted by 1024: a peak of air, and a peak of fat and soft tissue that falls off steeply on both sides.
    if share(-math.inf, 100) > 0.1 and share(880, 1150) > max(0.1, 5 * share(600, 850), 5 * share(1170, 1420)):
        return RESCALED_CT
    # A soft-tissue window: air is clipped to one end, bone to the other, and organs lie in the middle.
    air, bone = share(lowest, lowest), share(highest, highest)
    if lowest == 0 and highest in (1, 255) and air > 0.25 and bone > 0.002:
        return RESCALED_CT if share(0.3 * highest, 0.7 * highest) > (1 - air) / 3 else MR
    return MR


def is_among(found: str, known: Collection[str]) -> bool:
    """MR passes for rescaled CT, as the histogram cannot tell them apart surely enough."""
    return found in known or (found == MR and RESCALED_CT in known)


@dataclass(frozen=True)
class Channel:
    """One input channel: the modalities it was trained on, and how it is scaled."""

    modalities: list[str]  # empty if any will do
    window: list[float] | None  # for scans in Hounsfield units; others go by their own percentiles
    standardise: bool  # otherwise the window maps to 0..1

    def mismatch(self, values: np.ndarray) -> str | None:
        found = modality(values)
        if not self.modalities or is_among(found, self.modalities):
            return None
        if self.modalities == [CT]:
            return (
                f"is not in Hounsfield units (its values run from {values.min():g} to {values.max():g}), "
                "but the model was trained on them"
            )
        kind = "a CT in Hounsfield units" if found == CT else f"a {found}"
        return f"looks like {kind}, but the model was trained on {' and '.join(self.modalities)}"

    def scaling(self, values: np.ndarray) -> tuple[float, float, float, float]:
        """For one scan: the bounds to clip to, then what to subtract and divide by."""
        if self.window and (self.modalities or modality(values) == CT):
            low, high = self.window
        else:
            low, high = map(float, np.percentile(values, [0.5, 99.5]))
            if low == high:  # nearly all background
                low, high = float(values.min()), float(values.max())
            if self.standardise:
                high += (high - low) / 2  # the brightest organs keep their texture
        if self.window and self.modalities:
            centre, spread = (low + high) / 2, (high - low) / 4
        else:
            clipped = values.clip(low, high).astype(np.float64)
            centre, spread = float(clipped.mean()), float(clipped.std())
        if not self.standardise:
            centre, spread = low, high - low
        return low, high, centre, spread or 1.0
