"""Which images a classifier trains and validates on."""

from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

import numpy as np

from warpseg import console
from warpseg.datasets.classes import folder_sets
from warpseg.datasets.collages import collage_sets
from warpseg.datasets.images import Images, ImageSets, find_set, side_of
from warpseg.datasets.public import SOURCES, public_sets
from warpseg.errors import InputError, require

NAMES = (*SOURCES, "collages")
_TEST_IMAGES = 200  # of each class


def open_sets(
    folder: Path | None,
    source: str | None,
    size: int | list[int],
    scratch: Path | None = None,
    classes: list[str] | None = None,
    seed: int = 0,
) -> ImageSets:
    """`source` is one of `NAMES`, or None for the user's own. Collages are made unless the folder holds them."""
    if source in SOURCES:
        return public_sets(source, folder)
    if source and not (folder and any(folder.glob("train-all*"))):
        return collage_sets(folder, seed=seed)
    if folder is None:
        raise InputError("dataset_dir: is not set. Give a folder of images by class, or a public set as --source.")
    return folder_sets(folder, size, scratch, classes)


def one_half(
    data: ImageSets, images: int, half: int, seed: int, wrong_labels: float = 0.0, tuning: bool = False
) -> ImageSets:
    """One of two disjoint, balanced halves of so many training `images`, and a balanced test set for both.

    For `tuning`, the test set is drawn from the training images that neither half has.
    """
    require(half in (0, 1) and 0 <= wrong_labels <= 1, "half must be 0 or 1, and wrong_labels from 0 to 1")
    random, count = np.random.default_rng(seed), len(data.classes)
    each, source = images // (2 * count), data["train"]

    def by_class(labels: np.ndarray) -> list[np.ndarray]:
        return [np.flatnonzero(labels == label) for label in range(count)]

    def balanced(pools: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([pool[: min(_TEST_IMAGES, *map(len, pools))] for pool in pools])

    pools = [random.permutation(pool) for pool in by_class(source.labels)]
    if not 0 < 2 * each <= (fewest := min(map(len, pools))) - tuning:
        raise InputError(f"{data.origin}: has only {fewest} images of some class, which cannot make {images} balanced.")
    train = source[np.concatenate([pool[half * each : (half + 1) * each] for pool in pools])]
    spoiler = np.random.default_rng([seed, half + 1])
    wrong = spoiler.permutation(len(train))[: round(wrong_labels * len(train))]
    train.labels[wrong] = (train.labels[wrong] + spoiler.integers(1, count, len(wrong))) % count

    def test() -> Images:
        if tuning:
            return source[balanced([pool[2 * each :] for pool in pools])]
        return data["test"][balanced(by_class(data["test"].labels))]

    return ImageSets(data.origin, data.classes, {"train": lambda: train, "test": test})


@dataclass(frozen=True)
class ImagePlan:
    classes: list[str]
    train: Images
    val: Images

    @property
    def labels(self) -> dict[int, str]:
        return dict(enumerate(self.classes))

    @property
    def shape(self) -> list[int]:
        return list(self.train.pixels.shape[1:])


def without(images: Images, digests: list[np.ndarray], what: str) -> Images:
    copies = np.isin(images.digests(), np.concatenate([np.array([], np.uint64), *digests]))
    if copies.any():
        first = f", such as {images.names[images.rows[copies][0]]}," if images.names else ""
        console.progress.print(f"Note: {copies.sum()} {what}{first} are left out.")
    return images[~copies]


def _hold_out(images: Images, fraction: float, seed: int) -> tuple[Images, Images]:
    """That share of each class, but never all of it. Copies of an image stay together."""
    random, contents, chosen = np.random.default_rng(seed), images.digests(), []
    for label in np.unique(images.labels):
        own = random.permutation(np.unique(contents[images.labels == label]))
        chosen.append(own[: min(len(own) - 1, max(1, round(fraction * len(own))))])
    held = np.isin(contents, np.concatenate(chosen))
    return images[~held], images[held]


def plan_images(
    data: ImageSets, val_fraction: float, seed: int, train_set: str | None = None, val_set: str | None = None
) -> ImagePlan:
    """The data's validation set is used unless `val_fraction` is 0. That of a `train_set` train-x is val-x.

    No image of it, or of a test set, is trained on.
    """
    train_set = str(train_set or "train")
    own = train_set.lower().replace("train", "val", 1).removesuffix("-forupperboundsonly")
    if own not in data and find_set("train", data.names) == find_set(train_set, data.names):
        own = "val"
    given = [data[str(val_set)]] if val_set else [data[own]] if side_of(own) == "val" and own in data else []
    train, tests = data[train_set], [data[name].digests() for name in data.tests]
    train = without(train, [*tests, *map(Images.digests, given)], "training images that another set has too")
    val = train[:0]
    if val_fraction and given:
        val = without(given[0], tests, "validation images that a test set has too")
    elif val_fraction and len(train):
        train, val = _hold_out(train, val_fraction, seed)
    if unused := [name for name in data.names if not side_of(name) and name not in (train_set, str(val_set))]:
        console.progress.print(
            f"Note: not used, since no name among them says train, val or test: {', '.join(unused)}."
        )
    if missing := [name for label, name in enumerate(data.classes) if label not in train.labels]:
        console.progress.print(f"Note: there is no training image of: {', '.join(missing)}.")
    if len(data.classes) - len(missing) < 2:
        raise InputError(f"{data.origin}: leaves fewer than two classes to train on. Add images that no other set has.")
    return ImagePlan(data.classes, train, val)


def print_image_plan(plan: ImagePlan) -> None:
    validation = f"validating on {len(plan.val)}" if len(plan.val) else "no validation, so the last weights are kept"
    console.progress.print(f"Training on {len(plan.train)} images of {'×'.join(map(str, plan.shape))}; {validation}.")
    console.progress.print(f"{len(plan.classes)} classes: {shorten(', '.join(plan.classes), 200, placeholder=' …')}")
