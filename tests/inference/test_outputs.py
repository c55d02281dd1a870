"""What `segment` writes beside the masks."""

import shlex

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

from support import abdomen, load, make_data, save, table, train, warpseg
from warpseg.inference.trust import least_trusted, trust
from warpseg.inference.views import mean_over_views


def test_volumes_agree_with_itk_and_gather_over_commands(data, run, tmp_path):
    for name in "bab":
        warpseg("segment", run, data / f"images/{name}.nii.gz", "-o", tmp_path)
    rows = table(tmp_path / "volumes.csv")
    assert [(row["case"], row["label"]) for row in rows] == [(case, label) for case in "ab" for label in "1234"]
    for row in rows:
        shapes = sitk.LabelShapeStatisticsImageFilter()
        shapes.Execute(sitk.ReadImage(tmp_path / f"{row['case']}.nii.gz"))
        assert float(row["millilitres"]) == pytest.approx(shapes.GetPhysicalSize(int(row["label"])) / 1000, rel=1e-5)
        assert 0.5 < float(row["trust"]) <= 1


def test_the_table_follows_the_folders_masks(data, run, tmp_path, refused):
    voxels, _, affine = abdomen(0)
    out = tmp_path / "out"
    warpseg(
        "segment", run, save(tmp_path / "a.nii", np.stack([voxels] * 2, 3), affine), data / "images/b.nii.gz", "-o", out
    )
    assert {row["case"] for row in table(out / "volumes.csv")} == {"a[0]", "a[1]", "b"}
    other = train(make_data(tmp_path / "data", "ab", {"labels": dict(enumerate("vwxyz"))}), tmp_path / "run", steps=1)
    refused("segment", other, data / "images/c.nii.gz", "-o", out, saying=["other labels"])
    (out / "b.nii.gz").unlink()
    warpseg("segment", run, data / "images/a.nii.gz", "-o", out)
    assert {row["case"] for row in table(out / "volumes.csv")} == {"a"}


def test_cases_are_ranked_by_the_mean_trust_of_their_organs():
    trusts = {"a": (0.9, 0.8), "b": (0.0, 1.0), "c": (0.7, 0.6)}
    rows = [{"case": case, "name": "xy"[i], "trust": own[i]} for case, own in trusts.items() for i in range(2)]
    assert [tuple(row.values()) for row in least_trusted(rows)] == [("b", 0.5, "x"), ("c", 0.65, "y"), ("a", 0.85, "y")]


def test_the_least_trusted_of_the_whole_folder_are_listed(data, run, tmp_path, capsys):
    for names in ("ab", "cd"):
        capsys.readouterr()
        warpseg("segment", run, *(data / f"images/{name}.nii.gz" for name in names), "-o", tmp_path)
    organs = table(tmp_path / "volumes.csv")
    order = sorted("abcd", key=lambda case: sum(float(row["trust"]) for row in organs if row["case"] == case))
    assert [row["case"] for row in table(tmp_path / "label_next.csv")] == order
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-4:]] == order


def test_an_edited_table_is_kept(data, run, tmp_path, refused):
    (tmp_path / "volumes.csv").write_text("mine")
    refused("segment", run, data / "images", "-o", tmp_path, saying=["volumes.csv", "did not write it"])


def test_trust_by_hand():
    classes, first = np.array([[[1, 1, 1, 0, 2]]]), np.array([[[1, 1, 0, 1, 2]]])
    margins = np.log([[[3, 3, 1, 9, 9]]])  # confidences of 3/4, 3/4, 1/2, 9/10 and 9/10
    assert trust(classes, margins, first, 4)[1:] == pytest.approx([2 / 3 * 2 / 3, 0.9, 0])


def test_trust_falls_with_the_scan(run, tmp_path):
    voxels, _, affine = abdomen(9)
    save(tmp_path / "scans/clean.nii", voxels, affine)
    save(tmp_path / "scans/noisy.nii", voxels + np.random.default_rng(0).normal(0, 70, voxels.shape), affine)
    warpseg("segment", run, tmp_path / "scans", "-o", tmp_path)
    clean, noisy = np.reshape([float(row["trust"]) for row in table(tmp_path / "volumes.csv")], (2, 4))
    assert noisy.mean() < clean.mean()


def test_confidence_lies_on_the_scan_and_is_lowest_at_borders(run, tmp_path):
    voxels, _, affine = abdomen(9)
    scan = nib.load(save(tmp_path / "scans/a.nii", voxels, affine))
    nib.save(scan.as_reoriented(np.array([[2, -1], [0, 1], [1, -1]])), tmp_path / "scans/turned.nii")
    warpseg("segment", run, "--confidence", tmp_path / "scans", "-o", tmp_path / "out")
    file, mask = tmp_path / "out/confidence/a.nii.gz", load(tmp_path / "out/a.nii.gz")
    confidence, border = load(file), ndimage.morphological_gradient(mask, (3, 3, 1)) > 0
    assert np.allclose(sitk.GetArrayFromImage(sitk.ReadImage(file)).T, confidence)
    assert np.array_equal(*(nib.as_closest_canonical(nib.load(one)).dataobj for one in file.parent.iterdir()))
    assert 0.499 < confidence.min() < confidence.max() <= 1
    assert confidence[border].mean() < confidence[~border].mean() - 0.05
    warpseg("score", tmp_path / "out", tmp_path / "out")  # the confidence volumes are not taken for masks
    warpseg("segment", run, tmp_path / "scans", "-o", tmp_path / "out", "--tta")
    assert not file.exists()
    assert 0 < np.mean(load(tmp_path / "out/a.nii.gz") != mask) < 0.02


def test_views_are_turned_back():
    y, x = torch.meshgrid(torch.linspace(-1, 1, 48), torch.linspace(-1, 1, 32), indexing="ij")
    ramps, seen = torch.stack([x, y])[None], []
    averaged = mean_over_views(lambda patches: seen.append(patches) or patches, ramps)
    assert (averaged - ramps)[..., 2:-2, 2:-2].abs().max() < 0.01 < min((view - ramps).abs().max() for view in seen[1:])


def test_viewers_get_the_names_and_the_same_colours(tmp_path):
    names, numbers = (
        {1: 'the "big"\none', 2: "Niere rechts ä", 7: "=left", 300: "x"},
        np.array([0, 1, 2, 7, 300], np.uint16),
    )
    data = make_data(tmp_path / "data", "ab", {"labels": names}, lambda image, k, affine: (image, numbers[k], affine))
    for name in ("a", "b"):
        warpseg("segment", train(data, tmp_path / name, steps=1), data / f"images/{name}.nii.gz", "-o", tmp_path)
    slicer, snap = (
        [split(line) for line in (tmp_path / file).read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
        for file, split in (("labels.ctbl", str.split), ("labels.label", shlex.split))
    )
    assert [line[:2] for line in slicer[1:3]] == [["1", "the_'big'_one"], ["2", "Niere_rechts_ä"]]
    assert [(line[0], line[7]) for line in snap[2:]] == [("2", "Niere rechts ä"), ("7", "=left"), ("300", "x")]
    assert [line[2:5] for line in slicer] == [line[1:4] for line in snap]
    assert len({tuple(line[2:5]) for line in slicer}) == 5
    assert [row["name"] for row in table(tmp_path / "volumes.csv")].count("'=left") == 2
