"""How an arm fares on clean images, under artefacts that no method trains on, and under attack."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from warpseg.augment.adversarial import Adversarial
from warpseg.augment.intensity import value_range
from warpseg.datasets.batches import pictures_batch
from warpseg.datasets.patches import Patches, evenly
from warpseg.datasets.store import IGNORE, SliceStore
from warpseg.datasets.survey import survey
from warpseg.engine.overlays import Workflow
from warpseg.errors import InputError, refuse
from warpseg.runs.model import read_model
from warpseg.runs.network import load_network
from warpseg.studies.masks import ByPatient, by_patient, measure_masks
from warpseg.studies.measures import classifier_of

_SLICES = 8  # of each scan
_IMAGES, _CHUNK = 1000, 100


def ghosted(image: Tensor) -> Tensor:
    """As by breathing in MR: faint copies, an eighth of the image to either side."""
    shift = image.shape[3] // 8
    return 0.6 * image + 0.2 * (image.roll(shift, 3) + image.roll(-shift, 3))


def striped(image: Tensor) -> Tensor:
    """As by a spike in k-space: diagonal waves, of a tenth of the range."""
    rows, columns = (torch.arange(side).to(image) for side in image.shape[2:])
    return image + 0.1 * value_range(image)[1] * torch.sin((rows[:, None] + columns) * 2 * math.pi / 7)


_ARTEFACTS: dict[str, Callable[[Tensor], Tensor]] = {"clean": torch.clone, "ghosted": ghosted, "striped": striped}


def _guesses(
    network: nn.Module, image: Tensor, label: Tensor, epsilon: float, steps: int, restarts: int
) -> Iterator[tuple[str, Tensor]]:
    """In float32, since rounded gradients would blunt the attack. A guess that any restart spoils stays spoilt."""

    @torch.no_grad()
    def guess(image: Tensor) -> Tensor:
        return network(image).argmax(1).view(-1, *label.shape[1:])

    yield from ((name, guess(change(image))) for name, change in _ARTEFACTS.items())
    torch.manual_seed(0)
    attacker, worst = Adversarial(network, epsilon, steps, precision="fp32"), guess(image)
    for _ in range(restarts):
        right = worst == label
        if (left := right.view(len(right), -1).any(1)).any():  # the others need no further attack
            attacked = attacker.attack(image[left], label[left])
            worst[left] = torch.where(right[left], guess(attacked), worst[left])
    yield "attacked", worst


def _dice(guess: Tensor, label: Tensor) -> float:
    """The mean over the organs that the label has."""
    pairs = (((guess == organ) & (label != IGNORE), label == organ) for organ in label[label > 0].unique())
    return fmean(float(2 * (ours & truth).sum() / (ours.sum() + truth.sum())) for ours, truth in pairs)


def _only(runs: Mapping[str, Workflow]) -> Workflow:
    if len(runs) != 1:
        raise InputError(f"measure: robustness is of one run for each arm, not {len(runs)}. Leave out 'runs'.")
    return next(iter(runs.values()))


def _patch_figures(run: Workflow, on: str, epsilon: float, steps: int) -> Iterator[tuple[str, str, float]]:
    path, device, found = run["output_dir"], run["torch_device"], survey(run["dataset_dir"] / on, with_unlabelled=False)
    refuse(found.faults)
    network, store = load_network(path, read_model(path), True).to(device), SliceStore(found.frames, run["plan"], path)
    patches = Patches(store, 0, 0, run["plan"].preparation.patch, margin=0)
    for frame, slices in zip(found.frames, store.scans, strict=True):
        if shown := sorted(set(slices) & set().union(*store.by_class.values())):
            batch = patches.centred(evenly(shown, _SLICES), on_organs=True)
            image, label = batch["image"].to(device), batch["label"].to(device)
            for name, guess in _guesses(network, image, label, epsilon, steps, 1):
                yield name, frame.case.patient, _dice(guess, label)


def measure_robust_masks(
    runs: Mapping[str, Workflow], folder: Path, on: str = "test", epsilon: float = 0.01, steps: int = 10
) -> dict[str, ByPatient]:
    """`dice` of whole scans, and that of DATA's `val` and `shifted` if it has them. The others are of patches."""
    run = _only(runs)
    figures = {"dice": measure_masks(runs, folder, on)["dice"]}
    for name in ("val", "shifted"):
        if name != on and (run["dataset_dir"] / name).is_dir():
            figures[name] = measure_masks(runs, folder, name, any_modality=name == "shifted")["dice"]
    return figures | by_patient(_patch_figures(run, on, epsilon, steps))


def measure_robust_accuracy(
    runs: Mapping[str, Workflow],
    folder: Path,
    on: str = "test",
    epsilon: float = 0.1,
    steps: int = 40,
    restarts: int = 3,
) -> dict[str, float]:
    """On the same 1,000 images of the set for every arm."""
    run = _only(runs)
    images, network, right = run["data"][on], classifier_of(run), defaultdict[str, list[bool]](list)
    images = images[np.random.default_rng(0).permutation(len(images))[:_IMAGES]]
    for start in range(0, len(images), _CHUNK):
        image, label = (
            part.to(run["torch_device"]) for part in pictures_batch(images[start : start + _CHUNK]).values()
        )
        for name, guess in _guesses(network, image, label, epsilon, steps, restarts):
            right[name] += (guess == label).tolist()
    return {name: fmean(own) for name, own in right.items()}
