import math

import pytest
import torch
from monai.losses import DiceCELoss

from warpseg import DiceCEConfidenceLoss


def logits(*pixels):
    return torch.tensor(pixels).log().T[None, :, None]


def test_hand_worked_case():
    student = logits([0.5, 0.25, 0.25], [0.1, 0.8, 0.1], [0.4, 0.4, 0.2])
    teacher = logits([0.05, 0.9, 0.05], [0.05, 0.9, 0.05], [0.6, 0.3, 0.1])  # sure and wrong, right, unsure and wrong
    label, notes = torch.tensor([[[[0, 1, 1]]]]), {}
    plain = 0.4 * -math.log(0.5 * 0.8 * 0.4) / 3 + 0.6 * (1 - 2 * 1.2 / (1.45 + 2))  # class 2 is absent
    loss = DiceCEConfidenceLoss(conf_lambda=0.5)
    assert loss(student, label).item() == pytest.approx(plain, abs=1e-5)
    assert loss(student, label, teacher, notes).item() == pytest.approx(plain - 0.5 * 0.9 * math.log(0.5) / 3, abs=1e-5)
    assert notes["penalty_share"].item() == pytest.approx(1 / 3)


def test_published_form_equals_monais():
    student, label = torch.randn(3, 4, 8, 8), torch.randint(3, (3, 1, 8, 8))
    monais = DiceCELoss(to_onehot_y=True, softmax=True, squared_pred=True, batch=True, lambda_dice=0.6, lambda_ce=0.4)
    torch.testing.assert_close(DiceCEConfidenceLoss(published_dice=True)(student, label), monais(student, label))


@pytest.mark.parametrize("published", [False, True])
def test_ignored_pixels_count_for_nothing(published):
    student, teacher, label = torch.randn(2, 3, 8, 8), torch.randn(2, 3, 8, 8) * 9, torch.randint(3, (2, 1, 8, 8))
    label[..., 4:] = -1
    loss = DiceCEConfidenceLoss(0.5, published_dice=published)
    torch.testing.assert_close(loss(student, label, teacher), loss(student[..., :4], label[..., :4], teacher[..., :4]))
    assert loss(student, torch.full_like(label, -1), teacher) == 0
