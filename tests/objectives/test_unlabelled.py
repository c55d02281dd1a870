"""Scans in DATA/unlabelled/: which ones join, and what the student learns from them."""

import json
import shutil
import signal

import nibabel as nib
import numpy as np
import pytest
import torch

import warpseg as components
from support import TINY, abdomen, make_data, model, save, table, train, warpseg, weights
from warpseg.datasets.store import Slice
from warpseg.objectives.unlabelled import copy_paste


def add_unlabelled(folder, seeds, change=lambda voxels: voxels):
    for name, seed in seeds.items():
        voxels, _, affine = abdomen(seed)
        save(folder / f"{name}.nii.gz", change(voxels), affine)


def joining(data, *arguments, **options):
    split = components.split_cases(components.survey(data), 0.15, 0, *arguments, **options)
    return [frame.case.name for frame in split.unlabelled], split


@pytest.fixture
def few(tmp_path):
    add_unlabelled(tmp_path / "data/unlabelled", {"u": 4, "v": 5})
    return make_data(tmp_path / "data", "abc")


class Discs:
    """A store of one scan, with a bright disc far from its slices' centre."""

    scans = [range(1)]  # noqa: RUF012

    def __getitem__(self, _):
        disc = np.hypot(*(np.indices((96, 96)) - np.array([62, 36])[:, None, None])) < 9
        return Slice(disc[None].astype(np.float32), np.full((1, 96, 96), -1, np.int16), np.ones(2))


class Threshold(torch.nn.Conv2d):
    """Class 1 where the image is bright, and the surer the further from grey. It keeps what it last saw."""

    def __init__(self):
        super().__init__(1, 2, 1)
        self.load_state_dict({"weight": torch.tensor([0.0, 20]).view(2, 1, 1, 1), "bias": torch.tensor([0.0, -10])})

    def forward(self, image):
        self.saw = image
        return super().forward(image)


def objective(augmenters, **options):
    network = Threshold()
    patches = components.UnlabelledPatches(Discs(), 8, 0, [32, 32])
    teacher = components.EMATeacher(network, needed=False, precision="fp32")
    return network, components.Unlabelled(patches, teacher, augmenters, **options)


def labelled(step):
    blank = torch.zeros(2, 1, 32, 32)
    return {"image": blank, "label": blank.long(), "notes": {}, "step": step, "warming_up": False}


@pytest.mark.parametrize("mode", ["standard", "spread"])
def test_the_teachers_labels_move_with_the_image(mode):
    network, learn = objective([components.RandomAffine([32, 32]), components.ConfidenceElastic(mode, 6, 16)])
    learn.loss = lambda logits, label: setattr(network, "label", label) or logits.sum()
    torch.manual_seed(0)
    for step in range(10):
        learn(network, labelled(step))
    bright, organ = (network.saw > 0.5) & (network.label >= 0), network.label == 1
    assert organ.sum() > 200
    assert (bright & organ).sum() / (bright | organ).sum() > 0.88
    assert (network.label == -1).any()  # turned in from where the teacher did not look


def test_patches_find_the_organs_and_unsure_pixels_are_left_out():
    network, learn = objective([components.RandomAffine([32, 32], 0, 1)], paste=0)
    for step in range(8):
        learn(network, batch := labelled(step))
    sums = learn.patches.sightings[0]
    assert sums[:2] / sums[2] == pytest.approx([62, 36], abs=2)
    assert batch["notes"]["sure_share"] == 1
    learn.teacher.average.module.bias.data[1] = 0  # at a loss on the dark pixels alone
    loss = learn(network, batch := labelled(8))["unlabelled"]
    assert batch["notes"]["sure_share"].item() == pytest.approx(network.saw.mean().item(), abs=1e-4)
    assert loss < 1e-3


def test_copy_paste_takes_image_and_label_from_the_same_side():
    one, other = ({"image": torch.full((n, 1, s, s), v), "label": torch.full((n, 1, s, s), int(v))}
                  for n, s, v in ((64, 30, 1.0), (3, 44, 2.0)))  # fmt: skip
    torch.manual_seed(0)
    image, label = copy_paste(one, other, 2 / 3)
    assert torch.equal(image.long(), label)
    assert set((label == 2).sum((1, 2, 3)).tolist()) == {20 * 20, 30 * 30 - 20 * 20}


def test_the_folder_joins_training_and_a_stopped_run_ends_alike(few, tmp_path, monkeypatch, capsys, refused):
    eager = ["--self_training#threshold", 0.3, "--learning_rate", 2e-3, "--val_fraction", 0]
    run = train(few, tmp_path / "run", *eager, steps=10)
    assert "and 2 unlabelled" in capsys.readouterr().err
    assert model(run)["training"]["unlabelled_cases"] == ["u", "v"]
    shares = [row["sure_share"] for row in table(run / "history.csv")]
    assert shares[:2] == ["", ""]
    assert all(0 < float(share) <= 1 for share in shares[2:])

    step = components.Trainer.step
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        interrupt = lambda trainer: trainer.state.iteration == 6 and signal.raise_signal(signal.SIGINT)  # noqa: E731
        patch.setattr(components.Trainer, "step", lambda trainer, batch: interrupt(trainer) or step(trainer, batch))
        train(few, tmp_path / "stopped", *eager, steps=10)
    (few / "unlabelled/v.nii.gz").rename(few / "v.nii.gz")
    again = ["train", few, "-o", tmp_path / "stopped", *TINY, *eager, "--max_steps", 10]
    refused(*again, saying=["v: is missing from the unlabelled cases"])
    (few / "v.nii.gz").rename(few / "unlabelled/v.nii.gz")
    warpseg(*again)
    assert torch.equal(weights(tmp_path / "stopped"), weights(run))

    ignored = train(few, tmp_path / "ignored", *eager, "--unlabelled", "false", steps=10)
    shutil.rmtree(few / "unlabelled")
    assert torch.equal(weights(ignored), weights(train(few, tmp_path / "without", *eager, steps=10)))
    assert not torch.equal(weights(ignored), weights(run))


def test_nothing_that_is_held_out_joins(tmp_path, capsys):
    description = {"patients": {"anna": ["t", "annas_other"]}, "splits": {"test": ["listed"]}}
    make_data(tmp_path / "train", "ab")
    make_data(tmp_path / "val", ["p_ed"], first_seed=2)
    make_data(tmp_path / "test", "t", first_seed=3)
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    folder = tmp_path / "Unlabeled/images"
    add_unlabelled(
        folder, {"new": 4, "t": 9, "a": 10, "p_es": 5, "annas_other": 6, "listed": 7, "of_test": 3, "of_train": 1}
    )
    add_unlabelled(folder, {"mr": 8}, lambda voxels: np.abs(voxels - voxels.min()) ** 0.5)
    voxels, _, affine = abdomen(2)
    nib.save(nib.as_closest_canonical(nib.Nifti1Image(voxels * 1.1, affine)).slicer[:, ::-1], folder / "of_val.nii")
    run = train(tmp_path, tmp_path / "run", steps=1)
    assert model(run)["training"]["unlabelled_cases"] == ["new"]
    warpseg("check", tmp_path)
    notes = capsys.readouterr().err
    for case, reason in {
        "of_val": "is the same scan as p_ed, which is held out",
        "of_test": "is the same scan as t, which is held out",
        "of_train": "is the same scan as b, which is labelled",
        "p_es": "is of the same patient as p_ed",
        "annas_other": "is of the same patient as t",
        "t": "is of the same patient as t",
        "a": "is named like a labelled case",
        "listed": "is listed in the split 'test'",
        "mr": "looks like MR",
    }.items():
        assert notes.count(f"the unlabelled {case} is left out. It {reason}") == 2


def test_each_fold_leaves_out_its_own_patients(tmp_path):
    add_unlabelled(tmp_path / "unlabelled", {"a_es": 4, "b_es": 5})
    make_data(tmp_path, ["a_ed", "b_ed"])
    for fold in range(2):
        names, split = joining(tmp_path, folds=2, fold=fold)
        assert names == [split.train[0].case.name.replace("ed", "es")]


def test_the_rest_lose_their_labels(data, tmp_path):
    names, split = joining(data, max_patients=1, rest_unlabelled=True)
    assert sorted(names + [frame.case.name for frame in split.train + split.val]) == list("abcd")
    plan = components.plan_training(split, components.survey(data).description, 48)
    store = components.SliceStore(split.unlabelled, plan, tmp_path)
    assert (len(store.scans), {int(store[index].label.max()) for index in range(20)}) == (2, {-1})


def test_a_scan_that_was_learnt_unlabelled_never_validates(few, tmp_path):
    first = train(few, tmp_path / "first", steps=2)
    make_data(few, ["now_u"], first_seed=4)
    make_data(few, ["v"], first_seed=6)  # the same name, as after cropping
    earlier = components.EarlierRun(first).seen
    for seed in range(6):
        split = components.split_cases(components.survey(few), 0.6, seed, earlier)
        assert [frame.case.name for frame in split.val] == model(first)["training"]["val_cases"]
        assert not split.unlabelled


def test_channels_and_frames_follow_the_labelled_cases(tmp_path):
    def double(voxels):
        return np.stack([voxels, voxels // 2], 3)

    for name, change, frames in (("time", lambda voxels: voxels, ["u", "u"]), ("channels", double, ["u"])):
        data = make_data(tmp_path / name, "ab", change=lambda image, *rest, change=change: (change(image), *rest))
        add_unlabelled(data / "unlabelled", {"u": 4}, double)
        assert joining(data)[0] == frames
    data = make_data(tmp_path / "files", "ab")
    for file in list((data / "images").iterdir()):
        first, second = (file.with_name(f"{file.name[0]}_000{channel}.nii.gz") for channel in range(2))
        shutil.copy(file.rename(first), second)
    add_unlabelled(data / "unlabelled", {"u_0000": 4, "u_0001": 4})
    assert joining(data)[0] == ["u"]


def test_unlabelled_scans_are_checked(few, tmp_path, refused):
    add_unlabelled(few / "unlabelled", {"blank": 0}, np.zeros_like)
    (few / "unlabelled/cut.nii.gz").write_bytes((few / "unlabelled/u.nii.gz").read_bytes()[:2000])
    save(few / "unlabelled/u_seg.nii.gz", *abdomen(4)[1:])
    add_unlabelled(few / "unlabelled/site", {"w": 6})
    for words in (["check", few], ["train", few, "-o", tmp_path / "run"]):
        refused(
            *words, saying=["blank.nii.gz: is blank", "cut.nii.gz", "u_seg.nii.gz: has so few", "site: holds scans"]
        )
    assert not components.survey(few, with_unlabelled=False).faults
    for file in list((few / "unlabelled").rglob("*.gz")):
        file.rename(file.with_suffix(".txt"))
    assert joining(few)[0] == []


def test_the_published_recipe_takes_them_only_when_asked(few, tmp_path):
    published = ["--config", "published", "--batch_size", 2]
    for name, settings in (("plain", []), ("asked", ["--unlabelled", "true"])):
        run = train(few, tmp_path / name, *published, *settings, steps=2)
        assert ("sure_share" in table(run / "history.csv")[0]) == (name == "asked")
