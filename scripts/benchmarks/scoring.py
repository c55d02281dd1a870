"""Scoring a 13-organ case of 512×512×140, as whole commands. The prediction is the truth, bent by a few voxels."""

from collections.abc import Iterator

import nibabel as nib
import numpy as np
from scipy import ndimage

from bench import PEERS, Bench, Row, against, python, warpseg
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

    ours = float(np.median([warpseg("score", *files).seconds for _ in range(3)]))
    bench.peer("score_surface_distance.py", *files)  # makes the environment, and compiles its imports
    for peer, theirs in {
        "MedPy": python(bench.yardstick, "score", *files),
        "MONAI": python(PEERS / "score_monai.py", *files),
        "surface-distance": bench.peer("score_surface_distance.py", *files),
    }.items():
        yield against("13 organs, 512×512×140", ours, peer, theirs.seconds)
