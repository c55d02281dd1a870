"""Each block is looked up among the source images that the test itself wrote."""

import itertools

import numpy as np
import pytest
from PIL import Image

from support import warpseg
from warpseg.datasets.classes import folder_sets
from warpseg.datasets.collages import collage_sets
from warpseg.datasets.public import DEBIAN, public_sets

CLASSES = {"mnist": [0, 1], "cifar": [1, 9], "fashion": [2, 4], "svhn": [0, 1]}
PLACES = {"mnist": (0, 0), "cifar": (1, 0), "fashion": (0, 1), "svhn": (1, 1)}


def catalogue(made, stride):
    known = {}
    for (name, side), (pixels, labels) in made.items():
        for index in np.flatnonzero(np.isin(labels, CLASSES[name])):
            grey = (pixels[index].sum(2, dtype=int) // pixels.shape[3]).astype(np.uint8)
            block = np.pad(grey, (32 - len(grey)) // 2)[::stride, ::stride]
            known[block.tobytes()] = name, side, CLASSES[name].index(labels[index])
    return known


def check(sets, made, names, shuffled, stride):
    known, used, size = catalogue(made, stride), {"train": set(), "val": set(), "test": set()}, 32 // stride
    expected = [f"{side}-{name}" for side in ("val", "test") for name in names] + ["train-all", "val-all"]
    assert sorted(sets) == sorted([*expected, *(f"train-{name}-forUpperBoundsOnly" for name in names)])
    for title, (images, labels) in sets.items():
        side, predictive = title.split("-")[:2]
        assert images.shape[1:] == (2 * size, size * len(names) // 2)
        assert labels.mean() == 0.5
        agree, orders = {name: [] for name in names}, set()
        for image, label in zip(images, labels, strict=True):
            blocks = [image[r * size :, c * size :][:size, :size].tobytes() for r, c in map(PLACES.get, names)]
            orders.add(tuple(known[block][0] for block in blocks))
            used[side].update(blocks)
            for name, source_side, source_label in map(known.get, blocks):
                assert source_side == side.replace("val", "test")
                agree[name].append(source_label == label)
        assert orders == (set(itertools.permutations(names)) if shuffled else {tuple(names)})
        for name in names:
            assert np.mean(agree[name]) == (1 if predictive in ("all", name) else pytest.approx(0.5, abs=0.13))
    assert all(not one & other for one, other in itertools.combinations(used.values(), 2))


@pytest.mark.parametrize(("blocks", "shuffled", "downsampling"), [(4, 0, 2), (4, 1, 0), (2, 0, 1), (2, 1, 3)])
def test_which_blocks_predict_and_that_the_sides_share_no_image(
    sources, few_collages, tmp_path, blocks, shuffled, downsampling
):
    options = ["--blocks", blocks, "--downsampling", downsampling, *["--shuffled"] * shuffled]
    warpseg("prepare", "collages", sources[0], "-o", tmp_path, *options)
    sets = {file.stem: tuple(np.load(file).values()) for file in tmp_path.iterdir()}
    check(sets, sources[1], list(CLASSES)[:blocks], shuffled, 2**downsampling)


def test_the_published_folders_hold_the_same_and_are_read_back(sources, few_collages, tmp_path, refused):
    for form in ([], ["--png"]):
        warpseg("prepare", "collages", sources[0], "-o", tmp_path / str(len(form)), "--blocks", 2, *form)
    arrays, files = (folder_sets(tmp_path / name, 32) for name in "01")
    assert np.array_equal(Image.open(tmp_path / "1/test-cifar/1/000001.png"), arrays["test-cifar"].pixels[100, 0])
    for name in arrays.names:
        assert np.array_equal(arrays[name].read(), files[name].read())
        assert np.array_equal(arrays[name].labels, files[name].labels)
    refused("prepare", "collages", sources[0], "-o", tmp_path / "0", saying=["in the way"])
    refused("prepare", "phantoms", "-o", tmp_path / "2", "--png", saying=["collages alone"])


@pytest.mark.skipif(not (DEBIAN / "fashion-mnist").is_dir(), reason="dataset-fashion-mnist is not installed")
def test_real_collages(real):
    folder, made = real / "classification", {}
    for name, side in itertools.product(CLASSES, ("train", "test")):
        images = public_sets(name, folder)[side]
        made[name, side] = images.pixels.transpose(0, 2, 3, 1), images.labels
    sets = collage_sets(folder)
    assert [sets[name].pixels.shape for name in ("train-all", "test-svhn")] == [(51200, 1, 16, 16), (10240, 1, 16, 16)]
    whole = collage_sets(folder, downsampling=0)  # small blocks of different digits can be equal
    some = {name: whole[name][::64] for name in whole.names}
    check({name: (own.read()[:, 0], own.labels) for name, own in some.items()}, made, list(CLASSES), False, 1)
