import pytest
import torch
from torch import nn

from warpseg import Adversarial, ConfidenceElastic, WorstOf
from warpseg.studies.robustness import _guesses


@pytest.mark.parametrize("steps", [2, 3, 40])
def test_the_attack_finds_a_linear_models_exact_worst_case(steps):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Dropout(0.9), nn.Linear(16, 2))
    image, label = torch.rand(6, 1, 4, 4) * 2 - 1, torch.arange(6) % 2
    weight = network[2].weight.detach()
    worst = (image + 0.2 * (weight[1 - label] - weight[label]).sign().view_as(image)).clamp(-1, 1)
    after = Adversarial(network, 0.1, steps, precision="fp32")({"image": image, "label": label})
    torch.testing.assert_close(after["image"], worst)
    assert network.training
    assert network[2].weight.grad is None


def test_a_slice_is_attacked_within_its_own_range():
    network = nn.Conv2d(1, 2, 1)
    network.weight.data = torch.tensor([0.0, 0.01]).view(2, 1, 1, 1)  # brighter is more like class 1
    image, label = torch.tensor([[[[-10.0, 0, 0, 40]]]]), torch.tensor([[[[1, 1, 0, 0]]]])
    after = Adversarial(network, 0.02, precision="fp32")({"image": image, "label": label})
    assert after["image"].flatten().tolist() == pytest.approx([-10, -1, 1, 40])


def test_the_attacked_accuracy_is_that_of_the_samples_with_a_wide_margin():
    image, label = torch.tensor([[0.5, 0], [0.3, 0], [0, 0.1]]).view(3, 1, 1, 2), torch.zeros(3).long()
    guesses = dict(_guesses(nn.Flatten(), image, label, epsilon=0.1, steps=5, restarts=2))  # closes a gap of 0.4
    assert guesses["clean"].tolist() == [0, 0, 1]
    assert guesses["attacked"].tolist() == [0, 1, 1]


def test_each_sample_gets_its_own_worst_draw():
    offsets = iter([0.0, 2, -1])

    def shifted(batch):
        return batch | {"image": batch["image"] + torch.tensor([next(offsets), 0])}

    batch = {"image": torch.zeros(2, 1, 1, 2), "label": torch.tensor([0, 1])}
    assert WorstOf(nn.Flatten(), [shifted], 3)(batch)["image"][:, 0, 0, 0].tolist() == [-1, 2]


def test_the_worst_warp_comes_with_its_own_label():
    torch.manual_seed(0)
    label = torch.arange(32).expand(4, 1, 32, 32) // 8
    after = WorstOf(nn.Conv2d(1, 4, 1), [ConfidenceElastic("standard")], 4)({"image": label.float(), "label": label})
    assert not after["label"].equal(label)
    assert (after["image"] - after["label"]).abs().max() <= 0.501
