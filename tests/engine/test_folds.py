import json
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from support import EASY, TINY, abdomen, load, make_data, model, save, table, train, warpseg, weights
from warpseg import Trainer, load_network, read_model
from warpseg.cli.overrides import take_overrides
from warpseg.engine.overlays import run_workflow
from warpseg.resources import SEGMENTATION

NAMES = ["p1_ed", "P1_es", "p2", "p3", "p4", "p5"]
FOLDS = ["--folds", 3, *EASY]
STEPS = 20


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = make_data(tmp_path_factory.mktemp("cohort"), NAMES)
    for kind in ("images", "labels"):
        shutil.copy(folder / kind / "p2.nii.gz", folder / kind / "p2 copy.nii.gz")
    return folder


@pytest.fixture(scope="module")
def folded(cohort, tmp_path_factory):
    return train(cohort, tmp_path_factory.mktemp("folded"), *FOLDS, steps=STEPS)


def test_each_patient_is_scored_once_by_a_fold_that_never_saw_them(cohort, folded, tmp_path):
    records = [model(folded / f"fold_{fold}")["training"] for fold in range(3)]
    everyone = sorted([*NAMES, "p2 copy"])
    assert sorted(case for record in records for case in record["held_out_cases"]) == everyone
    for fold, record in enumerate(records):
        held_out = set(record["held_out_cases"])
        assert (set(record["train_cases"]), record["val_cases"]) == (set(everyone) - held_out, [])
        assert ("p1_ed" in held_out, "p2" in held_out) == ("P1_es" in held_out, "p2 copy" in held_out)
        name = f"{min(held_out)}.nii.gz"
        warpseg("segment", folded / f"fold_{fold}", cohort / "images" / name, "-o", tmp_path)
        assert np.array_equal(load(tmp_path / name), load(folded / "out_of_fold" / name))
    warpseg("score", folded / "out_of_fold", cohort / "labels", "-o", tmp_path)
    assert sorted(map(str, table(tmp_path / "scores.csv"))) == sorted(
        map(str, table(folded / "out_of_fold/scores.csv"))
    )
    assert table(folded / "out_of_fold/summary.csv")[-1]["patients"] == "5"


def test_held_out_labels_do_not_reach_a_folds_weights(cohort, folded, tmp_path):
    changed = shutil.copytree(cohort, tmp_path / "data")
    for case in model(folded / "fold_1")["training"]["held_out_cases"]:
        file = changed / f"labels/{case}.nii.gz"
        save(file, np.array([0, 1, 3, 2, 4], np.uint8)[load(file)], abdomen(0)[2])
    alone = train(changed, tmp_path / "run", *FOLDS, "--fold", 1, steps=STEPS)
    assert torch.equal(weights(alone), weights(folded / "fold_1"))


def test_the_ensemble_is_the_mean_of_its_folds_and_needs_none_of_their_folders(cohort, folded, tmp_path):
    bare = shutil.copytree(folded, tmp_path / "run", ignore=shutil.ignore_patterns("*fold*"))
    runs, image = [bare, *(folded / f"fold_{fold}" for fold in range(3))], torch.randn(2, 1, 48, 32)
    together, *apart = (load_network(run, read_model(run))(image) for run in runs)
    assert torch.allclose(together, sum(apart) / 3, atol=1e-6)
    assert all(model(run)["preparation"] == model(bare)["preparation"] for run in runs)
    warpseg("segment", bare, cohort / "images/p3.nii.gz", "-o", tmp_path)
    assert "the mean of 3 folds" in (bare / "docs/README.md").read_text(encoding="utf-8")


def test_folds_continue_and_refuse_other_settings_or_data(cohort, folded, tmp_path, monkeypatch, refused):
    cohort, run, steps, step = shutil.copytree(cohort, tmp_path / "data"), tmp_path / "run", [], Trainer.step

    def disturbed(trainer, batch):
        steps.append(1)
        if len(steps) == STEPS + 7:
            signal.raise_signal(signal.SIGINT)
        return step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", disturbed)
    with pytest.raises(SystemExit, match="130"):
        train(cohort, run, *FOLDS, steps=STEPS)
    command = ["train", cohort, "-o", run, *TINY, *EASY, "--max_steps", STEPS]
    refused(*command, "--folds", 4, saying=["folds: is 4, but 3"])
    refused(*command, saying=["folds: is null, but 3"])
    refused("segment", run, cohort / "images", "-o", tmp_path / "masks", saying=["unfinished"])
    file = cohort / "labels/p4.nii.gz"
    original = file.read_bytes()
    save(file, np.roll(load(file), 1, 0), abdomen(0)[2])
    refused(*command, "--folds", 3, saying=["p4: has changed"])
    file.write_bytes(original)
    shutil.rmtree(run / "out_of_fold")
    assert torch.equal(weights(train(cohort, run, *FOLDS, steps=STEPS)), weights(folded))
    assert len(steps) == 3 * STEPS
    refused(*command, "--folds", 3, saying=["already holds a trained model"])


def test_cases_of_one_name_in_two_folders_stay_apart_and_test_cases_out(tmp_path):
    for seed, side in enumerate(["train", "val", "test"]):
        make_data(tmp_path / "data" / side, ["1"], first_seed=seed)
    run = train(tmp_path / "data", tmp_path / "run", "--folds", 2, "--report", True, steps=1)
    assert sorted(json.loads((run / "out_of_fold/scores.json").read_text())["cases"]) == ["train_1", "val_1"]
    assert "Out-of-fold scores" in (run / "report.html").read_text(encoding="utf-8")
    warpseg("score", tmp_path / "data/val/labels", tmp_path / "data/val/labels", "-o", run / "out_of_fold")
    warpseg("report", run)
    assert "Out-of-fold scores" not in (run / "report.html").read_text(encoding="utf-8")


def test_folds_share_the_minutes(cohort, tmp_path, monkeypatch):
    clock, step = SimpleNamespace(now=0.0), Trainer.step

    def slow_step(trainer, batch):
        clock.now += 3
        return step(trainer, batch)

    for module in ("pacer", "folds"):
        monkeypatch.setattr(f"warpseg.engine.{module}.time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(Trainer, "step", slow_step)
    given = {"dataset_dir": cohort, "output_dir": tmp_path, "max_minutes": 4, "folds": 3, "started": 0}
    run_workflow(SEGMENTATION / "train.json", given, take_overrides(TINY)[1])
    steps = [model(tmp_path / f"fold_{fold}")["training"]["steps"] for fold in range(3)]
    assert 190 < clock.now < 240
    assert max(steps) < 1.35 * min(steps)


def test_bad_folds(cohort, folded, tmp_path, refused):
    command = ["train", cohort, "-o", tmp_path / "run", *TINY, "--max_steps", 2]
    refused(*command, "--folds", 6, saying=["6 need as many patients", "there are 5"])
    refused(*command, "--folds", 1, saying=["from 2"])
    refused(*command, "--folds", 2, "--fold", 2, saying=["not one of the 2 folds"])
    refused(*command, "--folds", 2, "--conf_warmup", 50, saying=["outlast"])
    refused(*command, "--init", folded, saying=["ensemble", "fold_0"])
