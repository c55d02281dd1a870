"""What a study measures of a classification arm."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

import numpy as np
from torch import nn

from warpseg.datasets.images import Images
from warpseg.engine.overlays import Workflow
from warpseg.errors import InputError
from warpseg.runs.classifier import read_classifier
from warpseg.runs.network import load_network


def classifier_of(run: Workflow) -> nn.Module:
    path = run["output_dir"]
    return load_network(path, read_classifier(path), trust=True).to(run["torch_device"])


def guesses(run: Workflow, images: Images) -> np.ndarray:
    return run["inferer"].over(images, classifier_of(run)).argmax(1)


def measure_accuracy(runs: Mapping[str, Workflow], folder: Path, on: str = "test") -> dict[str, float]:
    """`accuracy` on the set that `on` names."""
    return {
        "accuracy": fmean(np.mean(guesses(run, run["data"][on]) == run["data"][on].labels) for run in runs.values())
    }


def measure_stability(runs: Mapping[str, Workflow], folder: Path) -> dict[str, float]:
    """Turney's `stability`, the share of test images on which two runs agree, and their mean `accuracy`."""
    if len(runs) != 2:
        raise InputError(f"measure: stability compares two runs of each arm, not {len(runs)}. Give two under 'runs'.")
    test = next(iter(runs.values()))["data"]["test"]
    both = np.stack([guesses(run, test) for run in runs.values()])
    return {"stability": np.mean(both[0] == both[1]), "accuracy": np.mean(both == test.labels)}
