"""Do new images look like the training set? Training, augmented and new ones, in a pretrained encoder's features."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.functional import center_crop

from warpseg import console
from warpseg.augment.adversarial import Adversarial, WorstOf
from warpseg.augment.chain import augmented
from warpseg.augment.generative import Generative
from warpseg.augment.teacher import EMATeacher, wants_teacher
from warpseg.datasets.batches import Batch, pictures_batch
from warpseg.datasets.outside import pictures_like, scans_like
from warpseg.datasets.patches import Patches, evenly
from warpseg.datasets.split import patients
from warpseg.datasets.store import SliceStore
from warpseg.engine.overlays import Workflow, read_overlay
from warpseg.errors import InputError
from warpseg.metrics.coverage import covered, principal_plane
from warpseg.networks.classifiers import TimmClassifier, load_timm
from warpseg.networks.hardware import autocast
from warpseg.outputs import OutputFolder
from warpseg.report.coverage import FILES, write_coverage
from warpseg.resources import BUNDLES

_ENCODER, _SIDE = "resnet18", 112
_TRAINING, _DRAWS, _OF_A_SCAN, _CHUNK = 400, 2, 32, 16


@dataclass(frozen=True)
class _Sets:
    train: list[Batch]  # as the augmenters take them
    owners: np.ndarray  # of each training image
    test: Iterator[Batch]
    names: list[str]  # of each test image's case
    size: list[int]


def _chunks(indices: Sequence[int]) -> list[Sequence[int]]:
    return [indices[start : start + _CHUNK] for start in range(0, len(indices), _CHUNK)]


def _filled(store: SliceStore, scan: range) -> list[int]:
    """Its slices but the blank ones, which look alike in any scan."""
    spreads = np.array([store[index].image.std((1, 2)).max() for index in scan])
    return np.array(scan)[spreads >= spreads.max() / 20].tolist()


def _slices(run: Workflow, test: Path) -> _Sets:
    """Patches at the slices' centres, for both sets: the new scans have no labels to find the organs by."""
    frames, known, size = run["split"].train, run["train_slices"], run["plan"].preparation.patch
    new_frames = scans_like(test, frames)
    new, owners = SliceStore(new_frames, run["plan"], run["output_dir"]), np.zeros(len(known))
    for owner, own in enumerate(patients(frames)):
        owners[[index for frame in own for index in known.scans[frame]]] = owner
    chosen = evenly([index for scan in known.scans for index in _filled(known, scan)], _TRAINING)
    shown = [evenly(_filled(new, scan), _OF_A_SCAN) for scan in new.scans]
    return _Sets(
        list(map(Patches(known, 0, 0, size).centred, _chunks(chosen))),
        owners[chosen],
        map(Patches(new, 0, 0, size).centred, shown),
        [frame.case.name for frame, slices in zip(new_frames, shown, strict=True) for _ in slices],
        size,
    )


def _pictures(run: Workflow, test: Path) -> _Sets:
    plan = run["plan"]
    new, chosen = pictures_like(test, plan.shape, run["output_dir"]), evenly(range(len(plan.train)), _TRAINING)
    return _Sets(
        [pictures_batch(plan.train[np.array(part)]) for part in _chunks(chosen)],
        plan.train[np.array(chosen)].digests(),
        (pictures_batch(new[np.array(part)]) for part in _chunks(range(len(new)))),
        list(new.names),
        plan.shape[1:],
    )


def _needs_training(augmenter: object) -> bool:
    return isinstance(augmenter, EMATeacher | Adversarial | WorstOf | Generative) or wants_teacher(augmenter)


def _features(run: Workflow, sets: _Sets) -> dict[str, np.ndarray]:
    device = run["torch_device"]
    encoder = load_timm(TimmClassifier(_ENCODER, 0, _SIDE), True).eval().to(device)
    spread, mean = torch.std_mean(torch.cat([batch["image"] for batch in sets.train]))

    @torch.no_grad()
    def encoded(batch: Batch) -> Tensor:
        image = center_crop(batch["image"].to(device), sets.size)
        count = len(image)
        if batch["label"].ndim > 1:  # a scan's channels are no colours, and have no fixed range
            image = ((image - mean) / (3 * spread)).clamp(-1, 1).flatten(0, 1)[:, None]
        with autocast(device, run["precision"]):
            return torch.nn.functional.normalize(encoder(image).float().view(count, -1)).cpu()

    def changed(batch: Batch) -> Batch:
        return augmented({key: value.to(device) for key, value in batch.items()}, augmenters)

    augmenters = [one for one in run["augmenters"] if not _needs_training(one)]
    torch.manual_seed(run["seed"])
    batches = {"training": iter(sets.train), "augmented": map(changed, sets.train * _DRAWS), "test": sets.test}
    return {name: torch.cat(list(map(encoded, own))).numpy() for name, own in batches.items()}


def plot_coverage(
    train: Path, test: Path, output: Path, bundle: str, overlays: Sequence[str], overrides: Mapping[str, Any]
) -> None:
    folder = OutputFolder(output)
    folder.claim(FILES)
    of_scans = bundle == "segmentation"
    if of_scans and train.name.lower() in ("images", "imagestr"):
        train = train.parent
    own = {"val_fraction": 0} | ({"unlabelled": False, "pretrained": False} if of_scans else {})
    with tempfile.TemporaryDirectory() as scratch:
        given = {"dataset_dir": train, "output_dir": Path(scratch)}
        run = Workflow(BUNDLES[bundle] / "train.json", given, overrides, [("", own), *map(read_overlay, overlays)])
        sets = (_slices if of_scans else _pictures)(run, test)
        if len(set(sets.owners)) < 2:
            raise InputError(f"{train}: has one patient, and so no measure of how patients differ. Give more.")
        console.progress.print(f"Encoding {len(sets.owners)} training and {len(sets.names)} test images.")
        features = _features(run, sets)
    alone = covered(features["test"], features["training"], sets.owners)
    helped = alone | covered(features["test"], features["augmented"], np.tile(sets.owners, _DRAWS))
    plane = principal_plane(features.values())
    write_coverage(folder, {name: one @ plane for name, one in features.items()}, sets.names, alone, helped)
