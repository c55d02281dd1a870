"""Scoring a 13-organ case of 512×512×140, as whole commands. The prediction is the truth, bent by a few voxels."""

from collections.abc import Callable, Iterator

import nibabel as nib
import numpy as np
from scipy import ndimage

from bench import PEERS, Bench, Row, Timed, against, python, warpseg
from inputs import enlarged


def measure(bench: Bench) -> Iterator[Row]:
    source = nib.load(bench.data / "btcv_labels/label_00.nii.gz")
    truth = np.asarray(source.dataobj).astype(np.uint8)
    assert len(np.unique(truth)) == 14
    knots = np.random.default_rng(0).normal(0, 1.5, (3, 12, 12, 8))
    bend = [ndimage.zoom(axis, np.divide(truth.shape, axis.shape), order=1) for axis in knots]
    predicted = ndimage.map_coordinates(truth, np.indices(truth.shape) + bend, order=0, mode="nearest")
    files = [bench.scratch / "predicted.nii.gz", bench.scratch / "truth.nii.gz"]
    for file, labels in zip(files, (predicted, truth), strict=True):
        nib.save(enlarged(labels, source.affine, (512, 512, 140)), file)

    def best(run: Callable[..., Timed], script: object) -> float:
        return min(run(script, *files).seconds for _ in range(2))  # the first also fills the disk's cache

    ours = best(warpseg, "score")
    for peer, theirs in {
        "MONAI": best(python, PEERS / "score_monai.py"),
        "surface-distance": best(bench.peer, "score_surface_distance.py"),
        "MedPy": python(bench.yardstick, "score", *files).seconds,  # minutes
    }.items():
        yield against("13 organs, 512×512×140", ours, peer, theirs)
