"""--init"""

import numpy as np
import pytest
import torch

from support import abdomen, make_data, model, save, warpseg, weights

FROZEN = ["--max_steps", 1, "--learning_rate", 1e-30, "--patch_size", 48, "--report", False]


def tune(earlier, data, run, *settings):
    warpseg("train", data, "-o", run, "--init", earlier, *FROZEN, *settings)
    return run


def test_it_starts_from_the_runs_network_and_weights(data, run, tmp_path):
    tuned = tune(run, data, tmp_path / "run", "--network_def#drop_path", 0.1)
    assert torch.allclose(weights(tuned), weights(run), atol=1e-20)
    assert model(tuned)["network"]["arguments"] == model(run)["network"]["arguments"] | {"drop_path": 0.1}


@pytest.mark.parametrize("new", [{1: "SPLEEN", 7: "tumour", 9: "liver"}, {1: "spleen", 2: "x", 3: "y", 4: "liver"}])
def test_classes_keep_their_weights_by_name(data, run, tmp_path, new):
    names = {1: "liver", 2: "right", 3: "left", 4: "spleen"}
    named = tune(run, make_data(tmp_path / "named", description={"labels": names}), tmp_path / "first")
    numbers = np.array([0, *new, 0][:5], np.uint8)
    other = make_data(tmp_path / "other", description={"labels": new}, change=lambda i, k, a: (i, numbers[k], a))
    tuned = tune(named, other, tmp_path / "second")
    before, after = (torch.load(one / "models/model.pt")["head.classify.weight"] for one in (run, tuned))
    assert len(after) == len(new) + 1
    assert torch.allclose(after[[0, 1, -1]], before[[0, 4, 1]])
    assert not any(torch.allclose(after[2], row) for row in before)


@pytest.mark.parametrize("seed", range(3))
def test_earlier_training_patients_are_never_held_out(run, tmp_path, seed):
    first, second, third = model(run)["training"]["train_cases"]
    data = make_data(tmp_path / "data", [f"{first}_es", "new"], first_seed=7)  # another scan of a patient
    for name, case in (("renamed", second), (third, third)):
        voxels, labels, affine = abdomen("abcd".index(case))
        flipped = affine @ np.diag([-1, 1, 1, 1])
        save(data / f"images/{name}.nii", np.rint(voxels[::-1] * 0.37), flipped)
        save(data / f"labels/{name}.nii", labels[::-1], flipped)
    tuned = tune(run, data, tmp_path / "tuned", "--seed", seed, "--val_fraction", 0.7)
    assert model(tuned)["training"]["val_cases"] == ["new"]


def test_a_fixed_split_gives_way_and_the_memory_passes_down(data, run, tmp_path, refused):
    tuned = tune(run, make_data(tmp_path / "other", ["x", "y"], first_seed=7), tmp_path / "tuned")
    seen, fresh = model(run)["training"]["train_cases"][0], model(run)["training"]["val_cases"][0]
    fixed = make_data(tmp_path / "fixed", description={"splits": {"val": [seen, fresh]}})
    assert model(tune(tuned, fixed, tmp_path / "again"))["training"]["val_cases"] == [fresh]
    refused("train", data, "-o", tmp_path / "folds", "--init", tuned, "--folds", 2, saying=["did not train on"])


@pytest.mark.parametrize("described", [False, True])
def test_a_case_is_known_by_name_in_another_folder_or_without_its_patient(run, tmp_path, described):
    before = make_data(
        tmp_path / "before/train", "xy", {"patients": {"anna": ["x"]}} if described else None, first_seed=5
    )
    make_data(before.with_name("val"), "y", first_seed=7)
    earlier = tune(run, before.parent, tmp_path / "earlier")
    assert model(tune(earlier, before.parent, tmp_path / "same"))["training"]["val_cases"] == ["y"]
    make_data(tmp_path / "after/train", "yz", first_seed=8), make_data(tmp_path / "after/val", "x", first_seed=10)
    assert model(tune(earlier, tmp_path / "after", tmp_path / "tuned"))["training"]["val_cases"] == ["z"]


def test_what_does_not_fit_is_refused(data, run, tmp_path, refused):
    command = ["train", data, "-o", tmp_path / "run", *FROZEN]
    refused(*command, "--init", run, "--network_def#width", 24, saying=[run, "do not fit"])
    refused(*command, "--init", data, saying=[data, "is not a run"])
    refused(*command, "--init", run, "--pretrained", "swin.pt", saying=["pretrained", "--init"])
