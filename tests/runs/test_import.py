import numpy as np
import safetensors.torch
import torch

from support import load, model, save, warpseg


def test_an_imported_checkpoint_gives_the_originals_mask(real, tmp_path):
    original = torch.load(real / "swin_unet_checkpoint/epoch_149.pth")
    torch.save({f"module.{name}": value for name, value in original.items()}, tmp_path / "several_gpus.pth")
    warpseg("import", tmp_path / "several_gpus.pth", "-o", tmp_path / "run")
    expected = safetensors.torch.load_file(real / "swin_unet_checkpoint/expected.safetensors")
    hounsfield = expected["image"][0, 0, :, :, None].numpy() * 400 - 125
    scan = save(tmp_path / "scan.nii", hounsfield, np.diag([-0.8, 0.8, 3, 1]))
    warpseg("segment", tmp_path / "run", scan, "-o", tmp_path / "masks", "--precision", "fp32")
    assert np.mean(load(tmp_path / "masks/scan.nii.gz")[..., 0] == expected["logits"][0].argmax(0).numpy()) > 0.9999


def test_an_acdc_checkpoint_takes_mr(real, tmp_path):
    warpseg("import", real / "swin_unet_checkpoint/epoch_149.pth", "-o", tmp_path, "--trained_on", "acdc")
    assert model(tmp_path)["classes"][2]["name"] == "myocardium"
    assert model(tmp_path)["preparation"]["channels"][0]["modalities"] == ["MR"]


def test_other_files_are_refused(tmp_path, refused):
    torch.save({"fc.weight": torch.ones(1)}, tmp_path / "other.pth")
    (tmp_path / "text.pth").write_text("no weights")
    refused("import", tmp_path / "other.pth", "-o", tmp_path / "run", saying=["other.pth: is not a trained Swin-Unet"])
    refused("import", tmp_path / "text.pth", "-o", tmp_path / "run", saying=["text.pth: is damaged"])
