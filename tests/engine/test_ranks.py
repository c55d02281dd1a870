"""Two gloo processes under torchrun, on loopback."""

import json
import os
import subprocess
import sys

import pytest
import torch

from support import CLONE, TINY, abdomen, load, make_data, model, save, table, train, warpseg, weights

CONFIGS = CLONE / "bundle/segmentation/configs"


def torchrun(data, run, overlay, *settings, overlays=()):
    file = run.with_suffix(".json")
    file.write_text(json.dumps(overlay))
    files = [str(path) for path in (CONFIGS / "train.json", CONFIGS / "multi_gpu_train.json", *overlays, file)]
    launch = ["torch.distributed.run", "--nproc-per-node", 2, "--start-method", "spawn", "--local-addr", "127.0.0.1"]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    bundle = ["monai.bundle", "run", "--config_file", files, "--dataset_dir", data, "--output_dir", run, *TINY]
    words = [sys.executable, "-m", *launch, "-m", *bundle, "--device", "cpu", *settings]
    environment = os.environ | {"PYTHONPATH": str(CLONE / "tests"), "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(list(map(str, words)), env=environment, capture_output=True, encoding="utf-8", timeout=200)


def test_two_ranks_step_as_one_does_on_their_joined_batch(data, tmp_path):
    # Plain SGD without clipping, so that a gradient of the wrong size would show.
    overlay = {
        "augmenters": [{"_target_": "warpseg.RandomAffine", "size": [48, 32], "degrees": 0, "scale": 1}, "@teacher"],
        "optimizer": {"_target_": "torch.optim.SGD", "params": "@parameters", "lr": 0.05},
        "trainer#max_gradient_norm": None,
        "conf_lambda": 0.5,
        "conf_tau": 0.2,
        "precision": "fp32",
        "max_steps": 4,
    }
    result = torchrun(data, tmp_path / "two", overlay, "--batch_size", 2)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Training on") == 1
    one = train(data, tmp_path / "one", "--config", tmp_path / "two.json", "--batch_size", 4, steps=4)
    half = train(data, tmp_path / "half", "--config", tmp_path / "two.json", "--batch_size", 2, steps=4)
    assert (
        (weights(tmp_path / "two") - weights(one)).abs().max()
        < 1e-5
        < 1e-3
        < (weights(half) - weights(one)).abs().max()
    )
    for ours, theirs in zip(table(tmp_path / "two/history.csv"), table(one / "history.csv"), strict=True):
        for column in ("epoch", "loss", "val_dice", "penalty_share"):
            assert float(ours[column] or 0) == pytest.approx(float(theirs[column] or 0), abs=2e-4)
    assert float(ours["penalty_share"]) > 0
    warpseg("segment", tmp_path / "two", data / "images/a.nii.gz", "-o", tmp_path)
    assert load(tmp_path / "a.nii.gz").shape == (48, 40, 10)


def test_two_ranks_train_objectives_that_own_parameters(data, tmp_path):
    names = ("adversarial", "generative", "pretraining", "consistency")
    files = [str(CLONE / f"configs/methods/{name}.json") for name in names]
    result = torchrun(data, tmp_path / "two", {"max_steps": 6, "val_fraction": 0}, overlays=files)
    assert result.returncode == 0, result.stderr
    assert [bool(row["loss_imputation"]) for row in table(tmp_path / "two/history.csv")] == [True] * 2 + [False] * 4


def test_ranks_stop_together_continue_and_end_equal(tmp_path):
    """With batch norm, guidance, unlabelled scans, the clock and folds. Only the second rank is signalled."""
    data = make_data(tmp_path / "data")
    save(data / "unlabelled/u.nii.gz", *abdomen(4)[::2])
    unet = {"_target_": "UNet", "spatial_dims": 2, "in_channels": 1, "out_channels": 5, "norm": "batch"}
    overlay = {
        "aug_mode": "hard",
        "+handlers": [{"_target_": "support.WatchRank", "teacher": "@teacher", "folder": str(tmp_path), "stop_at": 5}],
    }
    settings = [
        "--network_def",
        unet | {"channels": [4, 8], "strides": [2]},
        "--folds",
        2,
        "--max_steps",
        9,
        "--max_minutes",
        3,
    ]
    assert "Stopped and saved at step 5" in torchrun(data, tmp_path / "run", overlay, *settings).stderr
    result = torchrun(data, tmp_path / "run", overlay, *settings)
    assert result.returncode == 0, result.stderr
    assert "Continuing from step 5" in result.stderr
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    assert any("running_mean" in name for name in first["teacher"])
    for part in ("network", "teacher"):
        torch.testing.assert_close(first[part], second[part], rtol=0, atol=0)
    assert not torch.equal(first["random"], second["random"])
    assert (first["writes"] > 0, second["writes"]) == (True, 0)
    assert model(tmp_path / "run")["network"]["members"] == 2
    assert table(tmp_path / "run/fold_0/history.csv")[-1]["sure_share"]


def test_the_overlay_needs_torchrun(data, tmp_path, refused):
    refused("train", data, "-o", tmp_path, "--config", CONFIGS / "multi_gpu_train.json", saying=["torchrun"])
