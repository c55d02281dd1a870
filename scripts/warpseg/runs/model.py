"""model.json and the weights: all that is needed to use a run. Nothing in them is ever run as code."""

import pydoc
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from warpseg.errors import InputError
from warpseg.jsonfile import read_json
from warpseg.networks.weights import read_weights
from warpseg.volumes.intensity import Channel
from warpseg.volumes.preparation import Preparation

FORMAT = 1
DESCRIPTION = "model.json"
CHECKPOINT = "unfinished.pt"
WEIGHTS = "models/model.pt"
_KNOWN_NETWORKS = ("warpseg.", "monai.networks.nets.", "timm.models.")


@dataclass(frozen=True)
class Model:
    labels: dict[int, str]  # numbers and names, in the order of the network's classes
    single_piece: list[int]
    preparation: Preparation
    network: str
    arguments: dict[str, Any]
    training: dict[str, Any] = field(default_factory=dict)  # a record for people; no result depends on it

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "classes": [
                {"label": label, "name": name, "single_piece": label in self.single_piece}
                for label, name in self.labels.items()
            ],
            "preparation": asdict(self.preparation),
            "network": {"name": self.network, "arguments": self.arguments},
            "training": self.training,
        }


def read_model(run: Path) -> Model:
    file = run / DESCRIPTION
    if not file.is_file() and (run / CHECKPOINT).exists():
        raise InputError(f"{run}: is unfinished, and has saved no model yet. Repeat its `train` command to continue.")
    if not file.is_file():
        raise InputError(f"{run}: is not a run, as it has no {DESCRIPTION}. Give the folder that `train -o` wrote.")
    content = read_json(file)
    try:
        if content["format"] > FORMAT:
            raise InputError(f"{file}: has format {content['format']}, from a later warpseg. Upgrade warpseg.")
        preparation = content["preparation"]
        return Model(
            labels={int(entry["label"]): entry["name"] for entry in content["classes"]},
            single_piece=[entry["label"] for entry in content["classes"] if entry["single_piece"]],
            preparation=Preparation(**preparation | {"channels": [Channel(**c) for c in preparation["channels"]]}),
            network=str(content["network"]["name"]),
            arguments=content["network"]["arguments"],
            training=dict(content["training"]),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file}: is damaged ({error!r}). Copy the run again.") from error


def _network_class(run: Path, name: str, trust: bool) -> type[nn.Module]:
    # The name is checked before it is imported, and the class after, since a module also holds what it imports.
    found = pydoc.locate(name) if trust or name.startswith(_KNOWN_NETWORKS) else None
    is_network = isinstance(found, type) and issubclass(found, nn.Module)
    if found and (trust or (is_network and found.__module__.startswith(_KNOWN_NETWORKS))):
        return found  # type: ignore[return-value]
    remedy = "Install its package." if trust else "If you trust whoever made the run, give --trust."
    raise InputError(f"{run / DESCRIPTION}: '{name}' is not a network of warpseg, MONAI or timm. {remedy}")


def load_network(run: Path, model: Model, trust: bool = False) -> nn.Module:
    kind = _network_class(run, model.network, trust)
    try:
        network = kind(**model.arguments)
        network.load_state_dict(read_weights(run / WEIGHTS))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{run}: its weights and arguments do not fit {model.network}. Copy the whole run again."
        ) from error
    return network.eval()
