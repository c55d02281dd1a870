"""Scans in, masks out."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from monai.inferers import Inferer
from torch import nn

from warpseg import console
from warpseg.errors import InputError, refuse
from warpseg.outputs import OutputFolder
from warpseg.runs.model import Model
from warpseg.volumes.intensity import sample
from warpseg.volumes.nifti import encode_nifti
from warpseg.volumes.pieces import centred_patch, keep_largest
from warpseg.volumes.preparation import PreparedScan
from warpseg.volumes.read import read_scan
from warpseg.volumes.volume import UNORIENTED, Volume


class Segmenter:
    def __init__(self, model: Model, network: nn.Module, inferer: Inferer, any_modality: bool = False) -> None:
        self.model, self.network, self.inferer, self.any_modality = model, network, inferer, any_modality

    def _frames(self, scan: Volume) -> list[Volume]:
        """A fourth axis is time to a model of one channel, and channels to any other."""
        channels = self.model.preparation.channels
        if len(channels) > 1 and scan.voxels.shape[3] != len(channels):
            raise InputError(
                f"{scan.path}: the model takes {len(channels)} channels, but this has {scan.voxels.shape[3]}. "
                "Give them along a fourth axis, or as files ending in _0000, _0001 and so on."
            )
        for channel, values in zip(channels, sample(scan.voxels), strict=False):
            if not self.any_modality and (cause := channel.mismatch(values)):
                raise InputError(f"{scan.path}: {cause}. Use a model trained on such scans, or give --any_modality.")
        return scan.frames() if len(channels) == 1 else [scan]

    def _segment_frame(self, frame: Volume) -> np.ndarray:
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
                logits = self.inferer(prepared.images(slab)[..., rows, columns], self.network)
                earlier, votes = (torch.tensor(one[part][:, None], dtype=torch.float32) for one in (classes, margins))
                best, ranked = logits.scatter_add(1, earlier.long(), votes).topk(2, dim=1)
                classes[part], seconds[part], margins[part] = ranked[:, 0], ranked[:, 1], best[:, 0] - best[:, 1]
            keep_largest(classes, single, seconds, margins)

        look(*np.s_[:, :, :])
        # Training centres its patches on the organs, whereas the first look's seams may have cut through them.
        if centred := centred_patch(classes, self.model.preparation.patch):
            look(*centred)
        for one in classes:  # all at once, the index would take eight bytes a pixel
            one[:] = numbers[one]
        return prepared.restore(classes, margins)

    def __call__(self, scan: Volume) -> np.ndarray:
        """The labels on the scan's own grid: x, y, z, frames."""
        masks = [self._segment_frame(frame) for frame in self._frames(scan)]
        return np.concatenate(masks, axis=3) if len(masks) > 1 else masks[0]

    def write_masks(self, scans: Mapping[str, tuple[Path, ...]], output: Path) -> None:
        """A bad scan does not cost the others their masks: its fault is raised at the end."""
        folder, faults = OutputFolder(output), []
        if self.model.training.get("finished") is False:
            step = self.model.training.get("kept_step")
            console.progress.print(f"Note: the run is unfinished. These are its weights of step {step}.")
        for name in console.track(scans, "Segmenting"):
            try:
                scan = read_scan(scans[name])
                console.results.print(folder.write(name, encode_nifti(self(scan), scan.header)))
                if not scan.oriented:
                    console.progress.print(f"Note: {scan.path}: {UNORIENTED}")
            except InputError as error:
                faults.append(str(error))
        refuse(faults)
