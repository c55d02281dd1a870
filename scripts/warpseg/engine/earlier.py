"""Starting from an earlier run: `--init`."""

import json
import re
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from warpseg.datasets.seen import Seen
from warpseg.errors import InputError
from warpseg.jsonfile import read_json
from warpseg.networks.weights import read_weights
from warpseg.outputs import checksum
from warpseg.resources import SEGMENTATION
from warpseg.runs.model import DESCRIPTION, WEIGHTS, fold_name, read_model
from warpseg.runs.network import network_class
from warpseg.volumes.find import name_key

_DIRECTIVE = re.compile(r'[$@%]|"_')  # what MONAI would evaluate, look up, expand or build


class EarlierRun:
    def __init__(self, path: Path, trust: bool = False) -> None:
        self.path, self.model = path, read_model(path)
        if self.model.members > 1:
            raise InputError(f"{path}: is an ensemble. Start from one of its folds, such as {path / fold_name(0)}.")
        network_class(path, self.model.network, trust)
        if _DIRECTIVE.search(json.dumps(self.model.arguments)):
            raise InputError(f"{path / DESCRIPTION}: its network's arguments are not plain values. Use another run.")
        try:
            self.seen = Seen.from_json(self.model.training["seen"]) if "seen" in self.model.training else Seen()
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path / DESCRIPTION}: is damaged ({error!r}). Copy the run again.") from error
        self.weights, self.checksum = read_weights(path / WEIGHTS), checksum(path / WEIGHTS)

    def network_def(self, given: dict[str, Any]) -> dict[str, Any]:
        """The config of its network for the new classes, with what the user changed in the `given` one."""
        packaged = read_json(SEGMENTATION / "train.json")["network_def"]
        if given.get("_target_") != packaged["_target_"]:
            return given
        own = self.model.arguments
        channels = {key: packaged[key] for key in ("in_channels", "out_channels") if key in own}
        changed = {key: value for key, value in given.items() if packaged.get(key) != value}
        return {"_target_": self.model.network} | own | channels | changed

    def _shared_classes(self, labels: dict[int, str]) -> dict[int, int]:
        """The old channel of each new one: by name, or by number where either has none."""
        names = {name_key(name): index for index, name in enumerate(self.model.labels.values())}
        shared = {index: names[name_key(name)] for index, name in enumerate(labels.values()) if name_key(name) in names}
        for index, (label, name) in enumerate(labels.items()):
            if label in self.model.labels and f"label {label}" in (name, self.model.labels[label]):
                shared.setdefault(index, list(self.model.labels).index(label))
        return shared

    def load_into(self, network: nn.Module, labels: dict[int, str]) -> nn.Module:
        """The classifier keeps its rows for the classes that both runs have. Those of new classes stay random."""
        weights, shared = self.weights, self._shared_classes(labels)
        last_layer = list(dict(network.named_parameters()))[-1].rpartition(".")[0] + "."

        def by_class(old: Tensor, new: Tensor) -> bool:
            return old.shape == (len(self.model.labels), *new.shape[1:]) and len(new) == len(labels)

        state = network.state_dict()
        for name in [*state, *weights.keys() - state.keys()]:
            old, new = weights.get(name), state.get(name)
            if old is None or new is None or not (old.shape == new.shape or by_class(old, new)):
                raise InputError(
                    f"{self.path}: its weights do not fit this network at {name}. "
                    "Give scans with as many channels as it had, and leave network_def as it is."
                )
            if by_class(old, new) and (old.shape != new.shape or name.startswith(last_layer)):
                new[list(shared)] = old[list(shared.values())].to(new)
            else:
                new.copy_(old)
        return network
