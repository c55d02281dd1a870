import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from warpseg import (
    Brighten,
    Consistency,
    DiceCEConfidenceLoss,
    Diversity,
    GaussianNoise,
    InputError,
    Mirror,
    MLPSet,
    QuarterTurn,
    RandomAffine,
    RandomShift,
)
from warpseg.datasets.plan import Plan
from warpseg.objectives.consistency import disagreement
from warpseg.objectives.diversity import claims, saliency
from warpseg.volumes.preparation import Preparation


def test_a_hand_worked_case():
    # p = (1/2, 1/2) and q = (3/4, 1/4): KL(p‖q) = ½ ln(4/3), KL(q‖p) = ¾ ln(3/2) − ¼ ln 2; their mean is ⅛ ln 3.
    views = [[], [lambda batch: batch | {"image": batch["image"] + torch.tensor([math.log(3), 0])}]]
    batch = {"image": torch.zeros(1, 1, 1, 2), "label": torch.tensor([0]), "notes": {}}
    terms = Consistency(F.cross_entropy, 2, views, weight=0.15)(torch.nn.Flatten(), batch)
    assert terms["consistency"].item() == pytest.approx(0.15 * math.log(3) / 8)
    assert terms["supervised"].item() == pytest.approx((math.log(2) + math.log(4 / 3)) / 2)


@given(st.integers(2, 6), st.integers(1, 5), st.integers(2, 7), st.integers(0, 10**6))
def test_it_equals_a_loop_over_pairs_in_any_order_and_is_zero_for_equal_views(views, images, classes, seed):
    torch.manual_seed(seed)
    logits = (3 * torch.randn(views, images, classes)).requires_grad_()
    pairs = itertools.permutations(logits.log_softmax(2), 2)
    plain = torch.stack([F.kl_div(p, q, reduction="batchmean", log_target=True) for p, q in pairs]).mean()
    ours = disagreement(logits)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, plain)))
    torch.testing.assert_close(disagreement(logits[torch.randperm(views)]), ours)
    assert disagreement(logits[:1].expand(views, -1, -1)).abs() < 1e-9
    assert disagreement(logits[:1]) == 0


def test_all_views_take_one_forward_pass():
    sizes, batch = [], {"image": torch.rand(5, 1, 4, 4), "label": torch.zeros(5).long(), "notes": {}}
    Consistency(F.cross_entropy, 16, [[GaussianNoise()]] * 3)(
        lambda image: sizes.append(len(image)) or image.flatten(1), batch
    )
    assert sizes == [15]


def test_segmentation_views_are_compared_pixel_by_pixel_on_the_batchs_grid():
    """Classes 1 and 2 are a pair. A network that tells them by their side is consistent, and a blind one is not."""
    scans = Plan({0: "", 1: "a", 2: "b"}, None, [], Preparation([], ["axial"], 1.0, "mm", 1.0, [12, 16]))
    left = (torch.arange(12) < 6)[:, None]

    def by_side(image):
        return torch.cat([-image, image + 2 * left, image + 2 * ~left], 1)

    def penalty(network, *view, image=None):
        torch.manual_seed(0)
        image = torch.randn(3, 1, 12, 16) if image is None else image
        batch = {"image": image, "label": torch.zeros_like(image).long(), "notes": {}}
        return Consistency(DiceCEConfidenceLoss(), 3, [[], list(view)], 1)(network, batch)["consistency"].item()

    def by_value(image):
        return torch.cat([-image, image, 2 * image], 1)

    assert penalty(by_side, Mirror(0.5, [[1, 2]], scans)) < 1e-9
    assert penalty(by_side, Mirror(1, [], scans)) > 0.3
    assert penalty(by_value, Mirror(1, [], scans)) < 1e-9
    assert penalty(by_value, GaussianNoise(1)) > 0.3
    ramp = torch.linspace(-1, 1, 16).expand(3, 1, 12, 16)
    assert penalty(by_value, RandomAffine(degrees=90), image=ramp) < 0.003
    assert penalty(lambda image: by_value(ramp[:1].expand_as(image)), RandomAffine(degrees=90), image=ramp) > 0.03
    with pytest.raises(InputError, match="origin"):
        penalty(by_value, lambda batch: batch | {"label": batch["label"] + 1})


def test_the_views_do_what_they_say():
    torch.manual_seed(0)
    batch = {"image": torch.rand(64, 3, 16, 16) * 2 - 1, "label": torch.arange(64)}
    image = batch["image"]
    torch.testing.assert_close(QuarterTurn()(batch)["image"], image.rot90(1, (2, 3)))
    assert Mirror(1)(batch)["image"].equal(image.flip(3))
    assert 16 < (Mirror()(batch)["image"] == image).flatten(1).all(1).sum() < 48
    assert Brighten()({"image": torch.tensor([-1, -0.5, 1])})["image"].tolist() == pytest.approx([-1, -0.5, 1])
    assert Brighten()({"image": torch.tensor([0.5])})["image"].item() == pytest.approx(0.7)
    assert (GaussianNoise()(batch)["image"] - image).std().item() == pytest.approx(0.02, rel=0.02)
    shifted = RandomShift(1 / 16)(batch)
    moves = itertools.product((-1, 0, 1), repeat=2)
    fits = torch.stack(
        [(shifted["image"] - image.roll(move, (2, 3)))[..., 1:-1, 1:-1].abs().amax((1, 2, 3)) < 1e-4 for move in moves]
    )
    assert fits.any(0).all()
    assert fits.any(1).all()
    assert shifted["label"].equal(batch["label"])


def test_a_set_of_models_equals_its_members_one_by_one():
    network, images = MLPSet([1, 4, 4], 2, members=3, hidden=5), torch.randn(3, 6, 1, 4, 4)
    for bias in network.biases:
        torch.nn.init.normal_(bias)
    for member, logits in enumerate(network.each(images)):
        (a, b, c), (x, y, z) = ([one[member] for one in part] for part in (network.weights, network.biases))
        torch.testing.assert_close(
            logits, F.leaky_relu(F.leaky_relu(images[member].flatten(1) @ a + x) @ b + y) @ c + z
        )


def test_the_gradient_penalty_is_zero_for_members_apart_and_high_for_members_alike():
    torch.manual_seed(0)
    batch = {"image": torch.randn(32, 1, 8, 8), "label": torch.arange(32) % 2, "notes": {}}
    network = MLPSet([1, 8, 8], 2, members=2)
    with torch.no_grad():
        network.weights[0][0, 24:] = network.weights[0][1, :40] = 0  # the top three rows, and the bottom three
    images = batch["image"].expand(2, -1, -1, -1, -1).requires_grad_()
    looks = saliency(network.each(images), images, batch["label"])
    assert [looks[0, :3].sum().item(), looks[1, 5:].sum().item()] == pytest.approx([1, 1])
    assert claims(looks).sum((1, 2)).tolist() == pytest.approx([32, 32], abs=0.5)
    assert Diversity(1)(network, batch)["diversity"] < 1e-4
    with torch.no_grad():
        for weight in network.weights:
            weight[1] = weight[0]
    assert Diversity(1)(network, batch)["diversity"].item() == pytest.approx(0.5, abs=1e-3)
