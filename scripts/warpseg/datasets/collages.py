"""Collages (Teney et al., 2021): blocks from several data sets, of which all or only one predict the label."""

from functools import cache, partial
from pathlib import Path

import numpy as np
from einops import rearrange

from warpseg.datasets.images import Images, ImageSets
from warpseg.datasets.public import public_sets
from warpseg.errors import InputError, require

# In the order of the tiling, column by column. Each has its source's classes for the labels 0 and 1.
BLOCKS = {"mnist": (0, 1), "cifar": (1, 9), "fashion": (2, 4), "svhn": (0, 1)}
SIZES = {"train": 51_200, "val": 10_240, "test": 10_240}
_SIDE = 32


def set_name(side: str, block: str) -> str:
    return f"{side}-{block}" + "-forUpperBoundsOnly" * (side == "train" and block != "all")


def _pools(block: str, folder: Path | None, stride: int) -> dict[str, list[np.ndarray]]:
    """By side and label. Validation and test each get half of the source's test images, whatever the seed."""
    source, seen = public_sets(block, folder), set[bytes]()

    def grey(side: str, label: int) -> np.ndarray:
        images = source[side]
        pixels = images[images.labels == label].read().mean(1).astype(np.uint8)
        new = {key: index for index, one in enumerate(pixels) if (key := one.tobytes()) not in seen}
        seen.update(new)  # so that a source's own duplicates stay on one side
        pixels = pixels[list(new.values())]
        if len(pixels) < 2:
            raise InputError(f"{block}: its {side} files have too few of '{source.classes[label]}'. Give them whole.")
        margin = (_SIDE - pixels.shape[1]) // 2
        return np.pad(pixels, ((0, 0), (margin, margin), (margin, margin)))[:, ::stride, ::stride]

    held_out, train = ([grey(side, label) for label in BLOCKS[block]] for side in ("test", "train"))
    return {"train": train, "val": [pool[::2] for pool in held_out], "test": [pool[1::2] for pool in held_out]}


def collage_sets(
    folder: Path | None, blocks: int = 4, shuffled: bool = False, downsampling: int = 2, seed: int = 0
) -> ImageSets:
    """`folder` holds the sources. Of each row and column, every 2 ** `downsampling`-th pixel is kept."""
    require(blocks in (2, 4) and downsampling in range(5), "blocks must be 2 or 4, and downsampling from 0 to 4")
    names, pools = list(BLOCKS)[:blocks], cache(partial(_pools, folder=folder, stride=2**downsampling))

    def make(side: str, predictive: str) -> Images:
        random = np.random.default_rng([seed, *set_name(side, predictive).encode()])
        labels, tiles = np.repeat([0, 1], SIZES[side] // 2), []
        for block in names:
            pair = pools(block)[side]
            classes = labels if predictive in ("all", block) else random.integers(2, size=len(labels))
            counts = np.array([len(pool) for pool in pair])
            tiles.append(np.concatenate(pair)[classes * counts[0] + random.integers(counts[classes])])
        stacked = np.stack(tiles, 1)  # collages, blocks, rows, columns
        if shuffled:
            stacked = stacked[np.arange(len(labels))[:, None], random.random(stacked.shape[:2]).argsort(1)]
        return Images.of(rearrange(stacked, "n (across down) h w -> n 1 (down h) (across w)", down=2), labels)

    wanted = [(side, block) for side in SIZES for block in ("all", *names) if (side, block) != ("test", "all")]
    return ImageSets("collages", ["0", "1"], {set_name(*one): partial(make, *one) for one in wanted})
