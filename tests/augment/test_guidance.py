import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from warpseg import ConfidenceElastic, DiceCEConfidenceLoss, EMATeacher, wants_teacher
from warpseg.augment.controls import FoldingElastic, MatchedElastic, UnalignedElastic

MODES = st.sampled_from(["standard", "hard", "easy", "spread"])


def batch(seed=0, spacing=2.0, confidence=None):
    """With a teacher that is right everywhere, and whose confidence has sharp edges."""
    torch.manual_seed(seed)
    label = F.interpolate(torch.randint(3, (2, 1, 12, 16)).float(), scale_factor=4).long()
    return {
        "image": label.float(),
        "label": label,
        "spacing": torch.full((2, 2), spacing),
        "teacher_logits": F.one_hot(label[:, 0]).permute(0, 3, 1, 2) * 20.0,
        "confidence": (label > 0).float() if confidence is None else torch.full(label.shape, confidence),
    }


@pytest.mark.parametrize(("mode", "warming_up"), [("none", False), ("hard", True), ("standard", True)])
def test_none_and_the_warm_up_leave_a_batch_bit_for_bit(mode, warming_up):
    after = ConfidenceElastic(mode)(batch() | {"warming_up": warming_up})
    assert all(torch.equal(after[key], value) for key, value in batch().items())


@given(st.integers(0, 999), MODES, st.floats(1, 200))
def test_a_right_teacher_draws_no_penalty_under_any_warp(seed, mode, deviation):
    before, notes = batch(seed), {}
    after = ConfidenceElastic(mode, deviation)(before)
    logits, loss = torch.randn(2, 3, 48, 64), DiceCEConfidenceLoss(conf_lambda=0.5)
    assert loss(logits, after["label"], after["teacher_logits"], notes) == loss(logits, after["label"])
    assert notes["penalty_share"] == 0
    if not torch.equal(after["label"], before["label"]):  # left unwarped, the same teacher would be blamed
        assert loss(logits, after["label"], before["teacher_logits"]) > loss(logits, after["label"])


@given(st.integers(0, 999), MODES, st.floats(1, 500), st.floats(0.1, 10), st.floats(0.3, 5))
def test_the_field_never_folds(seed, mode, deviation, smoothing, spacing):
    field = ConfidenceElastic(mode, deviation, smoothing=smoothing).draw(batch(seed, spacing))
    down, across = field.diff(dim=2), field.diff(dim=3)
    for d in (down[..., 1:], down[..., :-1]):  # at each corner of every cell
        for a in (across[:, :, 1:], across[:, :, :-1]):
            assert ((1 + d[:, 0]) * (1 + a[:, 1]) - d[:, 1] * a[:, 0]).min() > 0


def test_the_modes_weigh_one_field_by_confidence():
    standard, hard, easy = (
        ConfidenceElastic(mode, 2).draw(batch(confidence=0.8)) for mode in ("standard", "hard", "easy")
    )
    torch.testing.assert_close(hard, 0.2 * standard, atol=0.02, rtol=0)
    torch.testing.assert_close(easy, 0.8 * standard, atol=0.02, rtol=0)
    assert standard.abs().max() > 1


@pytest.mark.parametrize("spacing", [1.0, 4.0])
def test_displacement_is_in_millimetres_and_moves_image_and_label_alike(spacing):
    rows, columns = torch.meshgrid(torch.arange(200), torch.arange(240), indexing="ij")
    position = torch.stack([rows, columns]).expand(8, 2, -1, -1)
    torch.manual_seed(0)
    after = ConfidenceElastic("standard", 3)(
        {"image": position.float(), "label": position[:, :1], "spacing": torch.full((8, 2), spacing)}
    )
    measured = ((after["image"] - position) * spacing).norm(dim=1).mean().item()
    assert after["notes"]["displacement_mm"].item() == pytest.approx(measured, rel=0.03)
    assert measured == pytest.approx(3.3, rel=0.15)  # Rayleigh's mean, 3.76, less what interpolation smooths away
    assert (after["image"][:, :1] - after["label"]).abs().max() <= 0.501


def test_the_teacher_is_a_moving_average():
    student = torch.nn.Conv2d(1, 2, 1, bias=False)
    student.weight.data[:] = 0
    teacher = EMATeacher(student, momentum=0.9, precision="fp32")
    student.weight.data[0] = 10
    teacher.update()
    teacher.update()
    seen = teacher({"image": torch.ones(1, 1, 1, 1)})
    assert seen["teacher_logits"].flatten().tolist() == pytest.approx([1.9, 0])
    assert seen["confidence"].item() == pytest.approx(torch.tensor(1.9).sigmoid().item())


@pytest.mark.parametrize(
    ("mode", "conf_lambda", "warming_up", "count"),
    [
        ("hard", 0.5, False, 1),
        ("easy", 0, False, 1),
        ("none", 0.5, False, 1),
        ("standard", 0, False, 0),
        ("hard", 0.5, True, 0),
    ],
)
def test_the_teacher_makes_one_pass_and_only_when_needed(mode, conf_lambda, warming_up, count):
    student, passes = torch.nn.Conv2d(1, 2, 1), []
    student.register_forward_hook(lambda *_: passes.append(1))
    needed = wants_teacher(ConfidenceElastic(mode), DiceCEConfidenceLoss(conf_lambda))
    EMATeacher(student, needed=needed)({"image": torch.ones(1, 1, 2, 2), "warming_up": warming_up})
    assert len(passes) == count


@pytest.mark.parametrize("doubt", [0.5, 1e-3])
def test_spread_moves_the_most_doubted_place_fully_however_faint_the_doubt(doubt):
    def draw(mode):
        return ConfidenceElastic(mode, 1).draw(batch() | {"confidence": confidence})

    confidence = torch.ones(2, 1, 48, 64)
    confidence[..., 24, 10] -= doubt
    torch.testing.assert_close(draw("spread")[..., 24, 10], draw("standard")[..., 24, 10])
    assert draw("spread")[..., 30:].abs().max() < 1e-3


def test_the_matched_warp_is_uniform_and_moves_as_far_as_the_guided_one():
    matched, hard = (kind("hard", 1).draw(batch()) for kind in (MatchedElastic, ConfidenceElastic))
    uniform = ConfidenceElastic("standard", 1).draw(batch())
    torch.testing.assert_close(matched.norm(dim=1).mean((1, 2)), hard.norm(dim=1).mean((1, 2)))
    assert torch.cosine_similarity(matched.flatten(1), uniform.flatten(1)).tolist() == pytest.approx([1, 1])
    assert torch.cosine_similarity(hard.flatten(1), uniform.flatten(1)).max() < 0.99


def test_the_unaligned_warp_differs_only_in_the_teachers_output():
    wrong, right = (kind("standard")(batch()) for kind in (UnalignedElastic, ConfidenceElastic))
    assert wrong["label"].equal(right["label"])
    assert wrong["teacher_logits"].equal(batch()["teacher_logits"])
    assert not wrong["teacher_logits"].equal(right["teacher_logits"])


def test_a_strong_field_without_the_limit_folds():
    field = FoldingElastic("standard", 32).draw(batch())
    down, across = field.diff(dim=2)[..., 1:], field.diff(dim=3)[:, :, 1:]
    assert ((1 + down[:, 0]) * (1 + across[:, 1]) - down[:, 1] * across[:, 0] < 0).float().mean() > 0.1
