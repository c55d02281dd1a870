"""Builders that the tests share. They use nibabel and SimpleITK directly, as a user's own tools would."""

import csv
import functools
import gzip
import json
import os
import signal
import sys
import threading
from itertools import permutations, product
from pathlib import Path

import nibabel as nib
import numpy as np
import scipy.io
import SimpleITK as sitk
import torch
from ignite.engine import Events
from PIL import Image
from warpseg.data_prep.phantoms import phantom

from warpseg.cli.main import main

CLONE = Path(__file__).parents[1]
TINY = ["--network_def#width", "12", "--network_def#heads", "[1,2,4,8]", "--pretrained", "false", "--patch_size", "48"]
TINY += ["--report", "false"]
EASY = ["--learning_rate", "2e-3", "--intensity#_disabled_", "true"]  # so that a tiny network learns in seconds
ORIENTATIONS = [
    np.column_stack([axes, signs]) for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)
]


class StopAt:
    def __init__(self, step):
        self.step = step

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED(once=self.step), engine.terminate)


class WatchRank:
    """Interrupts the second rank once, and at the end saves what each rank holds and how many files it wrote."""

    def __init__(self, teacher, folder, stop_at):
        self.teacher, self.folder, self.stop_at, self.writes = teacher, Path(folder), stop_at, 0
        sys.addaudithook(self.count)

    def count(self, event, _):
        self.writes += event == "os.rename"

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_STARTED(once=self.stop_at), self.interrupt)
        engine.add_event_handler(Events.COMPLETED, self.save)

    def interrupt(self, engine):
        if engine.state.rank == 1 and not (self.folder / "interrupted").exists():
            (self.folder / "interrupted").touch()
            signal.raise_signal(signal.SIGTERM)

    def save(self, engine):
        held = {"network": engine.network.state_dict(), "teacher": self.teacher.state_dict(), "random": torch.rand(3)}
        torch.save(held | {"writes": self.writes}, self.folder / f"rank{engine.state.rank}.pt")


def warpseg(*words):
    main([str(word) for word in words])


def train(data, run, *settings, steps=3):
    warpseg("train", data, "-o", run, *TINY, "--max_steps", steps, *settings)
    return run


def train_until_killed(*arguments, step, delay, **options):
    """For a process of its own, which gets SIGKILL `delay` seconds after `step`, and before the next one ends."""
    from warpseg import Trainer

    real, timer = Trainer.step, threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))

    def fatal(trainer, batch):
        output = real(trainer, batch)
        if trainer.state.iteration == step:
            timer.start()
        elif trainer.state.iteration > step:
            timer.join()
        return output

    Trainer.step = fatal
    train(*arguments, **options)


@functools.cache
def _phantom(seed):
    return phantom(seed, (48, 40, 10))


def abdomen(seed):
    """A small CT: voxels, labels, affine."""
    scan, labels = _phantom(seed)
    return scan.voxels[..., 0].copy(), labels[..., 0].copy(), scan.affine.copy()


def save(path, voxels, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, affine), path)
    return path


def load(path):
    return np.asarray(nib.load(path).dataobj)


def make_data(folder, names=("a", "b", "c", "d"), description=None, change=lambda *case: case, first_seed=0):
    for seed, name in enumerate(names, first_seed):
        image, labels, affine = change(*abdomen(seed))
        save(folder / "images" / f"{name}.nii.gz", image, affine)
        save(folder / "labels" / f"{name}.nii.gz", labels, affine)
    if description:
        (folder / "dataset.json").write_text(json.dumps(description))
    return folder


def save_dicom(folder, image, series="1.2.3"):
    """Slice files whose names are not in the order of their positions."""
    folder.mkdir(parents=True, exist_ok=True)
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    direction = np.reshape(image.GetDirection(), (3, 3))
    for z in range(image.GetDepth()):
        one = image[:, :, z]
        tags = {
            "0008|0060": "CT",
            "0020|000d": "1.2",
            "0020|000e": series,
            "0020|0032": "\\".join(f"{x:.5f}" for x in image.TransformIndexToPhysicalPoint((0, 0, z))),
            "0020|0037": "\\".join(f"{x:.7f}" for x in direction.T[:2].ravel()),
        }
        for tag, value in tags.items():
            one.SetMetaData(tag, value)
        writer.SetFileName(str(folder / f"{series}-{z}.dcm"))
        writer.Execute(one)
    return folder


def stripes(label, seed, size=(12, 12)):
    """A noisy colour picture: class 0 is striped across, 1 down, and 2 not at all."""
    pattern = np.indices(size)[label] // 2 % 2 if label < 2 else np.full(size, 0.5)
    return (pattern[..., None] * 150 + np.random.default_rng(seed).integers(0, 100, (*size, 3))).astype(np.uint8)


def make_pictures(folder, classes=("across", "down", "flat"), count=8, first_seed=0):
    for (label, name), number in product(enumerate(classes), range(count)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(stripes(label, [first_seed, label, number])).save(folder / name / f"{number}.png")
    return folder


def train_classifier(data, run, *settings, steps=3):
    quick = ["--max_steps", steps, "--batch_size", 8, "--report", False]
    warpseg("train", data, "-o", run, "--bundle", "classification", *quick, *settings)
    return run


def make_sources(folder, count=6):
    """Random images in the four official formats. Returns, by source and side, pixels (N, H, W, C) and classes."""
    random, made = np.random.default_rng(0), {}
    labels = np.tile(np.arange(10, dtype=np.uint8), count)
    for name, side in product(("mnist", "fashion", "cifar", "svhn"), ("train", "test")):
        (own := folder / name).mkdir(parents=True, exist_ok=True)
        shape = (28, 28, 1) if name in ("mnist", "fashion") else (32, 32, 3)
        pixels = random.integers(0, 256, (len(labels), *shape), dtype=np.uint8)
        made[name, side] = pixels, labels
        if name == "cifar":
            records = np.column_stack([labels, pixels.transpose(0, 3, 1, 2).reshape(len(labels), -1)])
            for number, part in enumerate(np.array_split(records, 5 if side == "train" else 1), 1):
                part.tofile(own / (f"data_batch_{number}.bin" if side == "train" else "test_batch.bin"))
        elif name == "svhn":
            content = {"X": pixels.transpose(1, 2, 3, 0), "y": np.where(labels, labels, 10)[:, None]}
            scipy.io.savemat(own / f"{side}_32x32.mat", content)
        else:
            for kind, array in (("images-idx3", pixels[..., 0]), ("labels-idx1", labels)):
                content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
                (own / f"{side.replace('test', 't10k')}-{kind}-ubyte.gz").write_bytes(gzip.compress(content))
    return made


def weights(run):
    return torch.cat([value.flatten() for value in torch.load(run / "models/model.pt").values()])


def model(run):
    return json.loads((run / "model.json").read_text())


def table(file):
    with file.open(encoding="utf-8", newline="") as rows:
        return list(csv.DictReader(rows))
