"""score_monai.py PREDICTED TRUTH: Dice and HD95 by MONAI's metrics, one organ at a time."""

import sys

import nibabel as nib
import numpy as np
import torch
from monai.metrics import compute_dice, compute_hausdorff_distance

images = [nib.load(file) for file in sys.argv[1:]]
predicted, truth = (torch.from_numpy(np.ascontiguousarray(image.dataobj))[None, None] for image in images)
spacing = [float(step) for step in images[1].header.get_zooms()]
for label in range(1, int(truth.max()) + 1):
    masks = predicted == label, truth == label
    print(label, compute_dice(*masks), compute_hausdorff_distance(*masks, True, percentile=95, spacing=spacing))
