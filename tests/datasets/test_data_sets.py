import json
import shutil

import nibabel as nib
import numpy as np
import pytest

import warpseg as components
from support import EASY, ORIENTATIONS, TINY, abdomen, load, make_data, model, save, table, train, warpseg, weights
from warpseg.datasets.description import read_description

ORGANS = {"background": 0, "liver": 1, "right kidney": 2, "left kidney": 3, "spleen": 4}


def planned(data, patch_size=112, fraction=0.0, seed=0):
    survey = components.survey(data)
    split = components.split_cases(survey, fraction, seed)
    return split, components.plan_training(split, survey.description, patch_size)


def test_check_shows_the_data(tmp_path, capsys):
    warpseg("check", make_data(tmp_path, ["a", "[red]b"], {"labels": ORGANS}))
    shown = capsys.readouterr().out
    liver = np.mean([abdomen(seed)[1] == 1 for seed in (0, 1)])
    for part in ("[red]b", "48×40×10", "7.5×7.5×20 mm", "CT", "right kidney", f"{liver:.3%}", "No faults"):
        assert part in shown


@pytest.mark.parametrize("command", [["check"], ["train", "-o", "unused"]])
def test_every_fault_at_once(tmp_path, refused, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    data = make_data(tmp_path / "data", "abcdefgh", {"labels": ORGANS})
    image, labels, affine = abdomen(0)
    (data / "labels/a.nii.gz").unlink()
    (data / "images/b.nii.gz").unlink()
    save(data / "labels/c.nii.gz", (image.clip(-125, 130) + 125).astype(np.uint8), affine)
    save(data / "labels/d.nii.gz", labels, affine @ nib.affines.from_matvec(np.eye(3), [0, 0, 1]))
    (data / "images/e.nii.gz").write_text("no scan")
    save(data / "labels/f.nii.gz", labels * 50, affine)
    save(data / "images/g.nii.gz", image * 0, affine)
    faults = [
        "a.nii.gz: has no label",
        "b.nii.gz: has no scan",
        "c.nii.gz: holds values that change from voxel to voxel, like an image",
        "d.nii.gz: does not cover the same space",
        "e.nii.gz: is truncated",
        "f.nii.gz: holds labels [50, 100, 150, 200]",
        "g.nii.gz: is blank",
    ]
    refused(command[0], data, *command[1:], saying=faults)


def test_a_label_in_another_orientation_trains_the_same(data, tmp_path):
    turned = shutil.copytree(data, tmp_path / "data")
    for file, orientation in zip(sorted(turned.glob("*/*")), ORIENTATIONS[5::5], strict=False):
        nib.save(nib.load(file).as_reoriented(orientation), file)
    assert weights(train(turned, tmp_path / "turned")).equal(weights(train(data, tmp_path / "plain")))


def test_an_edited_label_is_seen(tmp_path):
    data = make_data(tmp_path / "data")
    before = train(data, tmp_path / "before", "--val_fraction", 0)
    save(data / "labels/a.nii.gz", abdomen(0)[1] * 2, abdomen(0)[2])
    assert (
        len(model(train(data, tmp_path / "after", "--val_fraction", 0))["classes"]) == len(model(before)["classes"]) + 2
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_patient_stays_on_one_side(tmp_path, seed):
    names = ["p1_frame01", "p1_frame09", "sub-2_ses-a", "sub-2_ses-b", "x", "y", "z"]
    data = make_data(tmp_path, names, {"patients": {"anna": ["x", "y"]}})
    for kind in ("images", "labels"):
        shutil.copy(data / kind / "z.nii.gz", data / kind / "z again.nii.gz")
    held_out = {frame.case.name for frame in planned(data, fraction=0.25, seed=seed)[0].val}
    assert held_out in [set(names[:2]), set(names[2:4]), {"x", "y"}, {"z", "z again"}]


def test_leaks_across_a_fixed_split(tmp_path, refused):
    data = make_data(tmp_path / "listed", ["a", "p_ED", "p_ES"], {"splits": {"val": ["p_ES"]}})
    refused("check", data, saying=["p_ES.nii.gz: is of the same patient", "p_ED"])
    make_data(tmp_path / "folders/train")
    make_data(tmp_path / "folders/test", ["renamed"])
    command = ["train", tmp_path / "folders", "-o", tmp_path / "run", *TINY]
    refused(*command, saying=["renamed.nii.gz: is the same scan as", "a.nii.gz", "two sides"])


def test_folders_fix_the_split(tmp_path):
    for index, side in enumerate(["train", "val", "test"]):
        make_data(tmp_path / side, [side], first_seed=index)
    record = model(train(tmp_path, tmp_path / "run"))["training"]
    assert (record["train_cases"], record["val_cases"]) == (["train"], ["val"])


def test_nnunet_folder_with_channels_splits_and_an_ignore_label(tmp_path):
    data = tmp_path / "nnUNet_raw/Dataset001_Test"
    for seed, name in enumerate(["k_1", "k_2", "k_3"]):
        image, labels, affine = abdomen(seed)
        labels[:10] = 5
        save(data / f"imagesTr/{name}_0000.nii.gz", image, affine)
        save(data / f"imagesTr/{name}_0001.nii.gz", image.clip(-200) + 200, affine)
        save(data / f"labelsTr/{name}.nii.gz", labels, affine)
    description = {"channel_names": {"0": "CT", "1": "T2"}, "labels": ORGANS | {"ignore": 5}, "numTraining": 3}
    (data / "dataset.json").write_text(json.dumps(description))
    splits = tmp_path / "nnUNet_preprocessed" / data.name / "splits_final.json"
    splits.parent.mkdir(parents=True)
    splits.write_text(json.dumps([{"train": ["k_1", "k_3"], "val": ["k_2"]}, {"train": ["k_2"], "val": ["k_1"]}]))

    run = train(data, tmp_path / "run", "--fold", 1)
    assert [entry["name"] for entry in model(run)["classes"]] == list(ORGANS)
    assert [channel["modalities"] for channel in model(run)["preparation"]["channels"]] == [["CT"], ["MR"]]
    assert (model(run)["training"]["train_cases"], model(run)["training"]["val_cases"]) == (["k_2"], ["k_1"])
    split, plan = planned(data)
    assert (components.SliceStore(split.train, plan, tmp_path)[0].label[0, :20] == -1).all()
    warpseg("segment", run, data / "imagesTr", "-o", tmp_path / "masks")
    assert sorted(path.name for path in tmp_path.glob("masks/k*")) == ["k_1.nii.gz", "k_2.nii.gz", "k_3.nii.gz"]

    guess = save(tmp_path / "guess.nii", np.where(labels == 5, 2, labels), affine)
    warpseg("score", guess, data / "labelsTr/k_3.nii.gz", "-o", tmp_path)
    assert {row["name"]: float(row["dice"]) for row in table(tmp_path / "scores.csv")} == dict.fromkeys(
        list(ORGANS)[1:], 1
    )


def test_decathlon_folder_with_gaps_in_its_labels(tmp_path):
    def change(image, labels, affine):
        return np.stack([image, image // 2], 3), np.array([0, 200, 5, 5, 0], np.uint8)[labels], affine

    description = {"modality": {"0": "CT", "1": "CT"}, "labels": {"0": "background", "5": "%kidneys", "200": "$liver"}}
    data = make_data(tmp_path / "Task99", description=description, change=change)
    (data / "images").rename(data / "imagesTr")
    (data / "labels").rename(data / "labelsTr")
    (data / "imagesTr/._a.nii.gz").write_text("stray")
    run = train(data, tmp_path / "run", *EASY, steps=120)
    classes = [tuple(entry.values()) for entry in model(run)["classes"]]
    assert classes == [(0, "background", False), (5, "%kidneys", False), (200, "$liver", True)]
    numbered = shutil.copy(data / "imagesTr/a.nii.gz", tmp_path / "case_0001.nii.gz")  # a case, not a channel
    warpseg("segment", run, numbered, "-o", tmp_path / "masks")
    assert np.unique(load(tmp_path / "masks/case_0001.nii.gz")).tolist() == [0, 5, 200]


def test_a_labelled_time_series_trains_frame_by_frame(tmp_path):
    data = make_data(tmp_path, "ab", change=lambda i, m, a: (np.stack([i, i + 1], 3), np.stack([m, m], 3), a))
    split, plan = planned(data, fraction=0.5)
    assert len(plan.preparation.channels) == 1
    assert len(components.SliceStore(split.val, plan, tmp_path)) == 20


def test_the_plan_adapts_to_size_and_plane(tmp_path):
    def crop(image, labels, affine):
        return image[:35, :25].T, labels[:35, :25].T, np.diag([4.0, 1, 1, 1])

    def large(image, labels, affine):
        return *(v[..., 3:7].repeat(11, 0).repeat(12, 1) for v in (image, labels)), np.diag([-0.7, 0.7, 3, 1])

    plan = planned(make_data(tmp_path / "small", change=crop))[1]
    assert (plan.preparation.planes, plan.preparation.patch) == (["sagittal"], [80, 112])
    assert plan.preparation.spacing == pytest.approx(35 / 112, rel=0.01)
    plan = planned(make_data(tmp_path / "large", change=large))[1]
    assert (plan.preparation.planes, plan.preparation.patch) == (["axial"], [112, 112])
    assert 2 < plan.preparation.spacing < 3.3


def test_a_rare_organ_comes_up_as_often_as_a_common_one(tmp_path):
    def change(image, labels, affine):
        labels[:] = 0
        labels[20:25, 20:25, :9], labels[20:25, 20:25, 9] = 1, 2
        return image, labels, affine

    split, plan = planned(make_data(tmp_path, change=change), 32)
    store = components.SliceStore(split.train, plan, tmp_path)
    batch = components.BalancedPatches(store, 400, 0, plan.preparation.patch, anywhere=0)(0)
    assert batch["label"].amax((1, 2, 3)).bincount().tolist() == pytest.approx([0, 200, 200], abs=30)


CLEAN = '{"labels": {"background": 0, "Milz ä": 1}, "patients": {"p": ["a"]}}'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(", ", ",\r\n\t").encode(),
        CLEAN.replace("1", '"1"').encode(),
        CLEAN.replace('"Milz ä": 1', '"1": " Milz ä"').encode(),
    ],
)
def test_descriptions_as_people_save_them(tmp_path, content):
    (tmp_path / "dataset.json").write_bytes(content)
    description = read_description(tmp_path)
    assert (description.names, description.patients) == ({0: "background", 1: "Milz ä"}, {"a": "p"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "UTF-8"),
        (CLEAN.replace("1}", "1,}").encode(), "comma"),
        (CLEAN.replace('"', "'").encode(), "line 1, column 2"),
        (CLEAN.replace("patients", "Patient").encode(), "'patients'"),
        (CLEAN.replace("Milz ä", "background").encode(), "2 times"),
        (CLEAN.replace("1", "0").encode(), "both"),
        (CLEAN.replace('["a"]', '["e"]').encode(), "no case here"),
        (b'{"labels": {"whole tumour": [1, 2, 3]}}', "'whole tumour' is a region"),
        (b'{"splits": {"vall": ["a"]}}', "'val'"),
        (b"[]", "wrong kind"),
    ],
)
def test_unclear_descriptions(tmp_path, refused, content, cause):
    (make_data(tmp_path, "ab") / "dataset.json").write_bytes(content)
    refused("check", tmp_path, saying=["dataset.json", cause])


def test_a_parents_description_counts_beside_the_folders_own(tmp_path, refused):
    make_data(tmp_path / "train", description={"labels": ORGANS})
    make_data(tmp_path / "validation", "a", first_seed=8)  # the same name, but another scan
    (tmp_path / "dataset.json").write_text('{"splits": {"test": ["d"]}}')
    for folder, sides in ((tmp_path, ["train"] * 3 + ["test", "val"]), (tmp_path / "train", [None] * 3 + ["test"])):
        survey = components.survey(folder)
        assert ([frame.case.side for frame in survey.frames], survey.faults) == (sides, [])
        assert survey.description.name(1) == "liver"
    (tmp_path / "dataset.json").write_text('{"splits": {"test": ["dd"]}}')
    refused("check", tmp_path / "train", saying=["'dd', which is no case"])
    (tmp_path / "dataset.json").write_text('{"test": ["d"]}')
    refused("check", tmp_path, saying=['"splits"'])
    (tmp_path / "dataset.json").rename(tmp_path / "dataset.json.txt")
    refused("check", tmp_path, saying=["Rename it"])


def test_a_copy_is_known_after_rescaling(tmp_path, refused):
    make_data(tmp_path / "train")
    make_data(tmp_path / "test", "z", change=lambda image, labels, affine: (image / 7 + 1, labels, affine))
    refused("check", tmp_path, saying=["is the same scan as"])


def test_a_fold_needs_its_file(data, refused):
    refused("check", data, "--fold", 3, saying=["no splits_final.json"])


def test_few_patients_keep_the_only_one_with_a_label(tmp_path):
    make_data(tmp_path, "abc", change=lambda image, labels, affine: (image, labels * (labels != 4), affine))
    survey = components.survey(make_data(tmp_path, "d", first_seed=3))
    for seed in range(6):
        names = [frame.case.name for frame in components.split_cases(survey, 0, seed, max_patients=2).train]
        assert (len(names), names[-1]) == (2, "d")
