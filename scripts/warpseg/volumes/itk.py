"""DICOM, NRRD and MetaImage, through SimpleITK."""

from pathlib import Path

import nibabel as nib
import numpy as np
import SimpleITK as sitk

from warpseg.errors import InputError
from warpseg.volumes.find import dicom_files, dicom_folders
from warpseg.volumes.volume import Volume, check_size, header_for

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

sitk.ProcessObject.SetGlobalWarningDisplay(False)


def _affine(image: sitk.Image | sitk.ImageFileReader) -> np.ndarray:
    axes = image.GetDimension()
    steps, spatial = np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing(), min(axes, 3)
    affine = np.eye(4)
    affine[:spatial, :spatial], affine[:spatial, 3] = steps[:spatial, :spatial], image.GetOrigin()[:spatial]
    return _LPS_TO_RAS @ affine


def _volume(path: Path, image: sitk.Image, slice_step: np.ndarray | None = None) -> Volume:
    if image.GetPixelID() == sitk.sitkVectorUInt8 and image.GetNumberOfComponentsPerPixel() in (3, 4):
        raise InputError(f"{path}: holds colour voxels. Save it with one real number per voxel.")
    affine, size = _affine(image), image.GetSize()
    header = header_for(affine)
    header["dim"][0] = len(size)
    header["pixdim"][4] = (*image.GetSpacing(), 1, 1)[3]
    if slice_step is not None:  # a tilted gantry shears the stack, which ITK and the qform cannot express
        affine[:3, 2] = _LPS_TO_RAS[:3, :3] @ slice_step
        header.set_sform(affine, "scanner")
    voxels = sitk.GetArrayFromImage(image).reshape(*size[::-1], -1)
    voxels = np.moveaxis(voxels.T, 0, -1).reshape(*(*size, 1)[:3], -1)
    oriented = path.suffix.lower() not in (".nrrd", ".nhdr") or image.HasMetaDataKey("NRRD_space")
    return Volume(path, voxels, affine, header, oriented)


def _opened(file: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(file))
    if file.suffix.lower() in (".mha", ".mhd"):  # ITK knows these endings in lower case alone
        reader.SetImageIO("MetaImageIO")
    reader.ReadImageInformation()
    return reader


def header_as_itk_sees(path: Path) -> nib.Nifti1Header:
    return header_for(_affine(_opened(path)))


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
    """The slices may lie deeper, as in patient/study/series."""
    first, *others = [folder] if any(dicom_files(folder)) else dicom_folders(folder)
    if others:
        raise InputError(f"{folder}: holds {1 + len(others)} folders of DICOM slices. Give one, such as {first}.")
    folder = first
    reader = sitk.ImageSeriesReader()
    series = reader.GetGDCMSeriesIDs(str(folder))
    if len(series) > 1:
        raise InputError(f"{folder}: holds {len(series)} DICOM series. Put each in a folder of its own.")
    files = list(reader.GetGDCMSeriesFileNames(str(folder)))
    names = {Path(file).name for file in files}
    for file in dicom_files(folder):
        if file.name not in names:
            raise InputError(f"{file}: is a damaged DICOM file, or not an image. Export it again, or move it away.")
    slices = [_opened(Path(file)) for file in files]
    check_size(folder, (*slices[0].GetSize(), len(files)))
    if len(files) == 1:
        return _volume(folder, slices[0].Execute())
    step = _slice_step(folder, files, np.array([one.GetOrigin() for one in slices]))
    reader.SetFileNames(files)
    reader.SetOutputPixelType(sitk.sitkFloat32)  # each slice may have its own scale, and ITK would go by the first
    return _volume(folder, reader.Execute(), step)
