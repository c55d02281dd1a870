import shutil
import zipfile

import h5py
import nibabel as nib
import numpy as np
import pytest

from support import abdomen, load, model, save, table, train, warpseg

CASES = [*range(1, 11), *range(21, 41)]
TEST = [1, 2, 3, 4, 8, 22, 25, 29, 32, 35, 36, 38]
TO_SYNAPSE = {8: 1, 4: 2, 3: 3, 2: 4, 6: 5, 11: 6, 1: 7, 7: 8}


def renumbered(labels, mapping=TO_SYNAPSE):
    return np.array([mapping.get(label, 0) for label in range(14)], np.uint8)[labels]


@pytest.fixture(scope="module")
def btcv(real):
    """Real labels at a quarter of their size, with made-up images."""
    cases = {}
    for number, file in zip(CASES, sorted(real.glob("btcv_labels/*")), strict=True):
        labels = nib.load(file).slicer[::3, ::3, ::3]
        voxels = np.asarray(labels.dataobj)
        image = voxels * np.int16(20) - 100 + np.random.default_rng(number).integers(30, size=voxels.shape)
        cases[number] = image.astype(np.int16), voxels, labels.affine
    return cases


def archive(folder):
    return shutil.make_archive(folder, "zip", folder)


def raw_download(folder, cases):
    for number, (image, labels, affine) in cases.items():
        save(folder / f"Abdomen/RawData/Training/img/img{number:04}.nii.gz", image, affine)
        save(folder / f"Abdomen/RawData/Training/label/label{number:04}.nii.gz", labels, affine)
    save(folder / "Abdomen/RawData/Testing/img/img0061.nii.gz", image, affine)
    return folder


def transunet_copy(folder, cases, turn=lambda voxels: voxels.transpose(2, 0, 1), mapping=TO_SYNAPSE):
    for side in ("train_npz", "test_vol_h5"):
        (folder / side).mkdir(parents=True)
    for number, (image, labels, _) in cases.items():
        image, labels = turn((image + 125) / np.float32(400)), turn(renumbered(labels, mapping)).astype(np.float32)
        if number in TEST:
            with h5py.File(folder / f"test_vol_h5/case{number:04}.npy.h5", "w") as file:
                file["image"], file["label"] = image, labels
        for z in range(len(image)) if number not in TEST else ():
            np.savez(folder / f"train_npz/case{number:04}_slice{z:03}.npz", image=image[z], label=labels[z])
    return folder


def assert_is_synapse(data, btcv):
    assert [len(list(data.glob(f"{side}/images/*"))) for side in ("train", "test")] == [18, 12]
    for number, (image, labels, _) in btcv.items():
        side = data / ("test" if number in TEST else "train")
        assert np.array_equal(load(side / f"labels/case{number:04}.nii.gz"), renumbered(labels))
        assert np.array_equal(load(side / f"images/case{number:04}.nii.gz"), image)


def test_synapse_from_the_zip_trains_the_published_recipe(btcv, tmp_path):
    warpseg("prepare", "synapse", archive(raw_download(tmp_path / "raw", btcv)), "-o", tmp_path / "data")
    assert_is_synapse(tmp_path / "data", btcv)
    assert np.allclose(nib.load(tmp_path / "data/test/labels/case0001.nii.gz").affine, btcv[1][2])
    run = model(train(tmp_path / "data", tmp_path / "run", "--config", "published"))
    assert [entry["name"] for entry in run["classes"]][3:6] == ["left kidney", "right kidney", "liver"]
    assert len(run["training"]["train_cases"]) == 18


@pytest.mark.parametrize(
    "form", [{}, {"turn": lambda voxels: voxels.T[::-1, ::-1]}, {"mapping": {label: label for label in range(14)}}]
)
def test_synapse_from_transunets_copies(btcv, tmp_path, form):
    warpseg("prepare", "synapse", transunet_copy(tmp_path / "copy", btcv, **form), "-o", tmp_path / "data")
    assert_is_synapse(tmp_path / "data", btcv)
    labels = tmp_path / "data/test/labels/case0001.nii.gz"
    warpseg("score", labels, labels, "-o", tmp_path)
    assert {row["unit"] for row in table(tmp_path / "scores.csv")} == {"voxel"}


@pytest.mark.parametrize("order", [(1, 2, 3, 4, 6, 7, 8, 11), (1, 2, 3, 4, 11, 6, 7, 8), (8, 4, 2, 3, 6, 11, 1, 7)])
def test_a_copy_with_another_label_order(btcv, tmp_path, refused, order):
    copy = transunet_copy(tmp_path / "copy", btcv, mapping={label: index for index, label in enumerate(order, 1)})
    refused("prepare", "synapse", copy, "-o", tmp_path / "data", saying=["not in TransUNet's order"])


def test_missing_cases_are_named(tmp_path, refused):
    raw = raw_download(tmp_path / "raw", {number: abdomen(0) for number in CASES if number != 7})
    next(raw.rglob("label0040*")).unlink()
    refused("prepare", "synapse", raw, "-o", tmp_path / "data", saying=["lacks img0007, label0007, label0040"])


@pytest.mark.parametrize(
    ("member", "size", "cause"),
    [
        ("averaged-training-images/DET0000101_avg.nii.gz", 1, "another data set"),
        ("holiday.jpg", 1, "holds no img0001"),
        ("../img0001.nii.gz", 1, "outside its folder"),
        ("/img0001.nii.gz", 1, "outside its folder"),
        ("img0001.nii.gz", 1 << 40, "over the limit of 16 GiB"),
    ],
)
def test_wrong_archives(tmp_path, refused, member, size, cause):
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as file:
        file.writestr(member, b"x")
        file.getinfo(member).file_size = size
    refused("prepare", "synapse", tmp_path / "download.zip", "-o", tmp_path / "data", saying=["download.zip", cause])


def test_a_truncated_archive(tmp_path, refused):
    (tmp_path / "download.zip").write_bytes(b"PK\x03\x04")
    refused("prepare", "acdc", tmp_path / "download.zip", "-o", tmp_path / "data", saying=["not a whole zip"])


def patients(data):
    return {side: {file.name[:10] for file in data.glob(f"{side}/labels/*")} for side in ("train", "val", "test")}


def test_acdc_from_the_official_layout(tmp_path):
    image, labels, affine = abdomen(0)
    for side, number in [("training", 1), ("training", 3), ("training", 5), ("testing", 101)]:
        stem = tmp_path / f"database/{side}/patient{number:03}/patient{number:03}"
        for ending, voxels in {
            "4d": image,
            "frame01": image,
            "frame01_gt": labels,
            "frame12": image,
            "frame12_gt": labels,
        }.items():
            save(stem.with_name(f"{stem.name}_{ending}.nii.gz"), voxels, affine)
    warpseg("prepare", "acdc", tmp_path / "database", "-o", tmp_path / "data")
    assert patients(tmp_path / "data") == {
        "train": {"patient001", "patient005"},
        "val": {"patient003"},
        "test": {"patient101"},
    }
    assert np.array_equal(load(tmp_path / "data/val/labels/patient003_frame12.nii.gz"), labels)


def test_acdc_from_the_h5_copy(real, tmp_path, capsys):
    warpseg("prepare", "acdc", real / "acdc", "-o", tmp_path)
    assert [len(names) for names in patients(tmp_path).values()] == [70, 10, 20]
    with h5py.File(real / "acdc/test/patient001_frame01.h5") as file:
        assert np.array_equal(load(tmp_path / "test/labels/patient001_frame01.nii.gz").T, file["label"])
    warpseg("check", tmp_path)
    assert "200 cases of 100 patients" in capsys.readouterr().out


def test_a_crop_of_acdc_is_its_centre_and_stays_in_place(tmp_path):
    image, labels, affine = abdomen(0)
    for ending, voxels in (("", image), ("_gt", labels)):
        save(tmp_path / f"source/patient001_frame01{ending}.nii", voxels, affine)
    warpseg("prepare", "acdc", tmp_path / "source", "-o", tmp_path / "data", "--crop", 44)
    for kind, voxels in (("images", image), ("labels", labels)):
        ours = nib.load(tmp_path / f"data/train/{kind}/patient001_frame01.nii.gz")
        theirs = nib.Nifti1Image(voxels, affine).slicer[2:46]
        assert np.array_equal(ours.dataobj, theirs.dataobj)
        np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-4)


def test_acdc_keeps_a_split_of_its_source_and_never_mixes_two(tmp_path, refused):
    _, labels, affine = abdomen(0)
    for side, number in [("train", 5), ("valid", 1), ("test", 2)]:
        for ending in ("", "_gt"):
            save(tmp_path / f"source/{side}/patient00{number}/patient00{number}_frame01{ending}.nii", labels, affine)
    warpseg("prepare", "acdc", tmp_path / "source", "-o", tmp_path / "data")
    assert patients(tmp_path / "data") == {"train": {"patient005"}, "val": {"patient001"}, "test": {"patient002"}}
    refused("prepare", "acdc", tmp_path / "source/test", "-o", tmp_path / "data", saying=["would be mixed in"])
