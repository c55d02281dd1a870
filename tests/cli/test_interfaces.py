"""The command, stock MONAI and the installed package, each in a process of its own."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from matplotlib.image import imread

from support import CLONE, TINY, load, make_data, table, train, warpseg, weights


def python(*words, cwd, check=True):
    result = subprocess.run([sys.executable, *map(str, words)], cwd=cwd, capture_output=True, encoding="utf-8")
    assert not (check and result.returncode), result.stderr
    return result


def bundle(config, *words, **options):
    return python("-m", "monai.bundle", "run", "--config_file", config, *words, **options)


def test_stock_monai_gives_the_same_weights_and_a_run_repeats_itself(data, tmp_path):
    settings = [
        "--dataset_dir",
        data,
        "--output_dir",
        tmp_path / "run #1",
        "--max_steps",
        3,
        "--aug_mode",
        "hard",
        *TINY,
    ]
    bundle(CLONE / "bundle/segmentation/configs/train.json", *settings, cwd=tmp_path)
    bundle(tmp_path / "run #1/configs/train.json", "--output_dir", 2027, cwd=tmp_path)
    ours = weights(train(data, tmp_path / "ours", "--aug_mode", "hard"))
    assert weights(tmp_path / "run #1").equal(ours)
    assert weights(tmp_path / "2027").equal(ours)


def test_a_moved_run_segments_and_evaluates_under_stock_monai(data, run, tmp_path):
    shutil.copytree(run, tmp_path / "moved")
    bundle("moved/configs/inference.json", "--dataset_dir", data / "images", "--output_dir", "theirs", cwd=tmp_path)
    shutil.copytree(data, tmp_path / "split/test")
    make_data(tmp_path / "split/train", "e", first_seed=4)
    bundle("moved/configs/evaluate.json", "--dataset_dir", "split", "--output_dir", "evaluated", cwd=tmp_path)
    warpseg("segment", run, data / "images", "-o", tmp_path / "ours")
    warpseg("score", tmp_path / "ours", data / "labels", "-o", tmp_path)
    for name in "abcd":
        assert np.array_equal(load(tmp_path / f"theirs/{name}.nii.gz"), load(tmp_path / f"ours/{name}.nii.gz"))
    assert table(tmp_path / "evaluated/scores.csv") == table(tmp_path / "scores.csv")


def test_stock_monai_also_refuses_a_misspelt_id(tmp_path):
    result = bundle(CLONE / "bundle/segmentation/configs/train.json", "--sead", 1, cwd=tmp_path, check=False)
    assert result.returncode
    assert "Did you mean 'seed'?" in result.stderr


def test_a_fault_is_one_line_on_standard_error(tmp_path):
    result = python("-m", "warpseg", "train", "nowhere", "-o", "run", cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith("error: nowhere: is not a folder")


def test_scoring_imports_neither_torch_nor_monai_even_beside_a_clone_named_warpseg(data, tmp_path):
    (tmp_path / "warpseg").symlink_to(CLONE)
    result = python("-X", "importtime", "-m", "warpseg", "score", data / "labels", data / "labels", cwd=tmp_path)
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "nibabel" in imported
    assert not {"torch", "monai"} & imported


def test_a_wheel_carries_the_bundle(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=CLONE)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    code = "import warpseg.data_prep.acdc as a, warpseg.resources as r; print(a.__file__, r.OVERLAYS['published'])"
    files = [Path(name) for name in python("-c", code, cwd=tmp_path).stdout.split()]
    assert all(file.is_relative_to(tmp_path) for file in files)
    assert (tmp_path / "warpseg/report/page.html").is_file()
    assert (tmp_path / "warpseg/bundle/segmentation/configs/train.json").is_file()


def test_demo_makes_masks_scores_and_a_picture(tmp_path):
    warpseg("demo", "-o", tmp_path, *TINY, "--max_steps", 3)
    assert len({row["case"] for row in table(tmp_path / "masks/scores.csv")}) == 4
    assert imread(tmp_path / "overlay.png").std() > 0.1
