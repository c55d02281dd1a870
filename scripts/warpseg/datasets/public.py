"""MNIST, Fashion-MNIST, CIFAR-10 and SVHN, from their official files."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io

from warpseg import console
from warpseg.datasets.images import Images, ImageSets
from warpseg.errors import InputError

DEBIAN = Path("/usr/share/datasets")
type Arrays = tuple[np.ndarray, np.ndarray]  # pixels and labels


def _idx(file: Path) -> np.ndarray:
    content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    shape = np.frombuffer(content, ">u4", content[3], 4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())


def _mnist(files: list[Path]) -> Arrays:
    images, labels = (_idx(next(file for file in files if part in file.name)) for part in ("images", "labels"))
    return images[:, None], labels


def _cifar(files: list[Path]) -> Arrays:
    if "data_batch" in files[0].name and len(files) != 5:
        raise ValueError("there are five training batches")
    records = np.concatenate([np.fromfile(file, np.uint8).reshape(-1, 3073) for file in files])
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0]


def _svhn(files: list[Path]) -> Arrays:
    content = scipy.io.loadmat(files[-1])
    return content["X"].transpose(3, 2, 0, 1), content["y"].ravel() % 10  # it stores 0 as 10


@dataclass(frozen=True)
class _Source:
    title: str  # in torchvision
    classes: list[str]
    read: Callable[[list[Path]], Arrays]
    files: dict[str, str]  # by side, a pattern for the ends of their paths


def _idx_files(folder: str) -> dict[str, str]:
    """MNIST and its imitations name their files alike, so the folder's name tells them apart."""
    starts = {"train": "train", "test": "t10k"}
    return {side: rf"/{folder}/(raw/)?{start}-(images.idx3|labels.idx1)-ubyte(\.gz)?" for side, start in starts.items()}


_DIGITS = list("0123456789")
_CLOTHES = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]
_THINGS = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
SOURCES = {
    "mnist": _Source("MNIST", _DIGITS, _mnist, _idx_files("mnist")),
    "cifar": _Source("CIFAR10", _THINGS, _cifar, {"train": r"/data_batch_\d\.bin", "test": r"/test_batch\.bin"}),
    "fashion": _Source("FashionMNIST", _CLOTHES, _mnist, _idx_files("fashion([-_ ]?mnist)?")),
    "svhn": _Source("SVHN", _DIGITS, _svhn, {"train": r"/train_32x32\.mat", "test": r"/(test|heldout\w*)_32x32\.mat"}),
}


def _files(pattern: str, root: Path) -> Iterator[Path]:
    for depth in ("*", "*/*", "*/*/*"):
        paths = sorted(root.absolute().glob(depth))
        yield from (path for path in paths if re.search(f"{pattern}$", path.as_posix(), re.I) and path.is_file())


def _from_torchvision(source: _Source, side: str, folder: Path | None) -> Arrays:
    """A copy that torchvision left in `folder`, or else its download, which goes to torch's cache."""
    import torch
    import torchvision

    which = {"split": side} if source.title == "SVHN" else {"train": side == "train"}
    load, cache = partial(getattr(torchvision.datasets, source.title), **which), Path(torch.hub.get_dir(), "datasets")
    for root in filter(None, (folder, cache)):
        try:
            found = load(root)
            break
        except RuntimeError:
            continue
    else:
        console.progress.print(f"Downloading {source.title} to {cache}.")
        try:
            with redirect_stdout(console.progress.file):
                found = load(cache, download=True)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"{folder or cache}: has no {side} files of {source.title}, and they could not be downloaded. "
                "Put the official files in DATA, in a folder named after the set."
            ) from error
    pixels = np.asarray(found.data)
    pixels = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2) if pixels.shape[3] == 3 else pixels
    return pixels, np.asarray(found.labels if source.title == "SVHN" else found.targets)


def _read(source: _Source, side: str, folder: Path | None) -> Images:
    files = [file for root in filter(None, (folder, DEBIAN)) for file in _files(source.files[side], root)]
    if not files:
        return Images.of(*_from_torchvision(source, side, folder))
    try:
        pixels, labels = source.read([file for file in files if file.parent == files[0].parent])
        if len(pixels) != len(labels) or labels.max() >= len(source.classes):
            raise ValueError("the labels do not fit the images")
    except (OSError, ValueError, LookupError, EOFError, StopIteration, zlib.error, scipy.io.matlab.MatReadError) as e:
        raise InputError(
            f"{files[0].parent}: the {side} files of {source.title} are damaged or incomplete. Download them again."
        ) from e
    return Images.of(np.ascontiguousarray(pixels), labels)


def public_sets(name: str, folder: Path | None) -> ImageSets:
    if folder and not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Check the path, or leave it out to download the data.")
    source = SOURCES[name]
    return ImageSets(name, source.classes, {side: partial(_read, source, side, folder) for side in source.files})
