import json
import shutil

import nibabel as nib
import numpy as np
import onnxruntime
import pytest
import torch
from monai.inferers import sliding_window_inference
from torch.nn.functional import interpolate

from support import load, model, warpseg
from warpseg import Segmenter, load_network, read_model
from warpseg.volumes.read import read_scan


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    file = tmp_path_factory.mktemp("onnx") / "model.onnx"
    warpseg("export", run, "-o", file)
    return file


@pytest.mark.parametrize("batch", [1, 7])
def test_onnx_runtime_gives_the_same_masks(data, run, exported, tmp_path, batch):
    session = onnxruntime.InferenceSession(exported)

    def network(patches):
        return torch.cat([torch.from_numpy(session.run(None, {"image": p.numpy()})[0]) for p in patches.split(batch)])

    patches = torch.randn(7, 1, 48, 32)
    assert torch.allclose(network(patches), load_network(run, read_model(run))(patches), atol=1e-4)
    warpseg("segment", run, data / "images/a.nii.gz", "-o", tmp_path, "--precision", "fp32", "--device", "cpu")
    (frame,) = Segmenter(read_model(run), torch.device("cpu"), "fp32").segment(
        read_scan([data / "images/a.nii.gz"]), network
    )
    assert frame.mask.any()
    assert np.array_equal(frame.mask[..., 0], load(tmp_path / "a.nii.gz"))


def test_it_carries_its_preparation_and_nothing_of_its_maker(run, exported):
    beside = json.loads(exported.with_suffix(".onnx.json").read_text())
    assert beside == {key: model(run)[key] for key in ("format", "classes", "preparation")}
    assert json.loads(onnxruntime.InferenceSession(exported).get_modelmeta().custom_metadata_map["warpseg"]) == beside
    assert b"site-packages" not in exported.read_bytes()
    assert b"swin_unet.py" not in exported.read_bytes()


def test_refusals(run, exported, tmp_path, refused):
    refused("export", run, "-o", tmp_path, saying=["does not end in .onnx"])
    refused("export", run, "-o", shutil.copy(exported, tmp_path), saying=["did not write it"])


def test_the_documented_steps_are_enough_for_a_caller(data, run, exported, tmp_path, monkeypatch):
    description, image = json.loads(exported.with_suffix(".onnx.json").read_text()), nib.load(data / "images/a.nii.gz")
    preparation, session = description["preparation"], onnxruntime.InferenceSession(exported)
    assert (nib.aff2axcodes(image.affine), preparation["planes"]) == (tuple("LAS"), ["axial"])
    low, high = preparation["channels"][0]["window"]
    slices = torch.tensor((image.get_fdata().clip(low, high) - (low + high) / 2) / ((high - low) / 4)).float()
    slices = slices.permute(2, 0, 1)[:, None]
    size = [
        round(n * step / preparation["spacing"])
        for n, step in zip(image.shape[:2], image.header.get_zooms()[:2], strict=True)
    ]
    logits = sliding_window_inference(
        interpolate(slices, size, mode="bilinear", antialias=True),
        preparation["patch"],
        4,
        lambda patches: torch.from_numpy(session.run(None, {"image": patches.numpy()})[0]),
        mode="gaussian",
        sigma_scale=0.25,
        padding_mode="replicate",
    )
    numbers = np.array([entry["label"] for entry in description["classes"]])
    mask = numbers[interpolate(logits, image.shape[:2], mode="bilinear").argmax(1).permute(1, 2, 0)]
    for refinement in ("centred_patch", "keep_largest"):
        monkeypatch.setattr(f"warpseg.inference.segmenter.{refinement}", lambda *_: None)
    warpseg("segment", run, data / "images/a.nii.gz", "-o", tmp_path, "--precision", "fp32")
    assert np.array_equal(mask, load(tmp_path / "a.nii.gz"))
