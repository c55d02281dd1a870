import itertools
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from support import TINY, load, model, table, train, warpseg, weights
from warpseg import Schedule, Trainer
from warpseg.cli.overrides import take_overrides
from warpseg.engine.overlays import run_workflow
from warpseg.resources import SEGMENTATION


def test_it_learns_and_keeps_the_best_validated_step(run):
    scores = {int(row["step"]): float(row["val_dice"]) for row in table(run / "history.csv") if row["val_dice"]}
    record = model(run)["training"]
    assert record["val_dice"] == pytest.approx(max(scores.values()), abs=1e-5)
    assert record["val_dice"] > 0.5
    assert record["steps"] == 250
    assert sorted(record["train_cases"] + record["val_cases"]) == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("settings", "work", "kept"),
    [([], 1_500_000, 2), (["--validation#keep_last", "true"], 1_500_000, 3), ([], 1, 3)],
    ids=["whole set", "keep_last", "a few slices"],
)
def test_an_earlier_step_is_kept_if_it_validated_better(data, tmp_path, monkeypatch, settings, work, kept):
    scores, seen = iter([0.2, 0.9, 0.3]), []

    def validate(self, network, share):
        seen.append(torch.cat([value.flatten() for value in network.state_dict().values()]))
        return {"val_dice": next(scores)}

    monkeypatch.setattr("warpseg.inference.validator.SliceDice.__call__", validate)
    monkeypatch.setattr("warpseg.engine.validation._LEAST_WORK", work)
    run = train(data, tmp_path, *settings)
    assert torch.equal(weights(run), seen[kept - 1])
    assert (model(run)["training"]["kept_step"], model(run)["training"]["steps"]) == (kept, 3)


def test_five_arms_end_in_five_sets_of_weights(data, tmp_path):
    arms = {mode: ["--aug_mode", mode] for mode in ("none", "standard", "hard", "easy")} | {"C": ["--config", "hard"]}
    common = ["--val_fraction", 0, "--conf_tau", 0.2]
    runs = {name: train(data, tmp_path / name, *common, *arm, steps=10) for name, arm in arms.items()}
    for first, second in itertools.combinations(runs.values(), 2):
        assert not torch.equal(weights(first), weights(second))
    for name, run in runs.items():
        history = table(run / "history.csv")
        assert [float(row["displacement_mm"]) > 0 for row in history] == [False] * 2 + [name != "none"] * 8
        assert any(float(row["penalty_share"]) for row in history) == (name == "C")


def test_the_seed_and_the_steps_decide_the_weights(data, tmp_path):
    first, again, other = (train(data, tmp_path / str(n), "--config", "hard", "--seed", n // 2) for n in range(3))
    assert torch.equal(weights(first), weights(again))
    assert not torch.equal(weights(first), weights(other))


@pytest.fixture
def timed(data, tmp_path, monkeypatch):
    """Trains for a minute of a clock on which step n takes `pace(n)` seconds."""

    def work(pace, warm=1.0):
        clock, step = SimpleNamespace(now=0.0), Trainer.step

        def slow_step(trainer, batch):
            clock.now += pace(trainer.state.iteration) * (warm if trainer.schedule.warming_up else 1)
            return step(trainer, batch)

        monkeypatch.setattr("warpseg.engine.pacer.time", SimpleNamespace(time=lambda: clock.now))
        monkeypatch.setattr("warpseg.engine.pacer.Validation.cost", lambda *_: 0)
        monkeypatch.setattr(Trainer, "step", slow_step)
        given = {"dataset_dir": data, "output_dir": tmp_path / "timed", "max_minutes": 1, "started": 0}
        run_workflow(SEGMENTATION / "train.json", given, take_overrides([*TINY, "--aug_mode", "hard"])[1])
        return tmp_path / "timed", clock.now

    return work


def test_a_timed_run_is_the_run_of_the_steps_it_came_to(timed, data, tmp_path, capsys):
    run, seconds = timed(lambda step: 2, warm=0.3)
    assert "pace changed" not in capsys.readouterr().err
    assert 48 < seconds < 60
    again = train(data, tmp_path / "again", "--aug_mode", "hard", steps=model(run)["training"]["steps"])
    assert torch.equal(weights(run), weights(again))


@pytest.mark.parametrize("pace", [lambda n: 1 if n < 15 else 3, lambda n: 1 if n < 45 else 4, lambda n: 1 if n else 4])
def test_the_time_is_kept_and_used_when_the_pace_changes(timed, pace):
    run, seconds = timed(pace)
    assert 45 < seconds <= 60
    assert model(run)["training"]["finished"]


def test_without_a_budget_one_is_chosen_and_printed(capsys):
    assert Schedule(100, torch.device("cpu")).steps == 3000
    assert "3000 steps" in capsys.readouterr().err
    assert Schedule(100, torch.device("cpu"), max_epochs=2.5, max_steps=900).steps == 250


def test_published_recipe(data, tmp_path):
    run = train(data, tmp_path, "--config", "published", steps=4)
    description, history = model(run), table(run / "history.csv")
    assert (description["training"]["val_cases"], description["training"]["kept_step"]) == ([], 4)
    assert not any(entry["single_piece"] for entry in description["classes"])
    assert description["preparation"]["channels"][0]["window"] == [-125, 275]
    rates = [0.05 * (1 - step / 4) ** 0.9 for step in range(4)]
    assert [float(row["learning_rate"]) for row in history] == pytest.approx(rates, rel=1e-4)
    assert float(history[0]["epoch"]) == 24 / 40


def test_bf16_trains_and_segments(data, run, tmp_path):
    assert (
        weights(train(data, tmp_path / "run", "--precision", "bf16", "--config", "hard", "--val_fraction", 0))
        .isfinite()
        .all()
    )
    for precision in ("fp32", "bf16"):
        warpseg("segment", run, data / "images/a.nii.gz", "-o", tmp_path / precision, "--precision", precision)
    assert np.mean(load(tmp_path / "fp32/a.nii.gz") == load(tmp_path / "bf16/a.nii.gz")) > 0.99


def test_a_loss_that_is_not_finite_stops_the_run_and_leaves_its_history(data, tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        train(data, tmp_path, "--learning_rate", 1e30, "--val_fraction", 0, steps=20)
    assert re.search(r"stopped at step 2: loss is nan.*--learning_rate", capsys.readouterr().err)
    assert len(table(tmp_path / "history.csv")) == 1
    assert weights(train(data, tmp_path)).isfinite().all()  # the folder can be used again


@pytest.mark.parametrize(
    ("nested", "plain"),
    [
        (["--optimizer#lr", 0.01], ["--learning_rate", 0.01]),
        (["--elastic#mode", "hard"], ["--aug_mode", "hard"]),
        (["--loss#conf_lambda", 1, "--loss#conf_tau", 0], ["--conf_lambda", 1, "--conf_tau", 0]),
        (["--intensity#_disabled_", "true"], ["--augmenters", '["@affine"]']),
    ],
)
def test_a_components_own_setting_counts(data, tmp_path, nested, plain):
    runs = [train(data, tmp_path / str(n), "--val_fraction", 0, *words) for n, words in enumerate([nested, plain, []])]
    assert torch.equal(weights(runs[0]), weights(runs[1]))
    assert not torch.equal(weights(runs[0]), weights(runs[2]))


def test_components_are_replaced_in_json(data, tmp_path):
    overlay = {
        "network_def": {
            "_target_": "UNet",
            "spatial_dims": 2,
            "in_channels": 1,
            "out_channels": "$len(@plan.labels)",
            "channels": [4] * 5,
            "strides": [2] * 4,
        },
        "pretrained": False,
        "teacher": {"_target_": "warpseg.EMATeacher", "network": "@network"},
        "elastic": {"_target_": "warpseg.ConfidenceElastic"},
        "loss": {"_target_": "DiceLoss", "to_onehot_y": True, "softmax": True},
        "+handlers": [{"_target_": "support.StopAt", "step": 5}],
    }
    (tmp_path / "unet.json").write_text(json.dumps(overlay))
    run = tmp_path / "run"
    warpseg("train", "--max_steps", 10, data, "-o", run, "--config", tmp_path / "unet.json", "--val_fraction", 0)
    warpseg("segment", "--any_modality", run, data / "images/a.nii.gz", "-o", tmp_path / "masks")
    assert model(run)["network"]["name"].endswith(".UNet")
    assert model(run)["training"]["kept_step"] == 5
    assert [float(row["displacement_mm"]) > 0 for row in table(run / "history.csv")] == [False] * 2 + [True] * 3
    assert load(tmp_path / "masks/a.nii.gz").shape == (48, 40, 10)


def test_a_fault_in_an_overlay_names_the_file(data, tmp_path, refused):
    (tmp_path / "mine.json").write_text('{"_comment": "mine", "batch_sise": 2}', encoding="utf-8-sig")
    command = ["train", data, "-o", tmp_path / "run", "--config", tmp_path / "mine.json"]
    refused(*command, saying=["mine.json: batch_sise", "'batch_size'"])


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        (["--max_minuts", 3], ["max_minuts", "'max_minutes'"]),
        (["--config", "publised"], ["publised", "'published'"]),
        (["--config", "absent.json"], ["absent.json", "No such file"]),
        (["--optimiser#eps", 1], ["'optimizer'"]),
        (["--optimizer#weight_decy", 1], ["'weight_decay'"]),
        (["--optimizer#weight_decay", -1], ["AdamW", "weight_decay"]),
        (["--loss#_target_", "warpseg.Nothing"], ["no component 'warpseg.Nothing'"]),
        (["--loss#conf_tau", "@absent"], ["@absent"]),
        (["--aug_mode", "Hard"], ["aug_mode", "none, standard, hard, easy"]),
        (["--val_fraction", 1], ["val_fraction", "below 1"]),
        (["--batch_size", 2.5], ["batch_size", "whole number"]),
        (["--max_minutes", "ten"], ["max_minutes", "number above 0"]),
        (["--max_minutes", 0.001], ["max_minutes", "no time"]),
        (["--conf_warmup", 20], ["conf_warmup", "outlast"]),
        (["--elastic#deviation", "6mm"], ["ConfidenceElastic"]),
        (["--network_def#out_channels", 9], ["9 channels", "5 classes"]),
        (["--config", "published", "--intensity#gamma", 3], ["intensity#gamma: nothing in this config uses it"]),
        (["--output_dir", "elsewhere"], ["output_dir: is set by"]),
        (["--device", "abacus"], ["abacus", "not available"]),
        (["--pretrained", "absent.pt"], ["absent.pt", "does not exist"]),
    ],
)
def test_bad_settings(data, tmp_path, refused, settings, saying):
    refused("train", data, "-o", tmp_path / "run", *TINY, "--max_steps", 3, *settings, saying=saying)


def test_a_trained_model_or_a_foreign_file_is_never_overwritten(data, tmp_path, refused):
    refused("train", data, "-o", train(data, tmp_path / "run"), saying=["already holds a trained model"])
    (tmp_path / "history.csv").write_text("mine")
    refused("train", data, "-o", tmp_path, saying=["history.csv", "did not write it"])
