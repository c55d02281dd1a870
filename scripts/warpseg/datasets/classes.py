"""A user's labelled images: a folder for each class, or arrays; alone, or in sets such as train/ and test/."""

import unicodedata
import zipfile
import zlib
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from warpseg.datasets.images import Images, ImageSets, find_set, side_of
from warpseg.datasets.pictures import ENDINGS, common_shape, pictures_in, read_pictures
from warpseg.errors import InputError, suggest
from warpseg.volumes.find import visible


def _class_folders(folder: Path) -> dict[str, list[Path]]:
    entries = visible(folder)
    if loose := [path for path in entries if path.suffix.lower() in ENDINGS and path.is_file()]:
        raise InputError(f"{loose[0]}: lies in no class's folder. Give DATA a folder for each class, and move it in.")
    return {path.name: files for path in entries if path.is_dir() and (files := pictures_in(path))}


def _read_arrays(file: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        with np.load(file) as arrays:
            pixels, labels = arrays["images"], arrays["labels"]
        if pixels.dtype != np.uint8 or pixels.shape[3:] not in ((), (3,)) or labels.shape != pixels.shape[:1]:
            raise ValueError("wrong type or shape")
        return np.ascontiguousarray(np.moveaxis(pixels.reshape(*pixels.shape[:3], -1), 3, 1)), labels.astype(str)
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{file}: cannot be used ({error}). It needs uint8 'images' (N×H×W or N×H×W×3) and N 'labels'."
        ) from error


def _sets_in(folder: Path) -> dict[str, Path]:
    """Without a set's name among its entries, the folder is itself the training set."""
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give one that has a folder of images for each class.")
    entries = [path for path in visible(folder) if path.is_dir() or path.suffix == ".npz"]
    sided = [path for path in entries if side_of(path.name)]
    # Neither a class, such as CIFAR-100's `train`, nor a test/ of unlabelled images is a set.
    sets = [path for path in entries if path.is_file() or any(map(Path.is_dir, visible(path)))]
    if not set(sided) & set(sets):
        if len({side_of(path.name) for path in sided}) > 1:
            raise InputError(f"{sided[0]}: is named like a set, but has no classes. Give it a folder for each class.")
        return {"train": folder}
    others = (path for path in entries if path not in sided and path.is_dir() and pictures_in(path))
    if len(sided) == 1 and sided[0].is_dir() and (other := next(others, None)):
        raise InputError(
            f"{sided[0]}: may be a set, or a class like {other.name}. Give the set as DATA, or rename the class."
        )
    return {path.name.removesuffix(".npz"): path for path in sets}


def folder_sets(
    folder: Path, size: int | list[int], scratch: Path | None = None, classes: Sequence[str] | None = None
) -> ImageSets:
    """`size` is the longest side to keep, or the shape that a trained model of these `classes` takes."""
    sets, listed = _sets_in(folder), cache(_class_folders)
    train = sets.get(find_set("train", sets) or "")
    if classes is None:
        classes = [] if not train else sorted(listed(train) if train.is_dir() else set(_read_arrays(train)[1].tolist()))
        if len(classes) < 2:
            raise InputError(
                f"{train or folder}: has no images of two classes to train on. Give it a folder of PNG or JPEG files "
                "for each class. For a public set's official files, give --source."
            )
    numbers = {unicodedata.normalize("NFC", name): index for index, name in enumerate(classes)}

    @cache
    def shape() -> list[int]:
        if not isinstance(size, int):
            return size
        assert train
        if train.is_file():
            return list(_read_arrays(train)[0].shape[1:])
        return common_shape([file for files in listed(train).values() for file in files], size)

    def number(name: str, path: Path) -> int:
        if (key := unicodedata.normalize("NFC", name)) not in numbers:
            raise InputError(f"{path}: '{name}' is not a class of the training set. {suggest(name, numbers)}")
        return numbers[key]

    def read(path: Path) -> Images:
        if path.is_file():
            pixels, names = _read_arrays(path)
            if list(pixels.shape[1:]) != shape():
                raise InputError(f"{path}: its images are {pixels.shape[1:]}, not {tuple(shape())}. Resize them.")
            return Images.of(pixels, np.array([number(name, path) for name in names.tolist()]))
        labelled = {file: number(name, path) for name, files in listed(path).items() for file in files}
        if not labelled:
            raise InputError(
                f"{path}: holds no images in a folder for each class. Add them; for a public set, give --source."
            )
        listing = [file.relative_to(folder).as_posix() for file in labelled]
        return Images.of(read_pictures(list(labelled), shape(), scratch), np.array(list(labelled.values())), listing)

    return ImageSets(folder, classes, {name: partial(read, path) for name, path in sets.items()})
