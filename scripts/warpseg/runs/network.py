"""Building a run's network. Nothing in the run is ever run as code."""

import pydoc
from pathlib import Path

from torch import nn

from warpseg.errors import InputError
from warpseg.networks.ensemble import Ensemble
from warpseg.networks.weights import read_weights
from warpseg.runs.classifier import Classifier
from warpseg.runs.model import DESCRIPTION, WEIGHTS, Model

_OURS = ("warpseg.SwinUNet", "warpseg.SmallConvNet", "warpseg.MLPSet", "warpseg.TimmClassifier")
_KNOWN_MODULES = ("warpseg.networks.", "monai.networks.nets.", "timm.models.")


def network_class(run: Path, name: str, trust: bool) -> type[nn.Module]:
    # The name is checked before it is imported, and the class after, since a module also holds what it imports.
    is_known = name in _OURS or name.startswith(_KNOWN_MODULES)
    found = pydoc.locate(name) if trust or is_known else None
    is_network = isinstance(found, type) and issubclass(found, nn.Module)
    if found and (trust or (is_network and found.__module__.startswith(_KNOWN_MODULES))):
        return found  # type: ignore[return-value]
    remedy = "Install its package." if trust else "If you trust whoever made the run, give --trust."
    raise InputError(f"{run / DESCRIPTION}: '{name}' is not a network of warpseg, MONAI or timm. {remedy}")


def load_network(run: Path, model: Model | Classifier, trust: bool = False) -> nn.Module:
    kind, weights = network_class(run, model.network, trust), read_weights(run / WEIGHTS)
    try:
        members = [kind(**model.arguments) for _ in range(model.members)]
        network = Ensemble(members) if model.members > 1 else members[0]
        network.load_state_dict(weights)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{run}: its weights and arguments do not fit {model.network}. Copy the whole run again."
        ) from error
    return network.eval()
