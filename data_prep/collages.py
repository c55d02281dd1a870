"""Collages of MNIST, CIFAR-10, Fashion-MNIST and SVHN (Teney et al., 2021).

python data_prep/collages.py [SOURCE] -o DATA [--blocks 2] [--shuffled] [--downsampling 0] [--png] [--seed 1]
"""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

from warpseg import console
from warpseg.datasets.collages import collage_sets
from warpseg.datasets.images import Images
from warpseg.errors import InputError
from warpseg.outputs import OutputFolder
from warpseg.volumes.find import visible


def _write_pictures(images: Images, folder: Path) -> None:
    for label in (0, 1):
        (own := folder / str(label)).mkdir(parents=True)
        for number, pixels in enumerate(images[images.labels == label].read(), 1):
            Image.fromarray(pixels[0]).save(f"{own}/{number:06}.png", compress_level=1)


def prepare(
    source: Path | None,
    output: Path,
    blocks: int = 4,
    shuffled: bool = False,
    downsampling: int = 2,
    png: bool = False,
    seed: int = 0,
) -> None:
    """The sets appear in `output` only once all are whole."""
    OutputFolder(output)
    if output.exists() and (found := visible(output)):
        raise InputError(f"{found[0]}: is in the way. Choose an empty output folder.")
    if seed < 0:
        raise InputError(f"--seed: {seed} is not allowed. It must be a whole number from 0.")
    sets = collage_sets(source, blocks, shuffled, downsampling, seed)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".warpseg-", dir=output) as scratch:
        if png:
            with ProcessPoolExecutor(min(4, os.cpu_count() or 1), get_context("spawn")) as pool:
                jobs = [pool.submit(_write_pictures, sets[name], Path(scratch, name)) for name in sets.names]
                for job in console.track(jobs, "Writing"):
                    job.result()
        else:
            for name in sets.names:
                np.savez(Path(scratch, name), images=sets[name].pixels[:, 0], labels=sets[name].labels)
        for made in Path(scratch).iterdir():
            made.rename(output / made.name)


if __name__ == "__main__":
    from warpseg.cli.main import main

    main(["prepare", "collages", *sys.argv[1:]])
