import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torchvision
from PIL import Image

from support import make_pictures, stripes
from warpseg import InputError, one_half, open_sets, plan_images
from warpseg.datasets.pictures import read_picture
from warpseg.datasets.public import public_sets


def contents(images):
    return {one.tobytes() for one in images.read()}


@pytest.mark.parametrize("name", ["mnist", "fashion", "cifar", "svhn"])
def test_official_files(sources, name):
    for side in ("train", "test"):
        images, (pixels, labels) = public_sets(name, sources[0])[side], sources[1][name, side]
        assert np.array_equal(images.read().transpose(0, 2, 3, 1), pixels)
        assert np.array_equal(images.labels, labels)


def test_a_missing_set_is_downloaded_through_torchvision_and_a_damaged_one_named(sources, tmp_path, monkeypatch):
    def download(url, root, filename, md5):
        Path(root, filename).write_bytes((tmp_path / "mirror" / filename).read_bytes())

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(torchvision.datasets.utils, "download_url", download)
    shutil.copytree(sources[0] / "fashion", tmp_path / "data/fashion-mnist")  # its files have the same names
    with pytest.raises(InputError, match="could not be downloaded"):
        public_sets("mnist", tmp_path / "data")["test"]
    shutil.copytree(sources[0] / "mnist", tmp_path / "mirror")
    assert np.array_equal(
        public_sets("mnist", tmp_path / "data")["test"].read()[:, 0], sources[1]["mnist", "test"][0][..., 0]
    )
    cut = tmp_path / "data/fashion-mnist/t10k-images-idx3-ubyte.gz"
    for damaged in (cut.read_bytes()[:-50], gzip.compress(bytes(100))):
        cut.write_bytes(damaged)
        with pytest.raises(InputError, match="fashion-mnist: the test files of FashionMNIST are damaged"):
            public_sets("fashion", tmp_path / "data")["test"]


def test_halves_are_balanced_and_disjoint_and_never_see_their_test_images(sources):
    data, (pixels, labels) = public_sets("cifar", sources[0]), sources[1]["cifar", "train"]
    truth = {one.transpose(2, 0, 1).tobytes(): label for one, label in zip(pixels, labels, strict=True)}
    for tuning in (False, True):
        first, second = (one_half(data, 40, half, 3, wrong_labels=0.15, tuning=tuning) for half in (0, 1))
        assert contents(first["test"]) == contents(second["test"])
        assert len(contents(first["train"]) | contents(second["train"]) | contents(first["test"])) == 40 + len(
            first["test"]
        )
        assert contents(first["test"]).isdisjoint(contents(data["test"])) == tuning
        for train in (first["train"], second["train"]):
            true = np.array([truth[one.tobytes()] for one in train.read()])
            assert np.bincount(true).tolist() == [2] * 10
            assert (true != train.labels).sum() == 3
    assert np.array_equal(data["train"].labels, labels)
    with pytest.raises(InputError, match="only 6 images of some class"):
        one_half(data, 80, 0, 0)


def test_copies_of_an_image_never_lie_on_two_sides(tmp_path, capsys):
    make_pictures(tmp_path / "Train")
    make_pictures(tmp_path / "test", first_seed=1)
    for file in list(tmp_path.glob("Train/*/*.png")):
        Image.open(file).save(file.with_suffix(".BMP"))
    shutil.copy(tmp_path / "test/down/0.png", tmp_path / "Train/down/leaked.png")
    data = open_sets(tmp_path, None, 32)
    plan = plan_images(data, 0.25, 0)
    assert np.bincount(plan.val.labels).tolist() == [4, 4, 4]
    assert len(contents(plan.train) | contents(plan.val) | contents(data["test"])) == 18 + 6 + 24
    assert len(plan.train) == 36
    assert "Train/down/leaked.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    "names", [("seg_train", "val_set", "seg_test"), ("Training", "dev", "Testing"), ("trainset", "valid", "test 2")]
)
def test_sets_are_known_by_a_word_in_their_names(tmp_path, capsys, names):
    for count, name in enumerate([*names, "spare"], 2):
        make_pictures(tmp_path / name, count=count, first_seed=count)
    shutil.copy(tmp_path / names[1] / "down/0.png", tmp_path / names[0] / "down/leaked.png")
    data = open_sets(tmp_path, None, 32)
    for val_fraction, val in ((0.15, 9), (0, 0)):
        plan = plan_images(data, val_fraction, 0)
        assert (len(plan.train), len(plan.val), len(data["test"])) == (6, val, 12)
    assert ": spare." in capsys.readouterr().err


def test_classes_are_not_taken_for_sets_nor_sets_for_classes(tmp_path):
    for name in ("liver", "testis", "train"):
        make_pictures(tmp_path / "nested" / name, ("day", "night"), count=1)
    with pytest.raises(InputError, match="train: may be a set, or a class like liver"):
        open_sets(tmp_path / "nested", None, 32)
    (tmp_path / "nested/train").rename(tmp_path / "nested/valve")
    assert open_sets(tmp_path / "nested", None, 32).classes == ["liver", "testis", "valve"]
    with pytest.raises(InputError, match="is named like a set, but has no classes"):
        open_sets(make_pictures(tmp_path / "flat", ("train", "test"), count=1), None, 32)


def test_a_missing_cifar_batch_is_refused(sources, tmp_path):
    (shutil.copytree(sources[0] / "cifar", tmp_path / "cifar") / "data_batch_3.bin").unlink()
    with pytest.raises(InputError, match="damaged or incomplete"):
        public_sets("cifar", tmp_path)["train"]


def test_unlabelled_test_images_are_no_set(tmp_path):
    make_pictures(tmp_path / "train")
    make_pictures(tmp_path, ["test"])
    assert open_sets(tmp_path, None, 32).names == ["train"]


def test_a_picture_reads_the_same_however_it_was_saved(tmp_path):
    grey = stripes(0, 0, (12, 10))[..., 0]
    grey[0, :2] = 0, 255
    image, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    image.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned)
    Image.fromarray(grey.astype(np.uint16) * 16).save(tmp_path / "twelve bits.png")
    Image.fromarray(grey / np.float32(255)).save(tmp_path / "float.tif")
    Image.fromarray(np.stack([0 * grey, 255 - grey], 2)).save(tmp_path / "ink on nothing.png")
    for name in ("twelve bits of colour.png", "twelve bits of colour.tif"):
        sitk.WriteImage(sitk.GetImageFromArray(np.dstack([grey.astype(np.uint16) * 16] * 3), True), tmp_path / name)
    for mode, ending in (("RGB", "bmp"), ("P", "png"), ("RGBA", "png"), ("CMYK", "tif")):
        image.convert(mode).save(tmp_path / f"{mode}.{ending}")
    for file in tmp_path.iterdir():
        for channels in (1, 3):
            assert np.array_equal(read_picture(file, [channels, 12, 10]), [grey] * channels), file


def test_the_size_is_kept_if_it_is_shared_and_small_and_strays_are_passed_over(tmp_path):
    make_pictures(tmp_path, ("train", "tram"), count=2)  # a class may be called train
    for stray in ("notes.txt", "train/Thumbs.db", "train/._0.png"):
        (tmp_path / stray).write_text("not a picture")
    assert open_sets(tmp_path, None, 32).classes == ["train", "tram"]
    assert open_sets(tmp_path, None, 32)["train"].pixels.shape == (4, 3, 12, 12)
    assert open_sets(tmp_path, None, 8)["train"].pixels.shape == (4, 3, 8, 8)
    Image.fromarray(stripes(0, 0, (30, 20))).save(tmp_path / "tram/other.jpg")
    assert open_sets(tmp_path, None, 16)["train"].pixels.shape == (5, 3, 16, 16)


@pytest.mark.parametrize("train_set", [None, "training"])
def test_the_validation_set_is_found_under_any_spelling(tmp_path, train_set):
    make_pictures(tmp_path / "training")
    make_pictures(tmp_path / "val", count=3, first_seed=1)
    plan = plan_images(open_sets(tmp_path, None, 12), 0.15, 0, train_set)
    assert (len(plan.train), len(plan.val)) == (24, 9)
