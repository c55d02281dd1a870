import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from medpy.metric import binary
from scipy import ndimage

from warpseg.metrics.distances import Score, score_labels
from warpseg.metrics.transunet import score_as_transunet


def assert_equals_medpy(predicted, true, spacing):
    scores = score_labels(predicted, true, np.array(spacing), 2.0)
    for label in np.intersect1d(predicted[predicted > 0], true):
        ours, theirs, score = predicted == label, true == label, scores[label]
        expected = binary.dc(ours, theirs), binary.hd95(ours, theirs, spacing), binary.assd(ours, theirs, spacing)
        assert (score.dice, score.hd95, score.assd) == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 9999), st.tuples(*[st.integers(1, 14)] * 3), st.tuples(*[st.floats(0.3, 8)] * 3))
def test_equals_medpy_on_random_blobs(seed, shape, spacing):
    noise = np.random.default_rng(seed).normal(size=(2, 3, *shape))
    predicted, true = ndimage.gaussian_filter(noise, (0, 0, 1, 1, 1)).argmax(1).astype(np.uint8)
    assert_equals_medpy(predicted, np.asfortranarray(true), spacing)


def test_equals_medpy_on_real_labels(real):
    first, second = (nib.load(real / f"chaos_mr/test/labels/chaos_{n}.nii.gz") for n in ("08", "33"))
    assert_equals_medpy(np.asarray(first.dataobj), np.asarray(second.dataobj), [1.25, 1.25, 7.7])


def test_surface_dice_by_hand():
    true = np.zeros((8, 1, 1), np.uint8)
    true[:4] = 1
    predicted = np.roll(true, 2)  # each way, two points coincide, one is 1.5 mm off and one 3 mm
    scores = [score_labels(predicted, true, np.array([1.5, 1, 1]), tolerance)[1].nsd for tolerance in (1, 1.5, 3)]
    assert scores == [0.5, 0.75, 1]


def test_missed_invented_and_absent_organs():
    predicted, true = np.zeros((2, 3, 4, 6), np.uint8)
    true[0, 0, 0], predicted[1, 1, 1] = 1, 3
    assert score_labels(predicted, true, np.array([1, 1, 2]), 2) == {
        1: Score(0, 13, 13, 0, "missed"),
        3: Score(0, 13, 13, 0, "invented"),
    }
    legacy = score_as_transunet(predicted, true, [1, 2, 3])
    assert [(score.dice, score.hd95) for score in legacy.values()] == [(0, 0), (0, 0), (1, 0)]


def test_transunet_protocol_is_medpy_in_voxels():
    predicted, true = np.zeros((2, 20, 20, 9), np.uint8)
    predicted[2:9, 3:12, 1:5], true[4:15, 5:11, 2:8] = 1, 1
    score = score_as_transunet(predicted, true, [1])[1]
    assert (score.dice, score.hd95) == (binary.dc(predicted, true), binary.hd95(predicted, true))
