"""Any supported file to a checked `Volume`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from warpseg.errors import InputError
from warpseg.volumes.find import FORMATS, NIFTI, scan_name
from warpseg.volumes.nifti import read_nifti
from warpseg.volumes.volume import Volume

MAX_LABEL = 65535


def _decode(path: Path) -> Volume:
    if NIFTI.search(path.name) and not path.is_dir():
        return read_nifti(path)
    from warpseg.volumes import itk  # slow to import, and most users have NIfTI alone

    return itk.read_series(path) if path.is_dir() else itk.read_file(path)


def read_volume(path: Path, outside: float | None = None) -> Volume:
    """Voxels that are not finite mark what lies `outside`. By default they take the lowest value of the others."""
    try:
        volume = _decode(path)
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path}: does not fit in memory. Crop or split the scan.") from error
    except Exception as error:  # the readers raise many types, and each means a bad file
        cause = "ITK cannot read it" if isinstance(error, RuntimeError) else str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{path}: is truncated, damaged or not a scan ({cause}). Copy or export it again, as {FORMATS}."
        ) from error
    if not np.isfinite(volume.affine).all() or np.linalg.matrix_rank(volume.affine[:3, :3]) < 3:
        raise InputError(f"{path}: its header gives voxels no size. Export it again, or repair its affine.")
    voxels = volume.voxels.astype(volume.voxels.dtype.newbyteorder("="), copy=False)
    finite = np.isfinite(voxels) if voxels.dtype.kind == "f" else np.array(True)
    if not voxels.size or (outside is None and not finite.any()):
        raise InputError(f"{path}: holds no numbers. Export it again.")
    if not finite.all():
        voxels[~finite] = voxels.min(where=finite, initial=np.inf) if outside is None else outside
    return replace(volume, voxels=voxels)


def read_scan(files: Sequence[Path]) -> Volume:
    """One file, or one for each channel."""
    first, *others = map(read_volume, files)
    if not others:
        return first
    if [scan_name(file)[-4:] for file in files] != [f"{channel:04}" for channel in range(len(files))]:
        raise InputError(f"{files[0]}: its channels are not numbered _0000, _0001 and so on. Add the missing file.")
    return replace(first, voxels=np.concatenate([first.voxels, *(other.on_grid_of(first) for other in others)], 3))


def _is_noisy(voxels: np.ndarray) -> bool:
    """Labels come in patches, whereas most of an image's voxels differ from their neighbour."""
    rows = np.moveaxis(voxels, int(np.argmax(voxels.shape[:3])), 0)
    rows = rows[:, :: max(1, rows.shape[1] // 32), :: max(1, rows.shape[2] // 32)]
    return len(np.unique(rows)) > 32 and (rows[1:] != rows[:-1])[rows[1:] != rows.min()].mean() > 0.6


def read_labels(path: Path) -> Volume:
    volume = read_volume(path, outside=0)
    voxels = volume.voxels
    whole = np.rint(voxels) if voxels.dtype.kind == "f" else voxels
    highest = whole.max()
    if whole is not voxels and np.abs(whole - voxels).max() > 0.05:  # scaled storage leaves small errors
        cause = "fractions"
    elif whole.min() < 0 or highest > MAX_LABEL:
        cause = f"values from {whole.min():g} to {highest:g}"
    elif _is_noisy(whole):
        cause = "values that change from voxel to voxel"
    else:
        return replace(volume, voxels=whole.astype(np.min_scalar_type(int(highest)), copy=False))
    raise InputError(
        f"{path}: holds {cause}, like an image and not a label map. Labels are whole numbers from 0 to {MAX_LABEL}: "
        "check that image and label are not swapped, and resample labels by nearest neighbour."
    )
