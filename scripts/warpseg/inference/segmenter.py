"""A scan in, its mask out."""

from dataclasses import dataclass

import numpy as np
import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import nn

from warpseg import console
from warpseg.errors import InputError
from warpseg.inference.inferer import SliceInferer
from warpseg.inference.tensors import as_volume
from warpseg.inference.trust import confidence, trust
from warpseg.networks.hardware import for_inference
from warpseg.runs.model import Model
from warpseg.volumes.intensity import sample
from warpseg.volumes.pieces import centred_patch, keep_largest
from warpseg.volumes.preparation import PreparedScan
from warpseg.volumes.volume import Volume


@dataclass(frozen=True)
class Segmented:
    """One frame's result. Its arrays lie on the scan's own grid: x, y, z, 1."""

    mask: np.ndarray
    trust: dict[int, float]  # by label
    percent_confidence: np.ndarray | None


class Segmenter(Inferer):
    def __init__(
        self, model: Model, device: torch.device, precision: str = "auto", any_modality: bool = False, tta: bool = False
    ) -> None:
        self.model, self.any_modality = model, any_modality
        self.slices = SliceInferer(model.preparation.patch, device, precision, tta)

    def ready(self, network: nn.Module) -> nn.Module:
        return for_inference(network.to(self.slices.device), self.slices.device, self.slices.precision)

    def _frames(self, scan: Volume) -> list[Volume]:
        channels = self.model.preparation.channels
        if len(channels) > 1 and scan.voxels.shape[3] != len(channels):
            raise InputError(
                f"{scan.path}: the model takes {len(channels)} channels, but this has {scan.voxels.shape[3]}. "
                "Give them along a fourth axis, or as files ending in _0000, _0001 and so on."
            )
        for channel, values in zip(channels, sample(scan.voxels), strict=False):
            if not self.any_modality and (cause := channel.mismatch(values)):
                raise InputError(f"{scan.path}: {cause}. Use a model trained on such scans, or give --any_modality.")
        return scan.frames(len(channels))

    def _segment_frame(self, frame: Volume, network: nn.Module, with_confidence: bool) -> Segmented:
        prepared = PreparedScan(frame, self.model.preparation)
        if prepared.slicing.resliced:
            console.progress.print(
                f"Note: {frame.path}: is cut across its thick slices, since the model knows only "
                f"{' and '.join(self.model.preparation.planes)} ones. Expect a rough mask."
            )
        numbers = np.array(list(self.model.labels), np.min_scalar_type(max(self.model.labels)))
        single = np.flatnonzero(np.isin(numbers, self.model.single_piece)).tolist()
        classes, seconds = np.zeros((2, prepared.slicing.count, *prepared.shape), numbers.dtype)
        margins = np.zeros(classes.shape, np.float16)

        def look(slices: slice, rows: slice, columns: slice) -> None:
            """What an earlier look found counts too, by its margin."""
            for slab in prepared.slabs(slices):
                part = slab, rows, columns
                logits = self.slices(prepared.images(slab)[..., rows, columns], network)
                earlier, votes = (torch.tensor(one[part][:, None], dtype=torch.float32) for one in (classes, margins))
                best, ranked = logits.scatter_add(1, earlier.long(), votes).topk(2, dim=1)
                classes[part], seconds[part], margins[part] = ranked[:, 0], ranked[:, 1], best[:, 0] - best[:, 1]
            keep_largest(classes, single, seconds, margins)

        look(*np.s_[:, :, :])
        first = classes
        # Training centres its patches on the organs, whereas the first look's seams may have cut through them.
        if centred := centred_patch(classes, self.model.preparation.patch):
            first = classes.copy()
            look(*centred)
            margins[centred] /= 2
        trusted = dict(zip(self.model.labels, trust(classes, margins, first, len(numbers)), strict=True))
        for one in classes:  # all at once, the index would take eight bytes a pixel
            one[:] = numbers[one]
        percents = (100 * confidence(margin) + 0.5 for margin in margins)
        return Segmented(
            prepared.restore(classes, margins), trusted, prepared.restore_bytes(percents) if with_confidence else None
        )

    def segment(self, scan: Volume, network: nn.Module, with_confidence: bool = False) -> list[Segmented]:
        """Frame by frame, with a network that is `ready`."""
        return [self._segment_frame(frame, network, with_confidence) for frame in self._frames(scan)]

    def __call__(self, inputs: MetaTensor, network: nn.Module) -> torch.Tensor:  # type: ignore[override]
        """For MONAI Label: a batch of one scan from `LoadScan`, to labels (1, frames, x, y, z)."""
        frames = self.segment(as_volume(inputs[0]), self.ready(network))
        return torch.from_numpy(np.stack([frame.mask[..., 0] for frame in frames]))[None]
