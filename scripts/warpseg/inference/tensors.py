"""Scans as MONAI's tensors, which is how MONAI Label hands them from transforms to an inferer."""

from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor

from warpseg.volumes.read import read_volume
from warpseg.volumes.volume import Volume, header_for


class LoadScan:
    """Replaces the path under "image" by the scan: channels, x, y, z."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        scan = read_volume(Path(data["image"]))
        meta = {"filename_or_obj": str(scan.path), "original_affine": scan.affine, "unit": scan.unit}
        return data | {"image": MetaTensor(np.moveaxis(scan.voxels, 3, 0).astype(np.float32), scan.affine, meta)}


def as_volume(image: MetaTensor) -> Volume:
    affine = image.affine.cpu().numpy()
    header = header_for(affine, has_spacing=image.meta["unit"] == "mm")
    return Volume(Path(image.meta["filename_or_obj"]), np.moveaxis(image.numpy(), 0, 3), affine, header)
