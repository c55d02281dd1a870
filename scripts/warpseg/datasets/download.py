"""From somebody's download to a data set: what the scripts in data_prep share."""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np

from warpseg.datasets.parallel import for_each
from warpseg.errors import InputError, refuse
from warpseg.outputs import OutputFolder
from warpseg.volumes.nifti import encode_nifti
from warpseg.volumes.volume import Volume, check_size

MAX_UNPACKED = 16 << 30


def _unpack(source: Path, wanted: re.Pattern[str], folder: Path) -> None:
    with zipfile.ZipFile(source) as archive:
        for name in archive.namelist():
            if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:  # it knows both separators
                raise InputError(f"{source}: '{name}' would unpack outside its folder. Download the archive again.")
        members = [member for member in archive.infolist() if wanted.fullmatch(PureWindowsPath(member.filename).name)]
        if (size := sum(member.file_size for member in members)) > MAX_UNPACKED:
            raise InputError(
                f"{source}: would unpack to {size >> 30} GiB, over the limit of {MAX_UNPACKED >> 30} GiB. "
                "If it is the right archive, unpack it yourself and give the folder."
            )
        archive.extractall(folder, members)


@contextmanager
def files_of(source: Path, wanted: re.Pattern[str]) -> Iterator[list[Path]]:
    """The files with `wanted` names, at any depth of a folder or a zip."""
    with tempfile.TemporaryDirectory() as scratch:
        if not source.exists():
            raise InputError(f"{source}: does not exist. Check the path.")
        if source.is_file():
            try:
                _unpack(source, wanted, Path(scratch))
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                raise InputError(
                    f"{source}: is not a whole zip ({error}). Download it again, or give its unpacked folder."
                ) from error
        root = source if source.is_dir() else Path(scratch)
        try:
            yield sorted(path for path in root.rglob("*") if wanted.fullmatch(path.name) and path.is_file())
        except InputError as error:
            raise InputError(str(error).replace(scratch, str(source))) from error


def read_arrays(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """The `image` and `label` of an .h5 or .npz file."""
    try:
        with np.load(file) if file.suffix == ".npz" else h5py.File(file) as arrays:
            image, label = arrays["image"], arrays["label"]
            check_size(file, image.shape)
            if image.shape != label.shape:
                raise ValueError("their shapes differ")
            return image[()], np.rint(label[()]).astype(np.uint8)
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file}: has no sound 'image' and 'label' ({error}). Download it again.") from error


def write_data_set(
    output: Path, sides: Mapping[str, str], organs: Sequence[str], make: Callable[[str], tuple[Volume, np.ndarray]]
) -> None:
    """`sides` gives each case's split, and `make` its scan and labels. If any case fails, nothing is written."""
    folder = OutputFolder(output)
    names = {case: [f"{side}/{kind}/{case}.nii.gz" for kind in ("images", "labels")] for case, side in sides.items()}
    descriptions = [f"{side}/dataset.json" for side in set(sides.values())]
    folder.claim([*descriptions, *(name for pair in names.values() for name in pair)])
    ours = {output / name for pair in names.values() for name in pair}
    if others := [
        file for side in ("train", "val", "test") for file in output.glob(f"{side}/*/[!.]*") if file not in ours
    ]:
        raise InputError(f"{others[0]}: is not of this data set, and would be mixed in. Choose another output folder.")
    with tempfile.TemporaryDirectory() as scratch:

        def stage(case: str) -> str | None:
            try:
                scan, labels = make(case)
            except InputError as error:
                return str(error)
            for index, voxels in enumerate((scan.voxels, labels)):
                Path(scratch, f"{case}{index}").write_bytes(encode_nifti(voxels, scan.header))
            return None

        refuse([fault for fault in for_each(stage, list(sides), "Converting") if fault])
        for case, pair in names.items():
            for index, name in enumerate(pair):
                folder.write(name, Path(scratch, f"{case}{index}").read_bytes())
    for name in descriptions:
        folder.write_json(name, {"labels": {organ: label for label, organ in enumerate(["background", *organs])}})
