import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from support import ORIENTATIONS, save
from warpseg import InputError
from warpseg.volumes.intensity import Channel
from warpseg.volumes.nifti import encode_nifti
from warpseg.volumes.pieces import centred_patch, keep_largest
from warpseg.volumes.planes import Slicing
from warpseg.volumes.preparation import Preparation, PreparedScan
from warpseg.volumes.read import read_labels, read_volume
from warpseg.volumes.resize import resize, resize_labels, resize_votes
from warpseg.volumes.volume import Volume, header_for


@st.composite
def images(draw):
    shape, spacing = draw(st.tuples(*[st.integers(1, 9)] * 3)), draw(st.tuples(*[st.floats(0.3, 9)] * 3))
    tilt = Rotation.from_rotvec(draw(st.tuples(*[st.floats(-0.3, 0.3)] * 3))).as_matrix()
    voxels = np.random.default_rng(draw(st.integers(0, 99))).integers(4, size=shape, dtype=np.uint8)
    image = nib.Nifti1Image(voxels, nib.affines.from_matvec(tilt * spacing, [10, -20, 30]))
    return image.as_reoriented(draw(st.sampled_from(ORIENTATIONS)))


def volume(voxels, affine):
    return Volume(Path("scan"), np.asarray(voxels)[..., None], affine, header_for(affine))


@given(images())
def test_reading_slicing_and_writing_is_the_identity(image):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.nii.gz"), Path(folder, "out.nii.gz")
        nib.save(image, source)
        scan = read_volume(source)
        slicing = Slicing(scan)
        target.write_bytes(encode_nifti(slicing.join(slicing.cut(scan.voxels)), scan.header))
        assert np.array_equal(nib.load(target).dataobj, image.dataobj)
        assert np.array_equal(nib.load(target).affine, nib.load(source).affine)


@given(images(), st.sampled_from(ORIENTATIONS))
def test_another_orientation_is_the_same_volume(image, orientation):
    first, second = (volume(one.dataobj, one.affine) for one in (image, image.as_reoriented(orientation)))
    assert np.array_equal(second.on_grid_of(first), first.voxels)
    assert np.array_equal(Slicing(first).cut(first.voxels), Slicing(second).cut(second.voxels))


@given(images(), st.floats(0.1, 0.2))
def test_labels_come_back_from_the_networks_grid(image, spacing):
    scan = volume(image.dataobj, image.affine)
    prepared = PreparedScan(scan, Preparation([Channel([], None, True)], ["axial"], spacing / 2, "mm", 1, [32, 32]))
    labels = prepared.labels(scan.voxels, slice(None))[:, 0]
    assert np.array_equal(prepared.restore(labels, np.ones(labels.shape)), scan.voxels)


@given(st.tuples(*[st.integers(1, 12)] * 2), st.tuples(*[st.integers(12, 50)] * 2), st.integers(2, 5))
def test_votes_equal_interpolated_logits_when_the_losers_tie(old, new, classes):
    random = np.random.default_rng(0)
    labels, margins = random.integers(classes, size=old), random.uniform(0.1, 9, old)
    logits = torch.from_numpy((labels == np.arange(classes)[:, None, None]) * margins)
    expected = torch.nn.functional.interpolate(logits[None], new, mode="bilinear")[0].argmax(0)
    assert np.array_equal(resize_votes(labels, margins, new), expected)


@given(st.tuples(*[st.integers(4, 40)] * 4))
def test_resizing_equals_torchs_and_scipys(sizes):
    slices, shape = np.random.default_rng(0).random((2, 1, *sizes[:2]), np.float32), sizes[2:]
    smooth = torch.nn.functional.interpolate(torch.from_numpy(slices), shape, mode="bilinear", antialias=True)
    assert np.allclose(resize(slices, shape), smooth, atol=1e-4)
    zoomed = ndimage.zoom(slices[0, 0], np.divide(shape, sizes[:2]), order=3, mode="mirror")
    assert np.allclose(resize(slices, shape, spline=True)[0, 0], zoomed, atol=1e-4)


def test_published_label_resizing_equals_scipys():
    labels = np.random.default_rng(0).integers(9, size=(224, 224))
    zoomed = ndimage.zoom(labels, 512 / 224, order=0, mode="nearest")
    assert np.array_equal(resize_labels(labels, (512, 512), spline=True), zoomed)


@pytest.mark.parametrize(
    ("spacing", "known", "plane"),
    [
        ((5, 1, 1), ["axial", "sagittal"], "sagittal"),
        ((1, 5, 1), ["coronal"], "coronal"),
        ((1, 5, 1), ["axial"], "axial"),
        ((1, 1, 1), ["sagittal"], "sagittal"),
        ((1.2, 1, 1), ["axial", "sagittal"], "axial"),
    ],
)
def test_the_plane_is_the_scans_own_if_the_model_knows_it(spacing, known, plane):
    assert Slicing(volume(np.zeros((4, 5, 6)), np.diag([*spacing, 1.0])), known).plane == plane


def test_rounding_is_the_same_space_but_a_shift_or_a_mirror_is_not():
    voxels, affine = (
        np.zeros((512, 512, 2), np.uint8),
        nib.affines.from_matvec(np.diag([0.78125, 0.78125, 3]), [9.123] * 3),
    )
    scan = volume(voxels, affine)
    assert volume(voxels, affine.round(2)).on_grid_of(scan).shape == scan.voxels.shape
    for change in (nib.affines.from_matvec(np.eye(3), [0.5, 0, 0]), np.diag([-1, 1, 1, 1]), np.diag([1, 1, 1.1, 1])):
        with pytest.raises(InputError, match="same space"):
            volume(voxels, affine @ change).on_grid_of(scan)


@pytest.mark.parametrize(("margin", "kept"), [(1, [1, 1, 0, 0]), (3, [0, 0, 0, 1])])
def test_single_piece_labels_keep_the_piece_with_most_evidence(margin, kept):
    labels = np.array([[[1, 1, 0, 1, 0, 2, 2, 0, 2]]], np.uint8)
    keep_largest(labels, [1], labels * 0, np.array([[[1, 1, 1, margin, 1, 1, 1, 1, 1]]], np.uint8))
    assert labels.ravel().tolist() == [*kept, 0, 2, 2, 0, 2]


def test_a_stray_goes_to_its_second_choice_only_if_that_joins_the_organ():
    labels = np.array([[[1, 1, 0, 2, 1, 2, 2, 0, 1]]], np.uint8)
    keep_largest(labels, [1, 2], np.where(labels == 1, 2, 1), np.ones_like(labels))
    assert labels.ravel().tolist() == [1, 1, 0, 2, 2, 2, 2, 0, 0]


def test_the_second_look_is_centred_on_the_labels_and_stays_inside():
    labels = np.zeros((9, 40, 30), np.uint8)
    assert centred_patch(labels, [16, 16]) is None
    labels[3, 18, 27], labels[5, 25, 29] = 1, 2
    assert centred_patch(labels, [16, 16]) == np.s_[2:7, 14:30, 14:30]
    assert centred_patch(labels, [16, 32]) == np.s_[2:7, 14:30, 0:32]
    assert centred_patch(labels, [40, 32]) is None


def test_labels_saved_as_scaled_integers_are_whole_again(tmp_path):
    labels = np.arange(8).reshape(2, 2, 2)
    image = nib.Nifti1Image(labels.astype(float), np.eye(4))
    image.set_data_dtype(np.uint8)
    nib.save(image, tmp_path / "scaled.nii")
    assert np.array_equal(read_labels(tmp_path / "scaled.nii").voxels[..., 0], labels)


def test_spacing_in_metres_or_beside_a_unit_sform(tmp_path):
    metres = nib.Nifti1Image(np.ones((2, 2, 2), np.uint8), np.diag([0.001, 0.002, 0.005, 1]))
    metres.header.set_xyzt_units("meter")
    nib.save(metres, tmp_path / "metres.nii")
    acdc = nib.load(save(tmp_path / "plain.nii", np.ones((2, 2, 2), np.uint8), np.diag([-1, -1, 1, 1])))
    acdc.header["pixdim"][1:4] = 1, 2, 5
    nib.save(acdc, tmp_path / "acdc.nii")
    for name in ("metres.nii", "acdc.nii"):
        assert read_volume(tmp_path / name).spacing == pytest.approx([1, 2, 5])


def test_nan_in_a_label_map_is_background(tmp_path):
    labels = read_labels(save(tmp_path / "nan.nii", np.array([[[np.nan, 1]]]), np.eye(4)))
    assert labels.voxels.ravel().tolist() == [0, 1]
