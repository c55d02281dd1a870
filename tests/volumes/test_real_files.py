import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from warpseg.volumes.find import find_scans
from warpseg.volumes.intensity import CT, MR, RESCALED_CT, modality, sample
from warpseg.volumes.nifti import encode_nifti
from warpseg.volumes.read import read_volume


def itk_image(path):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(path) if path.is_dir() else path)


def test_every_awkward_file_is_read_and_written_rightly(real, tmp_path):
    scans = find_scans(real / "formats") + find_scans(real / "ct_hu")
    assert len(scans) == 13
    for path in scans:
        scan, theirs = read_volume(path), itk_image(path)
        (tmp_path / "mask.nii.gz").write_bytes(encode_nifti(np.ones_like(scan.voxels, np.uint8), scan.header))
        if path.is_dir() or path.suffix == ".nrrd":
            expected = sitk.GetArrayFromImage(theirs).T
        else:
            expected = nib.load(path).get_fdata()
            expected[np.isnan(expected)] = np.nanmin(expected)
            assert np.allclose(nib.load(tmp_path / "mask.nii.gz").affine, nib.load(path).affine), path
        assert np.allclose(scan.voxels.reshape(expected.shape), expected, atol=1e-3), path
        mask = itk_image(tmp_path / "mask.nii.gz")
        assert mask.GetSize() == theirs.GetSize()
        for geometry in ("GetOrigin", "GetSpacing", "GetDirection"):
            assert getattr(mask, geometry)() == pytest.approx(getattr(theirs, geometry)(), abs=1e-3), path


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("ct_hu/example_ct*", CT),
        ("ct_hu/dicom_series", CT),
        ("btcv_ct/images/*", RESCALED_CT),
        ("chaos_mr/*/images/*", MR),
        ("formats/*anat*", MR),
        ("formats/avg152*", MR),
        ("formats/example4d*", MR),
    ],
)
def test_modality(real, pattern, kind):
    assert {modality(sample(read_volume(path).voxels)[0]) for path in real.glob(pattern)} == {kind}


def test_modality_of_altered_ct(real):
    values = sample(read_volume(real / "ct_hu/example_ct.nii.gz").voxels)[0]
    assert modality(values.clip(-125, 275)) == CT
    assert modality(values + 1024) == RESCALED_CT
    assert modality((values.clip(-125, 275) + 125) / 400) == RESCALED_CT
    assert modality((values - values.mean()) / values.std()) != CT


def test_mr_stays_mr_at_any_gain(real):
    for name in (
        "formats/example4d.nii.gz",
        "formats/someones_anatomy.nii.gz",
        "chaos_mr/train/images/chaos_01.nii.gz",
    ):
        values = sample(read_volume(real / name).voxels)[0]
        assert {modality(values * gain) for gain in np.geomspace(0.5, 30, 100)} == {MR}, name
