"""The overlays of configs/methods, through the commands."""

import json

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow
from monai.networks.nets import AutoEncoder

from support import (
    CLONE,
    EASY,
    TINY,
    abdomen,
    make_data,
    make_pictures,
    model,
    save,
    table,
    train,
    train_classifier,
    warpseg,
    weights,
)
from warpseg import Trainer
from warpseg.engine.overlays import Workflow, read_overlay
from warpseg.resources import CLASSIFICATION
from warpseg.runs.model import read_model

METHODS = {file.stem: json.loads(file.read_text()) for file in sorted(CLONE.glob("configs/methods/*.json"))}
NEEDS = {"mirrored": ["--pairs", "[]"], "hard": ["--conf_tau", 0]}
TOGETHER = ["mirrored", "degraded", "adversarial", "generative", "worst_of", "pretraining", "imputation", "consistency"]


def overlays(*names):
    return [word for name in names for word in ("--config", name, *NEEDS.get(name, []))]


def column(run, name):
    return [float(row[name]) if row[name] else None for row in table(run / "history.csv")]


@pytest.fixture(scope="module")
def trained(data, pictures, tmp_path_factory):
    def run(bundle, *settings, folder=None, steps=3):
        how, given = (train, data) if bundle == "segmentation" else (train_classifier, pictures)
        return how(given, folder or tmp_path_factory.mktemp("run"), "--val_fraction", 0, *settings, steps=steps)

    return run


@pytest.fixture(scope="module")
def plain(trained):
    found = {bundle: weights(trained(bundle)) for bundle in ("segmentation", "classification")}
    assert all(weights(trained(bundle)).equal(own) for bundle, own in found.items())
    return found


@pytest.mark.parametrize(
    ("name", "bundle"),
    [
        (name, bundle)
        for name, content in METHODS.items()
        for bundle in ("segmentation", "classification")
        if all(key == f"_only_for_{bundle}" for key in content if key.startswith("_only_for_"))
    ],
)
def test_each_overlay_changes_the_weights_in_each_bundle_that_it_serves(trained, plain, name, bundle):
    assert not weights(trained(bundle, *overlays(name))).equal(plain[bundle])


@pytest.mark.parametrize(("bundle", "own"), [("segmentation", "randomised"), ("classification", "jittered")])
def test_all_combine_and_a_stopped_run_ends_as_an_unbroken_one(trained, tmp_path, monkeypatch, bundle, own):
    settings, step = [*overlays(own, *TOGETHER), "--draws", 2, "--attack#steps", 1], Trainer.step
    whole = trained(bundle, *settings, steps=4)
    assert [bool(loss) for loss in column(whole, "loss_supervised")] == [False, True, True, True]
    assert all(column(whole, "loss_imputation") + column(whole, "loss_reconstruction"))
    assert all(column(whole, "loss_consistency")[1:])
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(Trainer, "step", lambda self, batch: 1 / 0 if self.schedule.done == 2 else step(self, batch))
        trained(bundle, *settings, folder=tmp_path, steps=4)
    assert weights(trained(bundle, *settings, folder=tmp_path, steps=4)).equal(weights(whole))


def test_monai_runs_them_alike(trained, pictures, tmp_path):
    names = ["adversarial", "generative", "imputation", "consistency"]
    files = ["bundle/classification/configs/train.json", *(f"configs/methods/{name}.json" for name in names)]
    settings = {"max_steps": 3, "batch_size": 8, "val_fraction": 0, "report": False}
    workflow = ConfigWorkflow(
        [str(CLONE / file) for file in files], logging_file=False, dataset_dir=pictures, output_dir=tmp_path, **settings
    )
    workflow.initialize()
    workflow.run()
    assert weights(tmp_path).equal(weights(trained("classification", *overlays(*names))))


def test_the_generator_learns_and_a_supplied_one_does_not(trained, tmp_path):
    errors = column(trained("classification", *overlays("generative"), steps=60), "loss_reconstruction")
    assert errors[-1] < 0.8 * errors[0]
    runs = []
    for seed in (0, 1):
        torch.manual_seed(seed)
        torch.save(AutoEncoder(2, 3, 3, [32, 32, 8], [2, 2, 1], norm=None).state_dict(), tmp_path / "own.pt")
        runs.append(trained("classification", *overlays("generative"), "--generator_weights", tmp_path / "own.pt"))
    assert "loss_reconstruction" not in table(runs[0] / "history.csv")[0]
    assert not weights(runs[0]).equal(weights(runs[1]))


def test_outside_scans_are_learnt_from_unless_they_are_held_out(tmp_path, capsys):
    data = make_data(tmp_path / "data", description={"splits": {"test": ["d"]}, "patients": {"P": ["d", "later"]}})
    for name, seed in (("new", 9), ("renamed", 3), ("later", 8)):
        save(data / f"unlabelled/{name}.nii.gz", *abdomen(seed)[::2])
    sources = [[], ["--outside_dir", data / "unlabelled"], ["--outside_dir", data / "unlabelled/new.nii.gz"]]
    none, both, new = (
        weights(train(data, tmp_path / str(index), *overlays("imputation"), "--unlabelled", False, *source))
        for index, source in enumerate(sources)
    )
    assert "renamed.nii.gz is left out: it is the same scan as d" in capsys.readouterr().err
    assert both.equal(new)
    assert not both.equal(none)


def test_outside_pictures_are_learnt_from_unless_they_are_held_out(trained, pictures, sources, tmp_path, refused):
    others = make_pictures(tmp_path / "others", first_seed=5)
    choices = [[], ["--outside_dir", others], ["--outside_dir", sources[0], "--outside_source", "mnist"]]
    losses = [column(trained("classification", *overlays("generative"), *c), "loss_reconstruction")[0] for c in choices]
    assert len(set(losses)) == 3
    words = ["train", pictures, "-o", tmp_path / "run", "--bundle", "classification"]
    refused(*words, *overlays("generative"), "--outside_dir", pictures / "test", saying=["only images that are held"])
    refused(*words, "--outside_dir", others, saying=["nothing in this config uses it"])


def test_the_robustness_measures(pictures, tmp_path, capsys):
    data = make_data(tmp_path / "data/train").parent
    make_data(data / "test", "ef", first_seed=4)
    make_data(data / "val", "h", first_seed=7)
    make_data(data / "shifted", "g", first_seed=6, change=lambda image, *rest: (np.abs(image + 1e3) ** 2, *rest))
    budget = ["--arms", "default", "--seeds", 0, "--max_minutes", "null", "--max_steps"]
    warpseg("study", "robustness", data, "-o", tmp_path / "scans", *budget, 40, *TINY, *EASY)
    (row,) = table(tmp_path / "scans/results.csv")
    assert list(row)[2:] == ["dice", "val", "shifted", "clean", "ghosted", "striped", "attacked"]
    assert float(row["attacked"]) < float(row["clean"])
    assert len({row["clean"], row["ghosted"], row["striped"]}) == 3
    with pytest.raises(SystemExit):
        warpseg("study", "robustness", data, "-o", tmp_path / "leak", *budget, 1, *TINY, "--val_fraction", 0)
    assert "trained on cases of val/" in capsys.readouterr().err
    own = ["--source", "null", "--arms", "all/default", "--batch_size", 8, "--precision", "fp32"]
    warpseg("study", "robust_images", pictures, "-o", tmp_path / "pictures", *budget, 40, *own)
    (row,) = table(tmp_path / "pictures/results.csv")
    assert float(row["clean"]) > 0.9


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        (["--config", "mirrored"], "--pairs"),
        (overlays("jittered", "randomised"), "jittered: _only_for_classification"),
        (overlays("randomised", "published"), "without the overlay randomised"),
        ([*overlays("degraded"), "--grain#deviation", "0,2"], "GaussianNoise"),
        ([*overlays("consistency"), "--views", "[[1]]"], "lists of augmenters"),
        ([*overlays("worst_of"), "--augmenters", "[]"], "no augmenters"),
        ([*overlays("pretraining"), "--conf_warmup", 0], "conf_warmup must be above 0"),
        ([*overlays("generative"), "--generator_def#in_channels", 3], "cannot encode"),
    ],
)
def test_what_cannot_work_is_refused(data, tmp_path, refused, words, saying):
    refused("train", data, "-o", tmp_path / "run", *TINY, "--max_steps", 1, *words, saying=[saying])


@pytest.mark.parametrize("name", ["consistency", "tuned_consistency"])
def test_mirrored_views_swap_the_paired_classes(pictures, tmp_path, name):
    given = {"dataset_dir": pictures, "output_dir": tmp_path}
    run = Workflow(CLASSIFICATION / "train.json", given, {"pairs": [["across", "down"]]}, [read_overlay(name)])
    mirror, batch = run["views"][-1][0], run["batches"](0)
    mirror.share = 1
    assert mirror(batch)["label"].equal(torch.tensor([1, 0, 2])[batch["label"]])


def test_a_randomised_run_takes_either_modality(trained, tmp_path):
    run, (image, _, affine) = trained("segmentation", *overlays("randomised")), abdomen(0)
    save(tmp_path / "scans/ct.nii.gz", image, affine)
    save(tmp_path / "scans/mr.nii.gz", np.abs(image + 1000.0) ** 2 / 300, affine)
    warpseg("segment", run, tmp_path / "scans", "-o", tmp_path / "masks")
    assert {file.name for file in tmp_path.glob("masks/*.nii.gz")} == {"ct.nii.gz", "mr.nii.gz"}
    (channel,), window = read_model(run).preparation.channels, model(run)["preparation"]["channels"][0]["window"]
    assert list(channel.scaling(image.ravel())[:2]) == window
    assert channel.scaling(np.linspace(0, 2000, 201))[:2] == pytest.approx((10, 2980))


def test_an_overlay_of_views_needs_an_objective_that_uses_them(pictures, trained, tmp_path, refused):
    (views := tmp_path / "views.json").write_text('{"views": [[], ["@noise"]]}')
    words = ["train", pictures, "-o", tmp_path / "run", "--bundle", "classification", "--config", views]
    refused(*words, saying=["views.json: views: nothing in this config uses it"])
    own, packaged = (trained("classification", *overlays("consistency"), *more) for more in (["--config", views], []))
    assert not weights(own).equal(weights(packaged))


def test_a_patch_that_the_network_cannot_take_is_refused(data, tmp_path, refused):
    words = ["train", data, "-o", tmp_path / "run", "--config", "dynunet", "--patch_size", 40, "--max_steps", 1]
    refused(*words, saying=["patch_size: DynUNet cannot take 1×"])
