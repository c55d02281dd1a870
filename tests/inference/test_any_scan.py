"""However a scan is saved, it gets the same mask, on its own grid."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from support import ORIENTATIONS, abdomen, load, save, save_dicom, warpseg


@pytest.fixture(scope="module", params=["phantom", "real"])
def case(request, run, tmp_path_factory):
    """A clean scan, and its mask."""
    folder = tmp_path_factory.mktemp("clean")
    if request.param == "real":
        source = nib.load(request.getfixturevalue("real") / "ct_hu/example_ct_sm.nii.gz").slicer[:, :, 8:20]
        voxels, affine = np.asarray(source.dataobj), source.affine
    else:
        voxels, _, affine = abdomen(9)
    voxels[:2] = voxels.min()
    scan = save(folder / "clean.nii.gz", voxels, affine)
    warpseg("segment", run, scan, "-o", folder / "masks")
    mask = load(folder / "masks/clean.nii.gz")
    assert len(np.unique(mask)) > 2
    return scan, mask


def test_all_48_orientations(case, run, tmp_path):
    scan, mask = case
    for index, orientation in enumerate(ORIENTATIONS):
        nib.save(nib.load(scan).as_reoriented(orientation), tmp_path / f"{index}.nii")
    warpseg("segment", run, tmp_path, "-o", tmp_path / "masks")
    for index, orientation in enumerate(ORIENTATIONS):
        written = nib.load(tmp_path / f"masks/{index}.nii.gz")
        assert np.array_equal(written.dataobj, nib.apply_orientation(mask, orientation))
        assert np.array_equal(written.affine, nib.load(tmp_path / f"{index}.nii").affine)


def nifti_variants(voxels, affine):
    def forms(qform, sform):
        image = nib.Nifti1Image(voxels, None)
        image.header.set_zooms(nib.affines.voxel_sizes(affine))
        image.set_qform(qform, int(qform is not None))
        image.set_sform(sform, 2 * (sform is not None))
        return image

    oblique = nib.affines.from_matvec(Rotation.from_rotvec([0.2, -0.1, 0.15]).as_matrix()) @ affine
    shear = np.eye(4)
    shear[1, 2] = 0.003
    scaled = nib.Nifti1Image(((voxels + 2000) * 2).astype(np.uint16), affine)
    scaled.header.set_slope_inter(0.5, -2000)
    holes = voxels.astype(np.float32)
    holes[0] = np.nan
    return {
        "oblique.nii.gz": nib.Nifti1Image(voxels, oblique),
        "sheared.nii.gz": forms(affine, shear @ affine),
        "qform.nii": forms(affine, None),
        "sform.nii": forms(None, affine),
        "disagreeing.nii": forms(np.diag([-1, -1, 1, 1]) @ oblique, affine),
        "scaled.nii": scaled,
        "big-endian.nii": nib.Nifti1Image(voxels.astype(">i2"), affine, nib.Nifti1Header(endianness=">")),
        "double.nii": nib.Nifti1Image(voxels.astype(float), affine),
        "two.nii.gz": nib.Nifti2Image(voxels, affine),
        "pair.hdr": nib.Nifti1Pair(voxels, affine),
        "fourth.nii": nib.Nifti1Image(voxels[..., None], affine),
        "holes.nii": nib.Nifti1Image(holes, affine),
        "José's scan #2, v1.0.NII.GZ": nib.Nifti1Image(voxels, affine),
    }


def assert_overlays_in_itk(mask, scan):
    for geometry in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(sitk.ReadImage(mask), geometry)() == pytest.approx(getattr(scan, geometry)(), abs=1e-3), mask


def test_kinds_of_nifti_among_stray_files(case, run, tmp_path):
    scan, mask = case
    variants = nifti_variants(load(scan), nib.load(scan).affine)
    for name, image in variants.items():
        nib.save(image, tmp_path / name)
    for stray in ("._two.nii.gz", ".DS_Store", "Thumbs.db", "notes.txt", "two.json"):
        (tmp_path / stray).write_text("stray")
    warpseg("segment", run, tmp_path, "-o", tmp_path / "masks")
    assert len(list(tmp_path.glob("masks/*.nii.gz"))) == len(variants)
    for name in variants:
        written = tmp_path / "masks" / (name.removesuffix(".gz").removesuffix(".GZ")[:-4] + ".nii.gz")
        assert np.array_equal(load(written), mask), name
        assert nib.load(written).get_data_dtype() == np.uint8
        assert np.allclose(nib.load(written).affine, nib.load(tmp_path / name).affine, atol=1e-4), name
        if name not in ("two.nii.gz", "fourth.nii"):  # ITK cannot read the one, and gives the other four axes
            assert_overlays_in_itk(written, sitk.ReadImage(tmp_path / name))


@pytest.mark.parametrize("name", ["scan.nrrd", "scan.nhdr", "scan.MHA", "scan.mhd", "scan"])
def test_itk_formats_and_dicom(case, run, tmp_path, name):
    scan, mask = case
    image = sitk.ReadImage(scan)
    if name == "scan":  # DICOM stacks are right-handed
        axes = [np.linalg.det(np.reshape(image.GetDirection(), (3, 3))) < 0, False, False]
        image, mask = sitk.Flip(image, list(map(bool, axes))), np.flip(mask, np.flatnonzero(axes))
        (save_dicom(tmp_path / name / "study/series", image) / "readme.txt").write_text("stray")
    else:
        sitk.WriteImage(image, tmp_path / name.lower())
        (tmp_path / name.lower()).rename(tmp_path / name)
    warpseg("segment", run, tmp_path, "-o", tmp_path / "masks")
    assert np.array_equal(load(tmp_path / "masks/scan.nii.gz"), mask)
    assert_overlays_in_itk(tmp_path / "masks/scan.nii.gz", image)


def test_time_series_and_single_slice(case, run, tmp_path):
    scan, mask = case
    voxels, affine = load(scan), nib.load(scan).affine
    save(tmp_path / "series.nii", np.stack([voxels, voxels[..., ::-1]], 3), affine)
    save(tmp_path / "flat.nii", voxels[..., 5], affine)
    save(tmp_path / "thin.nii", voxels[..., 5:6], affine)
    save(tmp_path / "repeated.nii", voxels[..., [5] * 4], affine)  # its largest pieces and its centre are the slice's
    warpseg("segment", run, tmp_path, "-o", tmp_path / "masks")
    assert np.array_equal(load(tmp_path / "masks/series.nii.gz"), np.stack([mask, mask[..., ::-1]], 3))
    flat, thin = load(tmp_path / "masks/flat.nii.gz"), load(tmp_path / "masks/thin.nii.gz")
    assert flat.shape == voxels.shape[:2]
    assert np.array_equal(flat, thin[..., 0])
    assert flat.any()
    assert np.mean(flat == load(tmp_path / "masks/repeated.nii.gz")[..., 2]) > 0.999  # batches round differently


def test_analyze_overlays_in_both_readers_and_mixed_case_is_read(case, run, tmp_path):
    scan = nib.load(case[0])
    to_las = nib.orientations.ornt_transform(nib.io_orientation(scan.affine), nib.orientations.axcodes2ornt("LAS"))
    las = scan.as_reoriented(to_las)
    nib.save(nib.AnalyzeImage(np.asarray(las.dataobj), las.affine), tmp_path / "old.hdr")
    (tmp_path / "Mixed.Nii.Gz").write_bytes(case[0].read_bytes())
    warpseg("segment", run, tmp_path, "-o", tmp_path / "masks")
    assert np.array_equal(load(tmp_path / "masks/Mixed.nii.gz"), case[1])
    assert np.array_equal(load(tmp_path / "masks/old.nii.gz"), nib.apply_orientation(case[1], to_las))
    assert np.allclose(nib.load(tmp_path / "masks/old.nii.gz").affine, nib.load(tmp_path / "old.hdr").affine)
    assert_overlays_in_itk(tmp_path / "masks/old.nii.gz", sitk.ReadImage(tmp_path / "old.hdr"))


def test_a_dicom_series_given_as_the_current_folder(run, tmp_path, monkeypatch):
    monkeypatch.chdir(save_dicom(tmp_path / "series", sitk.GetImageFromArray(abdomen(0)[0].T)))
    warpseg("segment", run, ".", "-o", tmp_path / "masks")
    assert load(tmp_path / "masks/series.nii.gz").shape == (48, 40, 10)
