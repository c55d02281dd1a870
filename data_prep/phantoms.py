"""Made-up abdominal CT scans, with a left and a right kidney that look alike.

python data_prep/phantoms.py -o DATA
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from warpseg.datasets.download import write_data_set
from warpseg.volumes.volume import Volume, header_for

ORGANS = ["liver", "right kidney", "left kidney", "spleen"]
_FIELD = np.array([360.0, 300.0, 200.0])  # millimetres to the left, front and top

# Label, Hounsfield units, centre and radii in millimetres. Later parts cover earlier ones.
_PARTS = [
    (0, -90, (0, 0, 0), (160, 120, 900)),  # fat
    (0, 45, (0, -85, 0), (65, 24, 900)),  # back muscle
    (0, 30, (25, 55, -45), (55, 30, 45)),  # bowel
    (0, -700, (35, 60, -40), (16, 11, 22)),  # gas
    (0, 20, (55, 45, 45), (36, 30, 42)),  # stomach
    (1, 95, (-68, 22, 35), (68, 68, 58)),
    (4, 110, (102, -28, 35), (28, 46, 46)),
    (2, 165, (-66, -45, -40), (27, 29, 48)),
    (3, 165, (62, -45, -32), (27, 29, 48)),
    (0, 175, (10, -14, 0), (11, 11, 900)),  # aorta
    (0, 420, (0, -52, 0), (21, 20, 900)),  # spine
]


def phantom(seed: int, shape: tuple[int, int, int] = (144, 120, 25)) -> tuple[Volume, np.ndarray]:
    random = np.random.default_rng(seed)
    spacing = _FIELD / shape
    points = (np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2) * spacing
    bends = [ndimage.zoom(random.normal(0, 4, (5, 5, 3)), np.divide(shape, (5, 5, 3))) for _ in range(3)]
    points = (points + np.stack(bends, -1) + random.normal(0, 5, 3)) / random.uniform(0.88, 1.03)

    image, labels = np.full(shape, -1000.0), np.zeros(shape, np.uint8)
    for label, hounsfield, centre, radii in _PARTS:
        scaled = (points - centre - random.normal(0, 3, 3)) / (radii * random.uniform(0.9, 1.1, 3))
        inside = np.square(scaled).sum(-1) < 1
        image[inside], labels[inside] = hounsfield + random.normal(0, 8), label
    image = ndimage.gaussian_filter(image, (0.6, 0.6, 0)) + random.normal(0, 15, shape)
    affine = np.diag([-spacing[0], spacing[1], spacing[2], 1])
    scan = Volume(Path(f"phantom {seed}"), image.astype(np.int16)[..., None], affine, header_for(affine))
    return scan, labels[..., None]


def prepare(output: Path) -> None:
    sides = {f"phantom_{seed:02}": "train" if seed < 12 else "test" for seed in range(16)}
    write_data_set(output, sides, ORGANS, lambda case: phantom(int(case[-2:])))


if __name__ == "__main__":
    from warpseg.cli.main import main

    main(["prepare", "phantoms", *sys.argv[1:]])
