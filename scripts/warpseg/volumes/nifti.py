"""NIfTI and Analyze files, in and out."""

from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.affines import voxel_sizes
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener

from warpseg.errors import InputError
from warpseg.volumes.volume import NO_SPACING, Volume, check_size

_GEOMETRY = ("dim", "pixdim", "xyzt_units", "qform_", "sform_", "quatern_", "qoffset_", "srow_")
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # per metre and per micron, by NIfTI's unit code
_BEST_COMPRESSION = 1100  # deflate cannot do better


def _voxels(proxy: ArrayProxy) -> np.ndarray:
    file = Path(proxy.file_like)
    compressed = file.suffix.lower() == ".gz"
    if np.prod(proxy.shape) * proxy.dtype.itemsize > file.stat().st_size * (_BEST_COMPRESSION if compressed else 1):
        raise EOFError("it is shorter than its header says")
    with igzip.open(file) if compressed else file.open("rb") as stream:
        stream.seek(proxy.offset)
        voxels = np.empty(proxy.shape, proxy.dtype, order="F")
        content = voxels.reshape(-1, order="F").view(np.uint8).data
        for start in range(0, len(content), 1 << 24):  # in pieces, since gzip holds a copy of each
            piece = content[start : start + (1 << 24)]
            if stream.readinto(piece) < len(piece):
                raise EOFError("it is shorter than its header says")
        stream.read(1)  # gzip verifies its checksum only at the end
    if (proxy.slope, proxy.inter) != (1, 0):
        voxels = voxels.astype(np.float32)
        voxels *= proxy.slope
        voxels += proxy.inter
    return voxels


def _open(path: Path) -> object:
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        return nib.load(path)
    with ImageOpener(path) as file:  # nib.load would respell a name like Scan.Nii.Gz
        kind = nib.Nifti2Image if nib.Nifti2Header.may_contain_header(file.read(540)) else nib.Nifti1Image
    return kind.from_file_map(kind.make_file_map({"image": str(path)}))


def read_nifti(path: Path) -> Volume:
    image = _open(path)
    assert isinstance(image, nib.AnalyzeImage), "it holds no volume"
    check_size(path, image.shape)
    if image.get_data_dtype().kind not in "iuf":
        raise InputError(f"{path}: holds colour or complex voxels. Save it with one real number per voxel.")
    if sum(n > 1 for n in image.shape[3:]) > 1:
        raise InputError(f"{path}: has more than four axes, {image.shape}. Save each series as a file of its own.")
    voxels = _voxels(image.dataobj).reshape(*(*image.shape, 1, 1)[:3], -1, order="F")
    if not isinstance(image, nib.Nifti1Pair):
        from warpseg.volumes.itk import header_as_itk_sees

        # The two libraries place Analyze differently. ITK prefers the qform to an aligned sform, nibabel the sform.
        header = header_as_itk_sees(path)
        header.set_sform(image.affine, "aligned")
        return Volume(path, voxels, image.affine, header, oriented=False)

    # Both forms are copied as they are: where they disagree, each reader then picks the same one for scan and mask.
    header = nib.Nifti1Header()
    for field in header:
        if field.startswith(_GEOMETRY):
            header[field] = image.header[field]
    header["descrip"] = NO_SPACING if image.header["descrip"] == NO_SPACING else b""
    affine = image.affine.copy()
    if np.allclose(voxel_sizes(affine), 1):  # ACDC's sform, for one, has directions alone
        affine[:3, :3] *= np.abs(header["pixdim"][1:4])
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    return Volume(path, voxels, affine, header, oriented=bool(header["sform_code"] or header["qform_code"]))


def encode_nifti(voxels: np.ndarray, header: nib.Nifti1Header, scale: float = 1.0) -> bytes:
    """The content of a .nii.gz file. A fourth axis of length one is dropped, and a 2-D scan's mask is 2-D."""
    axes = 4 if voxels.shape[3] > 1 else 2 if header["dim"][0] == 2 else 3
    image = nib.Nifti1Image(voxels.reshape(voxels.shape[:axes]), None, header)
    image.set_data_dtype(voxels.dtype)
    image.header.set_slope_inter(scale, 0)
    return igzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
