import json
import logging

import nibabel as nib
import numpy as np
import pytest
import torch

import warpseg as api
from support import abdomen, load, table, train, warpseg, weights

TINY = {"network_def#width": 12, "network_def#heads": [1, 2, 4, 8], "pretrained": False, "patch_size": 48}


def images(seed):
    voxels, labels, affine = abdomen(seed)
    return nib.Nifti1Image(voxels, affine), nib.Nifti1Image(labels, affine)


def test_images_and_paths_train_as_the_command_does(data, tmp_path, capsys):
    handlers, settings = list(logging.getLogger().handlers), TINY | {"max_steps": np.int64(3), "report": False}
    cases = {name: images(seed) for seed, name in enumerate("abcd")}
    runs = [
        api.train(given, tmp_path / str(n), config="hard", **settings) for n, given in enumerate([cases, str(data)])
    ]
    assert (capsys.readouterr().out, logging.getLogger().handlers) == ("", handlers)
    expected = weights(train(data, tmp_path / "command", "--config", "hard"))
    assert all(torch.equal(weights(run), expected) for run in runs)


def test_images_and_paths_segment_and_score_as_the_commands_do(data, run, tmp_path):
    warpseg("segment", run, data / "images", "-o", tmp_path)
    warpseg("score", tmp_path / "a.nii.gz", data / "labels/a.nii.gz", "-o", tmp_path)
    scan, truth = images(0)
    by_case = api.segment(run, data / "images", tmp_path / "kept")
    assert list(by_case) == list("abcd")
    for mask in (api.segment(str(run), scan), api.segment(run, {"x": scan})["x"], by_case["a"]):
        assert np.array_equal(mask.dataobj, load(tmp_path / "a.nii.gz"))
        assert np.allclose(mask.affine, scan.affine)
        assert mask.extra["organs"][0]["voxels"] == np.sum(mask.get_fdata() == 1)
    expected = [float(row["dice"]) for row in table(tmp_path / "scores.csv")]
    assert [row["dice"] for row in api.score(mask, truth)] == expected
    assert [row["dice"] for row in api.score({"a": mask}, data / "labels/a.nii.gz")] == expected
    assert json.dumps(api.score(mask, truth, against=truth))


def test_an_images_values_survive_a_header_of_another_type(run):
    scan, truth = images(0)
    under_a_label_header = nib.Nifti1Image(scan.get_fdata(), scan.affine, truth.header)
    assert np.array_equal(api.segment(run, under_a_label_header).dataobj, api.segment(run, scan).dataobj)


def test_one_patients_mask_never_replaces_anothers(data, run, tmp_path):
    first, second = (api.segment(run, nib.load(data / f"images/{case}.nii.gz"), tmp_path) for case in "ab")
    assert sorted(file.name for file in tmp_path.glob("*.gz")) == ["a.nii.gz", "b.nii.gz"]
    api.segment(run, {"a": images(1)[0]}, tmp_path)
    assert not np.array_equal(first.dataobj, second.dataobj)
    with pytest.raises(api.InputError, match="has no name"):
        api.segment(run, images(0)[0], tmp_path)


def test_faults_name_the_case(run):
    scan, _ = images(0)
    with pytest.raises(api.InputError, match=r"^scans.mr\.nii: is not in Hounsfield units"):
        api.segment(run, {"mr": nib.Nifti1Image(np.abs(scan.get_fdata()), scan.affine)})
    with pytest.raises(api.InputError, match="is a ndarray"):
        api.segment(run, scan.get_fdata())
    with pytest.raises(api.InputError, match="cannot name a case"):
        api.segment(run, {"../up": scan})
    with pytest.raises(api.InputError, match="Did you mean 'tta'"):
        api.segment(run, scan, ttaa=True)
