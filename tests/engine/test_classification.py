import json
import shutil
import signal

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from monai.bundle import ConfigWorkflow

import warpseg as package
from support import CLONE, TINY, make_pictures, model, stripes, table, train_classifier, warpseg, weights
from warpseg.cli.overrides import take_overrides
from warpseg.engine.overlays import run_workflow

CONFIGS = CLONE / "bundle/classification/configs"


def stock(config, **settings):
    workflow = ConfigWorkflow(str(config), logging_file=False, **settings)
    workflow.initialize()
    return workflow


@pytest.fixture(scope="module")
def classifier(pictures, tmp_path_factory):
    return train_classifier(pictures, tmp_path_factory.mktemp("classifier"), "--report", True, steps=40)


def test_both_bundles_have_the_same_trainer_and_handlers(data, pictures, tmp_path):
    ours = stock(CONFIGS / "train.json", dataset_dir=pictures, output_dir=tmp_path / "a", max_steps=1)
    settings = take_overrides(TINY)[1] | {"dataset_dir": data, "output_dir": tmp_path / "b", "max_steps": 1}
    theirs = stock(CLONE / "bundle/segmentation/configs/train.json", **settings)
    first, second = (workflow.parser.get_parsed_content("trainer") for workflow in (ours, theirs))
    assert type(first) is type(second) is package.Trainer
    assert list(map(type, first.handlers)) == [
        type(one) for one in second.handlers if type(one) is not package.EMATeacher
    ]


def test_stock_monai_gives_the_same_weights_and_a_run_repeats_itself(pictures, classifier, tmp_path):
    stock(
        CONFIGS / "train.json",
        dataset_dir=pictures,
        output_dir=tmp_path / "a",
        max_steps=40,
        batch_size=8,
        report=False,
    ).run()
    stock(classifier / "configs/train.json", output_dir=tmp_path / "b", report=False).run()
    assert weights(tmp_path / "a").equal(weights(classifier))
    assert weights(tmp_path / "b").equal(weights(classifier))


def test_a_moved_run_classifies_and_evaluates(pictures, classifier, tmp_path):
    run = shutil.copytree(classifier, tmp_path / "moved")
    warpseg("classify", run, pictures / "test", "-o", tmp_path / "ours")
    stock(run / "configs/inference.json", dataset_dir=pictures / "test", output_dir=tmp_path / "theirs").run()
    rows = table(tmp_path / "ours/predictions.csv")
    assert rows == table(tmp_path / "theirs/predictions.csv")
    assert [row["class"] for row in rows] == ["across"] * 8 + ["down"] * 8 + ["flat"] * 8
    assert all(f"/{row['class']}/" in row["image"] and row["confidence"] == row[f"p_{row['class']}"] for row in rows)
    assert "validation accuracy" in (run / "report.html").read_text("utf-8").lower()

    mislabelled = make_pictures(tmp_path / "data", ("across", "flat"), first_seed=2)  # the second are striped down
    stock(run / "configs/evaluate.json", dataset_dir=mislabelled, output_dir=tmp_path / "scored").run()
    scores = [
        [row[key] for key in ("class", "accuracy", "low", "high")] for row in table(tmp_path / "scored/accuracy.csv")
    ]
    assert scores == [["across", "1.0", "0.6756", "1.0"], ["flat", "0.0", "0.0", "0.3244"], ["", "0.5", "0.28", "0.72"]]


def test_images_that_the_run_has_seen_are_not_scored(pictures, classifier, tmp_path):
    data = shutil.copytree(pictures / "train", tmp_path / "data")
    with pytest.raises(package.InputError, match="only images that the run has seen"):
        run_workflow(
            CONFIGS / "evaluate.json", {"bundle_root": classifier, "dataset_dir": data, "output_dir": tmp_path}, {}
        )
    shutil.copy(pictures / "test/down/0.png", data / "down/new.png")
    stock(classifier / "configs/evaluate.json", dataset_dir=data, output_dir=tmp_path / "out").run()
    assert [row["image"] for row in table(tmp_path / "out/predictions.csv")] == ["down/new.png"]


def test_a_stopped_run_ends_in_the_same_weights(pictures, tmp_path, monkeypatch, refused):
    whole, real = (
        train_classifier(pictures, tmp_path / "whole", "--config", "consistency", steps=6),
        package.Trainer.step,
    )

    def step(trainer, batch):
        if trainer.state.iteration == 3:
            signal.raise_signal(signal.SIGINT)
        return real(trainer, batch)

    monkeypatch.setattr(package.Trainer, "step", step)
    with pytest.raises(SystemExit):
        train_classifier(pictures, tmp_path / "cut", "--config", "consistency", steps=6)
    unfit = shutil.copytree(tmp_path / "cut", tmp_path / "unfit") / "unfinished.pt"
    torch.save(torch.load(unfit) | {"snapshot": []}, unfit)
    same = [
        "--bundle",
        "classification",
        "--config",
        "consistency",
        "--max_steps",
        6,
        "--batch_size",
        8,
        "--report",
        False,
    ]
    refused("train", pictures, "-o", unfit.parent, *same, saying=["unfinished.pt: is damaged"])
    assert weights(train_classifier(pictures, tmp_path / "cut", "--config", "consistency", steps=6)).equal(
        weights(whole)
    )


def test_a_timm_model_starts_from_given_weights_and_needs_none_to_predict(pictures, tmp_path, refused, capsys):
    donor = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(donor, tmp_path / "donor.safetensors")
    chosen = ["--config", "timm", "--timm_model", "test_resnet", "--image_size", 32, "--learning_rate", 1e-9]
    run = train_classifier(pictures, tmp_path / "run", *chosen, "--pretrained", tmp_path / "donor.safetensors")
    torch.testing.assert_close(torch.load(run / "models/model.pt")["model.conv1.0.weight"], donor["conv1.0.weight"])
    (tmp_path / "donor.safetensors").unlink()
    with pytest.raises(SystemExit):
        train_classifier(pictures, tmp_path / "one", *chosen, "--pretrained", False, "--batch_size", 1)
    assert "batch_size: is too small" in capsys.readouterr().err
    warpseg("classify", run, pictures / "test/down", "-o", tmp_path)
    assert len(table(tmp_path / "predictions.csv")) == 8
    description = model(run)
    description["network"]["arguments"]["name"] = "hf-hub:someone/something"
    (run / "model.json").write_text(json.dumps(description))
    refused("classify", run, pictures / "test", "-o", tmp_path / "other", saying=["not one of timm's models"])


def test_class_names_stay_text(tmp_path):
    names = ["$print(1)", "%fat", "<script>", "=1+1"]
    run = train_classifier(make_pictures(tmp_path / "data", names, count=3), tmp_path / "run", "--report", True)
    new = make_pictures(tmp_path / "new", names, count=3, first_seed=1)
    stock(run / "configs/evaluate.json", dataset_dir=new, output_dir=tmp_path / "out").run()
    assert [row["class"] for row in table(tmp_path / "out/accuracy.csv")] == [*names[:3], "'=1+1", ""]
    assert "<script>" not in (run / "report.html").read_text("utf-8")
    assert "$" not in (run / "configs/metadata.json").read_text()


def test_faults_are_named(pictures, classifier, run, tmp_path, refused, capsys):
    data = shutil.copytree(pictures, tmp_path / "data")
    training = ["train", data, "-o", tmp_path / "run", "--bundle", "classification"]
    refused("segment", classifier, data, "-o", tmp_path / "out", saying=["is a classification run", "warpseg classify"])
    refused("classify", run, data, "-o", tmp_path / "out", saying=["is a segmentation run", "warpseg segment"])
    refused(*training[:4], "--config", "diverse", saying=["diverse: ", "for classification, not segmentation"])
    refused(*training[:4], saying=["--bundle classification"])
    refused(*training, "--train_set", 2024, saying=["has no set '2024'"])
    refused(*training, "--source", "cifar10", saying=["source", "cifar"])
    refused("train", data / "test/down", *training[2:], saying=["0.png: lies in no class's folder"])
    (data / "test/down").rename(data / "test/dwon")
    refused(*training, saying=["'dwon' is not a class", "'down'"])
    (data / "train/flat/cut.png").write_bytes((data / "train/flat/0.png").read_bytes()[:100])
    refused(*training, saying=["cut.png: cannot be read"])
    with pytest.raises(SystemExit):
        warpseg("classify", classifier, data / "train/flat", "-o", tmp_path / "out")
    assert "cut.png" in capsys.readouterr().err
    assert len(table(tmp_path / "out/predictions.csv")) == 8


def test_arrays_train_like_their_files(pictures, classifier, tmp_path):
    images = np.stack([stripes(label, [0, label, number]) for label in range(3) for number in range(8)])
    np.savez(tmp_path / "train.npz", images=images, labels=np.repeat(["across", "down", "flat"], 8))
    assert weights(train_classifier(tmp_path, tmp_path / "run", steps=40)).equal(weights(classifier))
