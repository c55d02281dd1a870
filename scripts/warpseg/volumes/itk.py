"""DICOM, NRRD and MetaImage, through SimpleITK."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from warpseg.errors import InputError
from warpseg.volumes.find import dicom_files
from warpseg.volumes.volume import Volume, check_size, header_for

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

sitk.ProcessObject.SetGlobalWarningDisplay(False)


def _volume(path: Path, image: sitk.Image, slice_step: np.ndarray | None = None) -> Volume:
    axes = image.GetDimension()
    spatial = min(axes, 3)
    affine = np.eye(4)
    affine[:spatial, :spatial] = (np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing())[
        :spatial, :spatial
    ]
    affine[:spatial, 3] = image.GetOrigin()[:spatial]
    header = header_for(_LPS_TO_RAS @ affine)
    if slice_step is not None:  # a tilted gantry shears the stack, which ITK and the qform cannot express
        affine[:3, 2] = slice_step
        header.set_sform(_LPS_TO_RAS @ affine, "scanner")
    voxels = sitk.GetArrayFromImage(image).reshape(*image.GetSize()[::-1], -1)
    voxels = np.moveaxis(voxels.T, 0, -1).reshape(*(*image.GetSize(), 1)[:3], -1)
    return Volume(path, voxels, _LPS_TO_RAS @ affine, header)


def _opened(file: Path | str) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(file))
    reader.ReadImageInformation()
    return reader


def read_file(path: Path) -> Volume:
    reader = _opened(path)
    check_size(path, (*reader.GetSize(), reader.GetNumberOfComponents()))
    return _volume(path, reader.Execute())


def _slice_step(folder: Path, files: list[str], positions: np.ndarray) -> np.ndarray:
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.min() < 1e-3:
        raise InputError(
            f"{folder}: has several slices at one position (copies, echoes or phases). "
            "Remove the copies, or convert the series to NIfTI with dcm2niix."
        )
    if gaps.max() > 1.2 * gaps.min():
        raise InputError(
            f"{folder}: a slice is missing after {Path(files[gaps.argmax()]).name} (a gap of {gaps.max():.4g} mm, "
            f"where others are {gaps.min():.4g} mm). Export the whole series again, at one slice spacing."
        )
    return (positions[-1] - positions[0]) / len(gaps)


def read_series(folder: Path) -> Volume:
    reader = sitk.ImageSeriesReader()
    series = reader.GetGDCMSeriesIDs(str(folder))
    if len(series) > 1:
        raise InputError(f"{folder}: holds {len(series)} DICOM series. Put each in a folder of its own.")
    files = list(reader.GetGDCMSeriesFileNames(str(folder)))
    for file in dicom_files(folder):
        if str(file) not in files:
            raise InputError(f"{file}: is a damaged DICOM file, or not an image. Export it again, or move it away.")
    slices = [_opened(file) for file in files]
    check_size(folder, (*slices[0].GetSize(), len(files)))
    if len(files) == 1:
        return _volume(folder, slices[0].Execute())
    step = _slice_step(folder, files, np.array([one.GetOrigin() for one in slices]))
    reader.SetFileNames(files)
    reader.SetOutputPixelType(sitk.sitkFloat32)  # each slice may have its own scale, and ITK would go by the first
    return _volume(folder, reader.Execute(), step)
