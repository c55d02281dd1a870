"""score_surface_distance.py PREDICTED TRUTH: Dice and HD95 by the surface-distance package."""

import sys

import nibabel as nib
import numpy as np
import surface_distance

images = [nib.load(file) for file in sys.argv[1:]]
predicted, truth = (np.asarray(image.dataobj) for image in images)
for label in range(1, truth.max() + 1):
    masks = truth == label, predicted == label
    distances = surface_distance.compute_surface_distances(*masks, images[1].header.get_zooms())
    hd95 = surface_distance.compute_robust_hausdorff(distances, 95)
    print(label, surface_distance.compute_dice_coefficient(*masks), hd95)
