"""Which blocks of a collage an arm has learnt."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from warpseg.datasets.collages import BLOCKS, set_name
from warpseg.datasets.images import Images, scaled
from warpseg.engine.overlays import Workflow
from warpseg.errors import InputError
from warpseg.networks.classifiers import MLPSet
from warpseg.objectives.diversity import saliency
from warpseg.outputs import OutputFolder
from warpseg.report.study import LOOKS
from warpseg.studies.measures import classifier_of

_CHUNK = 256
_SAMPLES = 6  # of each label


def _each(network: nn.Module, images: Images) -> tuple[Tensor, Tensor]:
    """Every member's logits, and its input. Any other network is a set of one."""
    image = torch.from_numpy(scaled(images.read())).to(next(network.parameters()).device)
    if isinstance(network, MLPSet):
        inputs = image.expand(network.members, *image.shape).requires_grad_()
        return network.each(inputs), inputs
    inputs = image[None].requires_grad_()
    return network(inputs[0])[None], inputs


@torch.no_grad()
def _accuracies(network: nn.Module, images: Images) -> np.ndarray:
    parts = [_each(network, images[start : start + _CHUNK])[0].argmax(2) for start in range(0, len(images), _CHUNK)]
    return (torch.cat(parts, 1).cpu().numpy() == images.labels).mean(1)


def measure_blocks(runs: Mapping[str, Workflow], folder: Path) -> dict[str, float]:
    """For each block, the accuracy where only it predicts: of the run named after it, or else of the only run.

    Of a set of models, the member that does best on the block's validation set is scored. The published folders have
    none, so there the block's upper-bound training set stands in.
    """
    data, scores, pictures = next(iter(runs.values()))["data"], {}, {}
    for block in (block for block in BLOCKS if set_name("test", block) in data):
        if block not in runs and len(runs) > 1:
            raise InputError(f"measure: none of the runs {', '.join(runs)} is for '{block}'. Name one after it.")
        network, member = classifier_of(runs.get(block) or next(iter(runs.values()))), 0
        if isinstance(network, MLPSet) and network.members > 1:
            choosing = data[set_name("val" if set_name("val", block) in data else "train", block)]
            member = int(_accuracies(network, choosing).argmax())
        test = data[set_name("test", block)]
        scores[block] = float(_accuracies(network, test)[member])
        some = test[:: max(1, len(test) // _CHUNK)]
        pictures[block] = saliency(*_each(network, some), torch.tensor(some.labels))[member].detach().cpu().numpy()
    if not scores:
        raise InputError(f"{data.origin}: has no set such as test-mnist. Give collages, or their sources.")
    train = data["train-all"]
    pictures["samples"] = np.stack([train[train.labels == label][:_SAMPLES].read()[:, 0] for label in (0, 1)])
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **pictures)
    OutputFolder(folder).write(LOOKS, content.getvalue())
    return scores
