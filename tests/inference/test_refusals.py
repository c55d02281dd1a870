import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from support import abdomen, load, make_data, save, save_dicom, train, warpseg


@pytest.fixture
def scan(tmp_path):
    voxels, _, affine = abdomen(9)
    return save(tmp_path / "scans/good.nii.gz", voxels, affine)


@pytest.fixture
def series(scan, tmp_path):
    return save_dicom(tmp_path / "series", sitk.Flip(sitk.ReadImage(scan), [True, False, False]))


@pytest.mark.parametrize("ending", ["nii.gz", "nii", "nrrd", "mha"])
@pytest.mark.parametrize("damage", [lambda content: content[:-4000], lambda _: b"<html>Sign in</html>", lambda _: b""])
def test_truncated_or_foreign_file(run, scan, tmp_path, refused, ending, damage):
    bad = tmp_path / f"bad.{ending}"
    sitk.WriteImage(sitk.ReadImage(scan), bad)
    bad.write_bytes(damage(bad.read_bytes()))
    refused("segment", run, bad, "-o", tmp_path / "out", saying=[bad, "truncated, damaged or not a scan", "again"])


def test_a_flipped_bit(run, scan, tmp_path, refused):
    content = bytearray(gzip.compress(gzip.decompress(scan.read_bytes()), 0))
    content[5000] ^= 1
    scan.write_bytes(content)
    refused("segment", run, scan, "-o", tmp_path / "out", saying=[scan, "damaged"])


@pytest.mark.parametrize(("shape", "cause"), [((30000,) * 3, "over the limit"), ((1024, 1024, 4000), "shorter")])
def test_header_that_claims_too_much(run, tmp_path, refused, shape, cause):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(2000)))
    refused("segment", run, tmp_path / "huge.nii.gz", "-o", tmp_path / "out", saying=["huge.nii.gz", cause])


def test_no_scans(run, scan, tmp_path, refused):
    refused("segment", run, tmp_path, "-o", tmp_path / "out", saying=["holds no scans", scan.parent])
    refused("segment", run, tmp_path / "absent", "-o", tmp_path / "out", saying=["absent: does not exist"])


def test_dicom_with_a_slice_missing(run, series, tmp_path, refused):
    (series / "1.2.3-4.dcm").unlink()
    refused("segment", run, series, "-o", tmp_path / "out", saying=[series, "slice is missing after 1.2.3-3.dcm"])


@pytest.mark.parametrize("kept", [200, -1000])
def test_dicom_with_its_last_slice_truncated(run, series, tmp_path, refused, kept):
    last = series / "1.2.3-9.dcm"
    last.write_bytes(last.read_bytes()[:kept])
    refused("segment", run, series, "-o", tmp_path / "out", saying=[series, "damaged"])


def test_dicom_with_two_series(run, scan, series, tmp_path, refused):
    save_dicom(series, sitk.ReadImage(scan), "1.2.4")
    refused("segment", run, series, "-o", tmp_path / "out", saying=["2 DICOM series"])


def test_wrong_modality(run, scan, tmp_path, refused):
    def as_mr(image, labels, affine):
        return image.clip(-200) + 200, labels, affine

    mr = make_data(tmp_path / "mr", change=as_mr)
    mr_run, out = train(mr, tmp_path / "run"), tmp_path / "out"
    refused("segment", mr_run, scan, "-o", out, saying=[scan, "CT", "trained on MR", "--any_modality"])
    refused("segment", run, mr / "images/a.nii.gz", "-o", out, saying=["not in Hounsfield units", "--any_modality"])
    warpseg("segment", mr_run, scan, "-o", out, "--any_modality")
    assert load(out / scan.name).shape == load(scan).shape


def test_never_overwrites_what_is_not_its_own(run, scan, tmp_path, refused):
    out = tmp_path / "out"
    refused("segment", run, scan, "-o", scan.parent, saying=[scan, "is an input"])
    refused("segment", run, scan, "-o", scan, saying=[scan, "is a file"])
    warpseg("segment", run, scan, "-o", out)
    warpseg("segment", run, scan, "-o", out)  # its own mask, unchanged, may be replaced
    corrected = load(out / scan.name)
    corrected[0, 0, 0] = 1
    save(out / scan.name, corrected, nib.load(scan).affine)
    refused("segment", run, scan, "-o", out, saying=[out / scan.name, "has changed since"])
    truth = save(tmp_path / "labels" / scan.name, corrected, np.eye(4))
    refused("segment", run, scan, "-o", truth.parent, saying=[truth, "did not write it"])


@pytest.mark.parametrize("name", ["other/good.nii.gz", "scans/GOOD.nii"])
def test_two_scans_with_one_mask_name(run, scan, tmp_path, refused, name):
    twin = save(tmp_path / name, load(scan), nib.load(scan).affine)
    refused("segment", run, scan, twin, "-o", tmp_path / "out", saying=[scan, twin, "would overwrite"])


def test_one_bad_file_costs_the_others_nothing(run, scan, tmp_path, capsys):
    (scan.parent / "bad.nii.gz").write_text("no scan")
    with pytest.raises(SystemExit, match="1"):
        warpseg("segment", run, scan.parent, "-o", tmp_path / "out")
    assert "bad.nii.gz" in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("out/*.gz")] == ["good.nii.gz"]
