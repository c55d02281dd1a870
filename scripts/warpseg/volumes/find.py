"""Which files are scans, and what they are called."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from warpseg.errors import InputError

NIFTI = re.compile(r"\.(nii|hdr|img)(\.gz)?$", re.IGNORECASE)
_ENDING = re.compile(r"\.((nii|hdr|img)(\.gz)?|nrrd|nhdr|mha|mhd|dcm)$", re.IGNORECASE)
_HEADERLESS = re.compile(r"\.img(\.gz)?$", re.IGNORECASE)
_CHANNEL = re.compile(r"(.+)_(\d{4})")
FORMATS = "NIfTI, Analyze, NRRD, MetaImage or a folder of DICOM slices"


def scan_name(path: Path) -> str:
    return _ENDING.sub("", path.name) if path.is_file() else Path(os.path.normpath(path.absolute())).name


def frame_name(case: str, frame: int, frames: int) -> str:
    return f"{case}[{frame}]" if frames > 1 else case


def case_and_frame(name: str, is_case: Callable[[str], bool]) -> tuple[str, int]:
    """Undoes `frame_name`. A case's own name may look like a frame's."""
    match = re.fullmatch(r"(.*)\[(\d+)\]", name, re.DOTALL)
    return (match[1], int(match[2])) if match and not is_case(name) else (name, 0)


def name_key(name: str) -> str:
    """Equal for names that macOS or Windows would take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def dicom_files(folder: Path) -> Iterator[Path]:
    for path in visible(folder):
        if path.is_file() and path.name.upper() != "DICOMDIR":
            with path.open("rb") as file:
                if path.suffix.lower() == ".dcm" or file.read(132)[128:] == b"DICM":
                    yield path


def dicom_folders(folder: Path) -> Iterator[Path]:
    """At any depth."""
    if any(dicom_files(folder)):
        yield folder
    for path in visible(folder):
        if path.is_dir() and not path.is_symlink() and os.access(path, os.R_OK):
            yield from dicom_folders(path)


def scans_in(folder: Path) -> list[Path]:
    """Scan files, folders of DICOM slices, and the folder itself if it is one. Stray files are passed over."""
    entries = visible(folder)
    headers = {scan_name(path) for path in entries if re.search(r"\.hdr(\.gz)?$", path.name, re.IGNORECASE)}

    def is_scan(path: Path) -> bool:
        if path.is_dir():
            return os.access(path, os.R_OK) and any(dicom_folders(path))
        is_half_of_pair = _HEADERLESS.search(path.name) and scan_name(path) in headers
        return bool(_ENDING.search(path.name)) and path.suffix.lower() != ".dcm" and not is_half_of_pair

    return [folder] * any(dicom_files(folder)) + [path for path in entries if is_scan(path)]


def find_scans(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: does not exist. Check the path.")
    scans = scans_in(path) if path.is_dir() else [path]
    if not scans:
        inner = [folder for folder in visible(path) if folder.is_dir() and scans_in(folder)]
        remedy = f"Did you mean {inner[0]}?" if inner else f"Give {FORMATS}."
        raise InputError(f"{path}: holds no scans. {remedy}")
    return scans


def without_channel(name: str) -> str:
    """nnU-Net keeps a case's channels as case_0000, case_0001 and so on."""
    match = _CHANNEL.fullmatch(name)
    return match[1] if match else name


def group_channels(paths: Iterable[Path]) -> list[tuple[str, tuple[Path, ...]]]:
    groups = defaultdict(list)
    for path in sorted(paths, key=scan_name):
        name = scan_name(path)
        case = without_channel(name)
        groups[case, path.parent if case != name else path].append(path)
    return [(case, tuple(files)) for (case, _), files in groups.items()]
