import huggingface_hub
import pytest
import safetensors.torch
import timm
import torch
from timm.models.swin_transformer import SwinTransformerBlock

from warpseg import InputError, SwinUNet, load_pretrained
from warpseg.networks.block import Block
from warpseg.networks.hardware import autocast, for_inference
from warpseg.networks.int8 import Int8Linear, in_int8
from warpseg.networks.swin_unet import Expand, Head
from warpseg.networks.weights import convert, read_weights

SMALL = {"width": 12, "heads": (1, 2, 4, 8)}


def test_published_parameter_count():
    assert sum(p.numel() for p in SwinUNet(1, 9).parameters()) == 27_168_900


def test_gives_the_originals_logits(real):
    network = SwinUNet(1, 4, **SMALL).eval()
    network.load_state_dict(convert(read_weights(real / "swin_unet_checkpoint/epoch_149.pth")))
    expected = safetensors.torch.load_file(real / "swin_unet_checkpoint/expected.safetensors")
    assert (network(expected["image"]) - expected["logits"]).abs().max() < 1e-4


@pytest.mark.parametrize(("channels", "height", "width"), [(1, 35, 50), (2, 1, 3), (4, 129, 64)])
def test_takes_any_size(channels, height, width):
    logits = SwinUNet(channels, 3, **SMALL)(torch.rand(2, channels, height, width))
    assert logits.shape == (2, 3, height, width)
    assert logits.isfinite().all()


@pytest.mark.parametrize("shifted", [False, True])
def test_block_equals_timms(shifted):
    torch.manual_seed(0)
    theirs, ours = SwinTransformerBlock(12, (14, 21), 2, shift_size=3 * shifted), Block(12, 2, shifted, 0.0)
    torch.nn.init.normal_(theirs.attn.relative_position_bias_table)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(2, 14, 21, 12)
    torch.testing.assert_close(ours(x), theirs(x))
    with torch.no_grad():  # the fused kernel
        torch.testing.assert_close(ours(x), theirs(x))


@pytest.mark.parametrize(("shifted", "start"), [(False, 7), (True, 10)])
def test_a_cut_off_window_acts_like_a_small_map(shifted, start):
    torch.manual_seed(0)
    block, x = Block(12, 2, shifted, 0.0), torch.randn(1, 12, 12, 12)
    torch.nn.init.normal_(block.attn.relative_position_bias_table)
    torch.testing.assert_close(block(x)[:, start:, start:], block(x[:, start:, start:].contiguous()))


def test_folded_head_equals_its_three_layers():
    torch.manual_seed(0)
    head, x = Head(12, 5), torch.randn(2, 3, 4, 12, requires_grad=True)
    for parameter in head.norm.parameters():
        torch.nn.init.normal_(parameter)
    folded, plain = head(x), head.classify(Expand.forward(head, x)).permute(0, 3, 1, 2)
    torch.testing.assert_close(folded, plain)
    ours, theirs = (torch.autograd.grad(one.sin().mean(), [x, *head.parameters()]) for one in (folded, plain))
    torch.testing.assert_close(ours, theirs)


def test_splitting_a_batch_changes_nothing(monkeypatch):
    network, images = SwinUNet(1, 3, **SMALL).eval(), torch.rand(3, 1, 40, 40)
    whole = network(images)
    monkeypatch.setattr("warpseg.networks.swin_unet.CACHED_VALUES", 1)
    torch.testing.assert_close(network(images), whole, atol=1e-4, rtol=0)


def gradients(network, logits):
    torch.manual_seed(0)
    return torch.autograd.grad(logits().sum(0).square().mean(), list(network.parameters()))


def test_computing_activations_again_changes_no_gradient(monkeypatch):
    network, images = SwinUNet(1, 3, **SMALL, drop_path=0.4), torch.rand(5, 1, 40, 40)
    kept = gradients(network, lambda: torch.cat([network(part) for part in images.split([2, 1, 2])]))
    monkeypatch.setattr("warpseg.networks.swin_unet.KEPT_PIXELS", 2 * 40 * 40)
    torch.testing.assert_close(gradients(network, lambda: network(images)), kept)


def test_int8_stays_close_and_leaves_the_original_alone():
    torch.manual_seed(0)
    network, images = SwinUNet(1, 3, **SMALL).eval(), torch.rand(2, 1, 40, 40)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    with torch.no_grad():
        exact, copy = network(images), for_inference(network, torch.device("cpu"), "fp32")
        torch.testing.assert_close(copy(images), exact)  # lanes may round differently
        assert torch.equal(for_inference(network, torch.device("cpu"), "fp32", lanes=False)(images), exact)
        if not torch.cpu.get_capabilities().get("avx2"):
            pytest.skip("int8 is for x86 CPUs")
        assert 0 < (in_int8(network)(images) - exact).std() < 0.05 * exact.std()
        assert torch.equal(network(images), exact)


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 is for x86 CPUs")
@pytest.mark.parametrize("value", [-3.0, 0.0, 1e4, torch.nan])
def test_int8_sums_do_not_saturate(value):
    linear, x = torch.nn.Linear(512, 16), torch.full((4, 512), value)
    torch.nn.init.ones_(linear.weight)
    with torch.no_grad():
        torch.testing.assert_close(Int8Linear(linear)(x), linear(x), rtol=1e-3, atol=1e-5, equal_nan=True)


def test_starts_as_plain_upsampling():
    blocks = SwinUNet(1, 3, **SMALL)(torch.rand(1, 1, 32, 32)).unfold(2, 4, 4).unfold(3, 4, 4)
    assert blocks.std((4, 5)).max() < 1e-5 < blocks.std()


def test_pretrained_encoder_gives_timms_features_and_is_mirrored(tmp_path):
    swin = timm.models.SwinTransformer(embed_dim=12, depths=(2, 2, 2, 2), num_heads=SMALL["heads"]).eval()
    safetensors.torch.save_file(swin.state_dict(), tmp_path / "swin.safetensors")
    network = load_pretrained(SwinUNet(1, 3, **SMALL), str(tmp_path / "swin.safetensors")).eval()
    features, image = [], torch.rand(1, 1, 224, 224)
    network.bottom_norm.register_forward_hook(lambda module, inputs, output: features.append(output))
    network(image)
    torch.testing.assert_close(features[0], swin.forward_features(image.repeat(1, 3, 1, 1)), atol=1e-4, rtol=0)
    assert torch.equal(network.decode[1][0].mlp.fc1.weight, swin.layers[1].blocks[0].mlp.fc1.weight)
    with pytest.raises(InputError, match="no weight that fits"):
        load_pretrained(SwinUNet(1, 3, 24, SMALL["heads"]), str(tmp_path / "swin.safetensors"))


def test_a_shallower_network_takes_the_first_levels(tmp_path):
    swin = timm.models.SwinTransformer(embed_dim=12, depths=(2, 2, 2, 2), num_heads=SMALL["heads"]).eval()
    safetensors.torch.save_file(swin.state_dict(), tmp_path / "swin.safetensors")
    network = SwinUNet(1, 3, 12, SMALL["heads"][:3], light_decoder=True)
    load_pretrained(network, str(tmp_path / "swin.safetensors")).eval()
    features, image = [], torch.rand(1, 1, 224, 224)
    network.encode[-1].register_forward_hook(lambda module, inputs, output: features.append(output))
    network(image)
    expected = swin.layers[:3](swin.patch_embed(image.repeat(1, 3, 1, 1)))
    torch.testing.assert_close(features[0], expected, atol=1e-4, rtol=0)


def test_never_falls_back_to_random_weights(monkeypatch):
    def offline(*args, **kwargs):
        raise FileNotFoundError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match="--pretrained FILE"):
        load_pretrained(SwinUNet(1, 3, **SMALL), True)


@pytest.mark.parametrize(
    ("instructions", "precision", "on"),
    [("avx2", "auto", False), ("avx512_bf16", "auto", True), ("amx_bf16", "fp32", False), ("avx2", "bf16", True)],
)
def test_bf16_only_where_it_is_native_or_asked_for(monkeypatch, instructions, precision, on):
    assert instructions in torch.cpu.get_capabilities() or "avx2" not in torch.cpu.get_capabilities()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {instructions: True})
    with autocast(torch.device("cpu"), precision):
        assert ((torch.ones(1, 1) @ torch.ones(1, 1)).dtype == torch.bfloat16) == on


def test_drop_path_skips_or_scales_each_sample():
    torch.manual_seed(0)
    block, x = Block(12, 2, False, 0.25), torch.zeros(400, 1, 1, 12)
    after = block._residual(x, torch.ones_like)
    assert after.unique().tolist() == pytest.approx([0, 4 / 3])
    assert after.mean().item() == pytest.approx(1, abs=0.08)


def test_a_wholly_dropped_batch_passes_through():
    block, x = Block(12, 2, True, 1 - 1e-9), torch.randn(1, 9, 9, 12)
    after = block(x)
    after.sum().backward()
    assert torch.equal(after, x)
    assert all(parameter.grad is not None for parameter in block.parameters())
