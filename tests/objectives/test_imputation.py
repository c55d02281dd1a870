import pytest
import torch
from monai.networks.nets import AutoEncoder
from torch import nn

from warpseg import (
    Generative,
    Imputation,
    InputError,
    MLPSet,
    Pretraining,
    Reconstruction,
    SmallConvNet,
    SwinUNet,
    load_generator,
)
from warpseg.objectives.imputation import _features, hidden_parts


def test_regions_are_hidden_and_a_channel_only_among_several():
    torch.manual_seed(0)
    grey, colour = (hidden_parts(torch.zeros(400, channels, 16, 24), 8, 0.4) for channels in (1, 3))
    assert grey.float().mean().item() == pytest.approx(0.4, abs=0.02)
    lost = colour.flatten(2).all(2).sum(1)
    assert lost.max() == 1
    assert lost.float().mean().item() == pytest.approx(0.5, abs=0.08)


def test_the_network_learns_to_fill_in_what_can_be_told_and_never_sees_what_is_hidden():
    def error(images):
        torch.manual_seed(0)
        network = SmallConvNet([2, 4, 4], 2, hidden=4)
        objective = Imputation(network, lambda _: {"image": images()}, cells=4)
        optimizer = torch.optim.Adam([*network.parameters(), *objective.parameters()], 3e-3)
        for step in range(120):
            loss = objective(network, {"step": step, "image": images()})["imputation"]
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    assert error(lambda: torch.randn(32, 1, 1, 1).sign().expand(-1, 2, 4, 4)) < 0.3
    assert error(lambda: torch.randn(32, 2, 4, 4).sign()) > 0.9


def test_features_keep_their_order_when_memory_is_spared(monkeypatch):
    network, image = SwinUNet(1, 2, 12, [1, 2], drop_path=0), torch.randn(5, 1, 32, 24)
    whole = _features(network, image)
    monkeypatch.setattr("warpseg.networks.swin_unet.KEPT_PIXELS", 2 * 32 * 24)
    assert whole.shape == (5, 12, 8, 6)
    torch.testing.assert_close(_features(network, image), whole)
    with pytest.raises(InputError, match="convolutional"):
        _features(MLPSet([1, 32, 24], 2), image)


def test_pretraining_hands_over_when_the_warm_up_ends():
    objective = Pretraining(lambda *_: {"first": 1}, lambda *_: {"then": 2})
    assert [objective(None, {"warming_up": warm}) for warm in (True, False)] == [{"first": 1}, {"then": 2}]


def test_a_generators_batch_norm_learns_only_from_its_own_images():
    generator = load_generator(AutoEncoder(2, 1, 1, [4], [2], norm="batch"), None)
    batch = {"image": torch.randn(2, 1, 7, 8), "step": 0}
    for _ in range(2):
        Generative(generator)(batch)
        Reconstruction(generator, lambda _: batch)(None, batch)
    assert {int(value) for name, value in generator.named_buffers() if "tracked" in name} == {2}


def test_generative_adds_its_noise_to_the_code():
    class Halving(nn.Module):
        def encode(self, image):
            return image / 2, "a variational one's deviation"

        def decode(self, code):
            return code * 2 + 1

    torch.manual_seed(0)
    batch = {"image": 3 * torch.randn(50, 1, 16, 16)}
    change = Generative(Halving(), deviation=0.5, share=1)(batch)["image"] - batch["image"]
    assert [change.mean().item(), change.std().item()] == pytest.approx([1, 1.5], abs=0.05)
    assert Generative(Halving())(batch | {"warming_up": True})["image"] is batch["image"]
