import colorsys

import numpy as np
import pytest
import scipy.ndimage
import torch
from hypothesis import given
from hypothesis import strategies as st

import warpseg as w
from warpseg.datasets.plan import Plan
from warpseg.datasets.selection import ImagePlan
from warpseg.volumes.preparation import Preparation


def plan(planes=("axial",), unit="mm"):
    labels = {0: "background", 1: "liver", 4: "Right kidney", 7: "left kidney"}
    return Plan(labels, None, [], Preparation([], list(planes), 1.0, unit, 1.0, [8, 8]))


EQUIVARIANT = [
    w.RandomAffine(),
    w.RandomAffine([10, 12]),
    w.RandomTurn(),
    w.QuarterTurn(),
    w.RandomShift(0.3),
    w.RandomCrop(),
    w.Mirror(pairs=[], plan=plan()),
    w.ConfidenceElastic("standard", knot_spacing=8),
]
INVARIANT = [
    w.RandomIntensity(),
    w.Brighten(),
    w.ColourJitter(),
    w.GaussianNoise(),
    w.RandomBlur(share=1),
    w.LowResolution(share=1),
    w.RandomContrast(),
]


def name(transform):
    return type(transform).__name__


@pytest.mark.parametrize("transform", EQUIVARIANT, ids=name)
@given(st.integers(12, 30), st.integers(12, 30), st.integers(0, 10**6))
def test_image_and_label_move_together(transform, rows, columns, seed):
    """The image shows each pixel's position, and the label numbers the pixels."""
    torch.manual_seed(seed)
    image = torch.tensor(np.indices((rows, columns))).float().expand(16, -1, -1, -1)
    label = torch.arange(rows * columns).view(1, 1, rows, columns).expand(16, -1, -1, -1)
    if isinstance(transform, w.Mirror):
        transform.partners = torch.arange(rows * columns)
    after = transform({"image": image, "label": label, "confidence": label.float()})
    source = torch.cat([after["label"] // columns, after["label"] % columns], 1)
    inside = ((source > 0) & (source < torch.tensor([rows, columns])[:, None, None] - 1)).all(1)
    assert transform.moves_labels
    assert not after["label"].equal(label)
    assert (after["image"] - source).abs().amax(1)[inside].max() <= 0.501
    assert after["confidence"].equal(after["label"].float())


@pytest.mark.parametrize("transform", INVARIANT, ids=name)
def test_the_others_change_the_image_alone_and_know_no_other_sample(transform):
    def changed(image):
        torch.manual_seed(0)
        return transform({"image": image, "label": label})

    image, label = torch.rand(8, 3, 14, 10) * 2 - 1, torch.randint(-1, 3, (8, 1, 14, 10))
    after = changed(image.clone())
    assert not transform.moves_labels
    assert after["label"] is label
    assert (after["image"] - image).abs().mean() > 0.01
    torch.testing.assert_close(changed(torch.cat([image[:7], -image[7:]]))["image"][:7], after["image"][:7])


def test_a_crop_is_a_part_of_the_image_at_a_finer_spacing():
    torch.manual_seed(0)
    ramp = torch.arange(40.0).expand(100, 1, 40, 40)
    after = w.RandomCrop(0.5)({"image": ramp, "spacing": torch.full((100, 2), 2.0)})
    slope = after["image"][:, 0, 0].diff()[:, 1:-1]
    torch.testing.assert_close(slope, after["spacing"][:, :1].expand_as(slope) / 2, atol=1e-4, rtol=0)
    assert 0.5 <= slope.min() < 0.55 < 0.95 < slope.max() <= 1


def test_blur_is_scipys():
    image = torch.rand(1, 1, 30, 24)
    torch.manual_seed(0)
    sigma = 2 * torch.rand(1).item()
    torch.manual_seed(0)
    ours = w.RandomBlur(2, share=1)({"image": image})["image"][0, 0]
    theirs = scipy.ndimage.gaussian_filter(image[0, 0].numpy(), sigma, truncate=6)
    np.testing.assert_allclose(ours[6:-6, 6:-6], theirs[6:-6, 6:-6], atol=1e-5)


def test_low_resolution_keeps_a_ramp_and_loses_detail():
    torch.manual_seed(0)
    ramp = (torch.arange(23.0)[:, None] + 2 * torch.arange(31.0)).expand(50, 1, -1, -1)
    torch.testing.assert_close(w.LowResolution(4, share=1)({"image": ramp})["image"], ramp)
    noise = torch.randn(50, 1, 23, 31)
    assert w.LowResolution(4, share=1)({"image": noise})["image"].diff().std() < 0.7 * noise.diff().std()
    for idle in (w.LowResolution(share=0), w.RandomBlur(share=0), w.GaussianNoise(share=0), w.RandomContrast(share=0)):
        torch.testing.assert_close(idle({"image": noise, "label": noise.long()})["image"], noise)


def test_colour_jitter_turns_the_hue_and_keeps_the_luma():
    torch.manual_seed(0)
    colour = torch.tensor([0.6, 0.4, 0.4])
    after = w.ColourJitter(1, 1, 1, degrees=90)({"image": (colour * 2 - 1)[:, None, None].expand(40, 3, 1, 1)})
    colours = (after["image"].flatten(1) + 1) / 2
    luma = [colorsys.rgb_to_yiq(*one)[0] for one in colours.tolist()]
    assert luma == pytest.approx([colorsys.rgb_to_yiq(*colour.tolist())[0]] * 40, abs=0.005)
    assert set(colours.argmax(1).tolist()) == {0, 1, 2}


def test_random_contrast_reorders_tissues_and_parts_organs_of_one_brightness():
    torch.manual_seed(0)
    image = torch.tensor([[0.0, 1, 2, 2, 2, 4]]).expand(400, 1, 1, 6)
    after = w.RandomContrast(share=1)({"image": image, "label": torch.tensor([0, 0, 0, 1, -1, 0]).expand_as(image)})
    values = after["image"].flatten(1)
    assert 0.1 < (values[:, 1] > values[:, 2]).float().mean() < 0.5
    assert 0.3 < (values[:, 3] > values[:, 2]).float().mean() < 0.7
    assert values[:, 4].equal(values[:, 2])
    torch.testing.assert_close(torch.std_mean(values, 1), torch.std_mean(image.flatten(1), 1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("pairs", [[[4, 7]], [["left kidney", " right Kidney"]], (("7", 4),)])
def test_a_mirror_swaps_the_named_pairs_in_label_and_teacher(pairs):
    label = torch.tensor([1, 2, 0, -1, 0, 0]).view(1, 1, 6, 1)
    teacher = torch.nn.functional.one_hot(label[:, 0].clamp(min=0), 4).movedim(3, 1).float()
    after = w.Mirror(1, pairs, plan())({"image": label.float(), "label": label, "teacher_logits": teacher})
    assert after["image"].flatten().tolist() == [0, 0, -1, 0, 2, 1]
    assert after["label"].flatten().tolist() == [0, 0, -1, 0, 3, 1]
    assert after["teacher_logits"].argmax(1).flatten().tolist() == [0, 0, 0, 0, 3, 1]


def test_a_mirror_swaps_the_classes_of_just_the_pictures_that_it_turns():
    torch.manual_seed(0)
    batch = {"image": torch.tensor([0.0, 1]).expand(40, 1, 1, 2), "label": torch.zeros(40).long()}
    after = w.Mirror(0.5, [["left", "right"]], ImagePlan(["left", "right"], None, None))(batch)
    assert after["label"].equal(after["image"][:, 0, 0, 0].long())
    assert 10 < after["label"].sum() < 30


@pytest.mark.parametrize(
    ("pairs", "planes", "saying"),
    [
        (None, ["axial"], "name the labels that swap"),
        ([4, 7], ["axial"], "not a list of pairs"),
        ([[4, "left kidny"]], ["axial"], "Did you mean 'left kidney'"),
        ([[4, 7], [7, 1]], ["axial"], "comes twice"),
        ([[0, 1]], ["axial"], "background"),
        ([], ["axial", "sagittal"], "sagittal"),
    ],
)
def test_a_mirror_that_would_mislabel_scans_is_refused(pairs, planes, saying):
    with pytest.raises(w.InputError, match=saying):
        w.Mirror(pairs=pairs, plan=plan(planes))


def test_a_mirror_for_pictures_refuses_scans():
    with pytest.raises(w.InputError, match="to mirror scans"):
        w.Mirror()({"image": torch.zeros(1, 1, 2, 2), "label": torch.zeros(1, 1, 2, 2).long()})
