import json
import re
import shutil
import signal

import numpy as np
import pytest
import scipy.stats
import torch
from filelock import FileLock

import warpseg as package
from support import CLONE, TINY, make_data, model, table, warpseg
from warpseg.datasets.collages import collage_sets
from warpseg.engine.overlays import Workflow, read_overlay
from warpseg.report.study import summarise, summary_of, tables
from warpseg.resources import SEGMENTATION
from warpseg.studies.design import read_design
from warpseg.studies.runner import Study

QUICK = {"max_steps": 4, "batch_size": 8, "val_fraction": 0, "network_def#hidden": 4}


def design(folder, **changes):
    arms = {"plain": {}, "fast": {"learning_rate": 0.01}}
    content = {"bundle": "classification", "seeds": [1, 2], "config": QUICK, "arms": arms} | changes
    (folder / "mine.json").write_text(json.dumps(content))
    return folder / "mine.json"


def test_intervals_are_students_and_differences_are_paired_by_seed():
    base, other = [0.5, 0.6, 0.9], [0.52, 0.63, 0.91, 0.2]
    rows = [
        {"arm": arm, "seed": seed, "m": m} for arm, own in (("a", base), ("b", other)) for seed, m in enumerate(own)
    ]
    first, second = summarise(rows[:3] + rows[:2:-1], {"a": "a", "b": "a"})
    assert "difference" not in first
    assert (second["low"], second["high"]) == pytest.approx(
        scipy.stats.ttest_1samp(other, 0).confidence_interval(), abs=1e-6
    )
    paired = scipy.stats.ttest_rel(other[:3], base).confidence_interval()
    assert (second["difference_low"], second["difference_high"]) == pytest.approx(paired, abs=1e-6)
    assert tables([first, second])[1][1] == ["b", "3", "+0.020 (-0.005 to +0.045)"]
    assert tables(summarise(rows[:1], {})) == [[["arm", "seeds", "m"], ["a", "1", "0.500"]]]


def test_a_stopped_study_continues_and_repeats_no_step(pictures, tmp_path, monkeypatch, refused):
    study, steps, real = ["study", design(tmp_path), pictures, "-o"], [], package.Trainer.step
    warpseg(*study, tmp_path / "whole")

    def step(trainer, batch):
        steps.append(trainer.state.iteration)
        if len(steps) == 6:
            signal.raise_signal(signal.SIGINT)
        return real(trainer, batch)

    monkeypatch.setattr(package.Trainer, "step", step)
    with pytest.raises(SystemExit):
        warpseg(*study, tmp_path / "cut")
    assert [(row["arm"], row["seed"]) for row in table(tmp_path / "cut/results.csv")] == [("plain", "1")]
    refused(*study, tmp_path / "cut", "--max_steps", 5, saying=["max_steps: is 5, but 4"])
    changed = shutil.copytree(pictures, tmp_path / "changed")
    shutil.copy(changed / "test/flat/0.png", changed / "test/flat/1.png")
    refused(*study[:2], changed, "-o", tmp_path / "cut", saying=["test/flat: is not as it was"])

    moved = shutil.move(tmp_path / "cut", tmp_path / "moved")
    (moved / "runs/plain/seed_1/trial.json").unlink()  # as if killed between training and measuring
    with FileLock(moved / "runs/fast/seed_2/.warpseg-trial-lock"):  # another command is at it
        warpseg(*study, moved)
    assert len(table(moved / "results.csv")) == 3
    warpseg(*study, moved, "--seeds", "[2]", "--arms", "fast")
    assert steps == [1, 2, 3, 4] * 4
    for name in ("results.csv", "summary.csv", "runs/fast/seed_1/trial.json"):
        assert (moved / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_arms_that_end_in_identical_weights_are_a_fault(pictures, tmp_path, capsys):
    arms = {
        "plain": {},
        "same": {"batch_size": 8},
        "idle": {"+augmenters": [{"_target_": "warpseg.Mirror", "share": 0}]},
    }
    file = design(
        tmp_path,
        arms=arms,
        about="<script>",
        config=QUICK
        | {"augmenters": [], "network_def": {"_target_": "warpseg.MLPSet", "shape": [3, 12, 12], "classes": 3}},
    )
    with pytest.raises(SystemExit):
        warpseg("study", file, pictures, "-o", tmp_path / "out", "--seeds", "7")
    errors, page = capsys.readouterr().err, (tmp_path / "out/report.html").read_text("utf-8")
    assert "error: plain and idle: differ in their settings, but ended in identical weights with seed 7" in errors
    assert "plain and same" not in errors
    assert "Fault: plain and idle" in page
    assert "<script>" not in page
    assert len(table(tmp_path / "out/results.csv")) == 3


@pytest.mark.parametrize(
    ("changes", "words", "saying"),
    [
        ({"arms": {"a": {}, "b": {"learning_rat": 1}}}, [], "mine.json: b: learning_rat: is not a setting"),
        ({"arms": {"a": {}, "b": {"seed": 1}}}, [], "seed: is set by the study"),
        ({"arms": {"../a": {}}}, [], "cannot name a folder"),
        ({"arms": {"a": 3}}, [], "is not an overlay"),
        ({"contrasts": [["plain", "fats"]]}, [], "contrasts: there is no arm 'fats'"),
        ({"arm": {}}, [], "Did you mean 'arms'?"),
        ({"baseline": "plian"}, [], "is not one of plain, fast"),
        ({"measure": "warpseg.nothing"}, [], "measure: warpseg.nothing"),
        ({"measure": {"_target_": "warpseg.measure_accuracy", "on": "val"}}, [], "has no set 'val'"),
        ({}, ["--seeds", "[1,1]"], "repeats a seed"),
        ({}, ["--seeds", "1-3"], "not a list of whole numbers"),
        ({}, ["--arms", "plain,fsat"], "Did you mean 'fast'?"),
    ],
)
def test_faults_show_before_anything_trains(pictures, tmp_path, refused, changes, words, saying):
    refused("study", design(tmp_path, **changes), pictures, "-o", tmp_path / "out", *words, saying=[saying])


def test_what_has_no_result_yet_can_be_corrected_and_an_arm_redone(pictures, tmp_path, capsys, refused):
    data, out = shutil.copytree(pictures, tmp_path / "data"), tmp_path / "out"

    def study(arm, **changes):
        return "study", design(data, arms={"a": arm}, seeds=[0], **changes), data, "-o", out

    for arm, changes, saying in (
        ({"train_set": "trian"}, {}, "has no set 'trian'"),
        ({}, {"measure": "operator.is_"}, "must return numbers by name"),
    ):
        with pytest.raises(SystemExit):
            warpseg(*study(arm, **changes))
        assert saying in capsys.readouterr().err
    (data / "train/flat/Thumbs.db").write_text("stray")
    warpseg(*study({}))
    refused(*study({"max_steps": 2}), saying=[f"delete {out / 'runs/a'}"])
    shutil.rmtree(out / "runs/a")
    warpseg(*study({"max_steps": 2}))
    assert len(table(out / "runs/a/seed_0/history.csv")) == 2


def test_commands_that_start_together_cannot_mix_settings_or_drop_arms(pictures, tmp_path):
    def study(name, **overrides):
        return Study(read_design(str(design(tmp_path, arms={name: {}}))), pictures, tmp_path / "out", [], overrides)

    first, longer, other = study("a"), study("a", max_steps=5), study("b", max_steps=3)
    longer._check(["a"], 1)
    first.run(["a"], [0])
    with pytest.raises(package.InputError, match="max_steps: is 5, but 4"):
        longer._trial("a", 1)
    other._trial("b", 0)
    assert [row["arm"] for row in table(tmp_path / "out/results.csv")] == ["b", "a"]


def test_a_segmentation_study_scores_its_test_scans(tmp_path):
    make_data(tmp_path / "data/train", "ab")
    make_data(tmp_path / "data/test", "c", first_seed=5)
    file = design(
        tmp_path, bundle="segmentation", config={"max_steps": 2}, arms={"A": {}, "C": ["hard", {"conf_warmup": 0}]}
    )
    warpseg("study", file, tmp_path / "data", "-o", tmp_path / "out", "--seeds", "[4]", *TINY)
    warpseg("segment", tmp_path / "out/runs/C/seed_4", tmp_path / "data/test/images", "-o", tmp_path / "masks")
    warpseg("score", tmp_path / "masks", tmp_path / "data/test/labels", "-o", tmp_path / "masks")
    mean, row = table(tmp_path / "masks/summary.csv")[-1], table(tmp_path / "out/results.csv")[1]
    assert list(row) == ["arm", "seed", "dice", "hd95", "calibration_error"]
    assert [float(row[m]) for m in ("dice", "hd95")] == pytest.approx(
        [float(mean[m]) for m in ("dice", "hd95")], abs=1e-5
    )


def test_the_ablation_warps_each_arm_its_own_way_and_pairs_patients(tmp_path):
    make_data(tmp_path / "data/train", ["a_ed", "a_es", "b_ed", "b_es", "c_ed", "c_es"])
    make_data(tmp_path / "data/test", ["d_ed", "d_es", "e"], first_seed=6)
    brief = ["--max_steps", 3, "--max_patients", 1, "--val_fraction", 0, "--seeds", "[0]", "--arms", "A,B,F,matched"]
    warpseg("study", "ablation", tmp_path / "data", "-o", out := tmp_path / "out", *TINY, *brief)
    rows = {row["arm"]: row for row in table(out / "results.csv")}
    assert 0 == float(rows["A"]["displacement"]) < float(rows["F"]["displacement"]) < float(rows["B"]["displacement"])
    assert float(rows["matched"]["displacement"]) == pytest.approx(float(rows["F"]["displacement"]), rel=0.05)
    first, second = model(out / "runs/A/seed_0")["training"]["train_cases"]
    assert first[0] == second[0]
    scores = table(out / "runs/F/seed_0/test/scores.csv")
    dice = {name: np.mean([float(row["dice"]) for row in scores if row["case"][0] == name]) for name in "de"}
    patients = {row["patient"]: float(row["dice"]) for row in table(out / "patients.csv") if row["arm"] == "F"}
    assert patients == pytest.approx(dice, abs=1e-4)
    assert float(rows["F"]["dice"]) == pytest.approx(np.mean(list(dice.values())), abs=1e-4)
    assert "F minus matched" in (out / "report.html").read_text("utf-8")


def test_the_published_ablation_overrides_all_of_the_cheap_recipe(tmp_path):
    def config(*names):
        given = {"dataset_dir": tmp_path, "output_dir": tmp_path}
        return Workflow(SEGMENTATION / "train.json", given, {}, list(map(read_overlay, names))).config

    ours, theirs = config("warp_alone", "published_ablation"), config("published")
    changed = {id: value for id, value in ours.items() if value != theirs.get(id) and id[0] != "_"}
    assert changed == {"max_epochs": 100, "conf_warmup": 20, "augmenters": ["@teacher", "@elastic"]}


def test_a_patients_own_level_cancels_in_a_difference_and_its_own_gain_does_not():
    def interval(gains):
        values = {"a": np.array([0.2, 0.9, 0.5]), "b": np.array([0.2, 0.9, 0.5]) + gains}
        rows = [
            {"arm": arm, "seed": seed, "m": value} | patient
            for arm, own in values.items()
            for seed in (0, 1)
            for patient, value in zip([{}, *({"patient": name} for name in "xyz")], [own.mean(), *own], strict=True)
        ]
        line = summarise(rows, {}, [["b", "a"]])[-1]
        return line["difference_low"], line["difference_high"]

    assert interval([0.05] * 3) == pytest.approx((0.05, 0.05))
    gains = [0.01, 0.05, 0.09]
    assert interval(gains) == pytest.approx(scipy.stats.ttest_1samp(gains, 0).confidence_interval(), abs=1e-6)


def test_stability_is_the_agreement_of_the_two_runs(sources, tmp_path):
    small = ["--data#images", 40, "--max_steps", 2, "--batch_size", 4, "--network_def#hidden", 16]
    warpseg("study", "stability", sources[0], "-o", tmp_path, "--arms", "fashion", "--seeds", "[0]", *small)
    rows, (pixels, labels) = table(tmp_path / "results.csv"), sources[1]["fashion", "test"]
    assert [row["arm"] for row in rows] == [
        f"fashion/{arm}" for arm in ("standard", "views", "consistency", "tuned", "tuned_views")
    ]
    for row in rows:
        runs = [tmp_path / "runs" / row["arm"] / "seed_0" / name for name in ("first", "second")]
        images = torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1
        one, other = (package.load_network(run, package.read_classifier(run))(images).argmax(1).numpy() for run in runs)
        assert float(row["stability"]) == pytest.approx(np.mean(one == other), abs=1e-5)
        assert float(row["accuracy"]) == pytest.approx(np.mean([one == labels, other == labels]), abs=1e-5)


def test_collages_choose_members_on_validation_sets(sources, few_collages, tmp_path):
    warpseg("study", "collages", sources[0], "-o", tmp_path, "--seeds", "[3]", "--max_steps", 10)
    rows, run, sets = (
        table(tmp_path / "results.csv"),
        tmp_path / "runs/diverse/seed_3",
        collage_sets(sources[0], seed=3),
    )
    assert [row["arm"] for row in rows] == ["plain", "consistency", "upper_bound", "diverse"]
    network, mattered = package.load_network(run, package.read_classifier(run)), []

    def accuracies(name):
        logits = network.each((torch.tensor(sets[name].pixels) / 127.5 - 1).expand(4, -1, -1, -1, -1))
        return (logits.argmax(2).numpy() == sets[name].labels).mean(1)

    for block in ("mnist", "cifar", "fashion", "svhn"):
        test = accuracies(f"test-{block}")
        assert float(rows[3][block]) == pytest.approx(test[accuracies(f"val-{block}").argmax()])
        mattered.append(float(rows[3][block]) < test.max())
    assert any(mattered)
    assert (tmp_path / "report.html").read_text("utf-8").count("data:image/png") == 2


@pytest.mark.parametrize("page", ["ablation", "collages", "few-labels", "methods", "stability"])
def test_the_docs_show_the_committed_results(page):
    """Every arm's means, and no difference that the results do not give."""
    text, cells = (CLONE / f"docs/{page}.md").read_text(encoding="utf-8"), set()
    for name in set(re.findall(r"\(results/(\w+)[/)]", text)):
        study = read_design(name.removesuffix("_chaos"))
        means, *differences = tables(summary_of(CLONE / "docs/results" / name, study.baselines, study.contrasts))
        assert all(f"| {' | '.join(row)} |" in text for row in means)
        cells.update(cell for own in differences for row in own for cell in row)
    shown = set(re.findall(r"[+-][\d.]+ \([+-][\d.]+ to [+-][\d.]+\)", text))
    assert shown
    assert shown <= cells
