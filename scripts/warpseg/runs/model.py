"""model.json: with the weights, all that is needed to use a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from warpseg.errors import InputError
from warpseg.jsonfile import read_json
from warpseg.runs import card
from warpseg.volumes.intensity import Channel
from warpseg.volumes.preparation import Preparation

if TYPE_CHECKING:
    from warpseg.runs.classifier import Classifier

FORMAT = 1
DESCRIPTION = "model.json"
CHECKPOINT = "unfinished.pt"
WEIGHTS = "models/model.pt"
HISTORY = "history.csv"
REPORT = "report.html"
SAMPLES = "samples.npz"
OUT_OF_FOLD = "out_of_fold"
MAX_FOLDS = 100
_COMMANDS = {"segmentation": "warpseg segment", "classification": "warpseg classify"}


def fold_name(fold: int) -> str:
    return f"fold_{fold}"


def is_finished(run: Path) -> bool:
    return (run / WEIGHTS).exists() and not (run / CHECKPOINT).exists()


@dataclass(frozen=True)
class Model:
    labels: dict[int, str]  # numbers and names, in the order of the network's classes
    single_piece: list[int]
    preparation: Preparation
    network: str
    arguments: dict[str, Any]
    members: int = 1  # networks whose logits are averaged
    training: dict[str, Any] = field(default_factory=dict)  # a record; no mask depends on it
    bundle: ClassVar = "segmentation"

    facts, metadata, model_card = card.facts, card.metadata, card.model_card

    @property
    def dice(self) -> dict[int, float]:
        """By label: out of fold, or else on the validation cases."""
        if measured := self.training.get("out_of_fold_dice"):
            return {int(label): float(value) for label, value in measured.items()}
        keys = {label: f"val_dice_{label}" for label in self.labels}
        return {label: float(self.training[key]) for label, key in keys.items() if key in self.training}

    def to_json(self) -> dict[str, Any]:
        classes = [
            {"label": label, "name": name, "single_piece": label in self.single_piece}
            for label, name in self.labels.items()
        ]
        return common_json(self, classes, asdict(self.preparation))


def common_json(model: "Model | Classifier", classes: list[Any], preparation: dict[str, Any]) -> dict[str, Any]:
    network = {"name": model.network, "arguments": model.arguments, "members": model.members}
    own = {"classes": classes, "preparation": preparation, "network": network, "training": model.training}
    return {"format": FORMAT, "bundle": model.bundle} | own


def bundle_of(content: dict[str, Any]) -> str:
    return str(content.get("bundle", Model.bundle))


@contextmanager
def description(run: Path, bundle: str) -> Iterator[dict[str, Any]]:
    """The content of model.json. What the reader trips over is put down to the file."""
    file = run / DESCRIPTION
    if not file.is_file() and (run / CHECKPOINT).exists():
        raise InputError(f"{run}: is unfinished, and has saved no model yet. Repeat its `train` command to continue.")
    if not file.is_file():
        raise InputError(f"{run}: is not a run, as it has no {DESCRIPTION}. Give the folder that `train -o` wrote.")
    content = read_json(file)
    try:
        if content["format"] > FORMAT:
            raise InputError(f"{file}: has format {content['format']}, from a later warpseg. Upgrade warpseg.")
        if bundle_of(content) != bundle:
            command = _COMMANDS[bundle_of(content)]
            raise InputError(f"{run}: is a {bundle_of(content)} run, not one for {bundle}. Use it with `{command}`.")
        yield content
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file}: is damaged ({error!r}). Copy the run again.") from error


def read_model(run: Path) -> Model:
    with description(run, Model.bundle) as content:
        preparation, members = content["preparation"], content["network"].get("members", 1)
        if members not in range(1, MAX_FOLDS + 1):
            raise ValueError(f"{members} members")
        return Model(
            labels={int(entry["label"]): str(entry["name"]) for entry in content["classes"]},
            single_piece=[entry["label"] for entry in content["classes"] if entry["single_piece"]],
            preparation=Preparation(**preparation | {"channels": [Channel(**c) for c in preparation["channels"]]}),
            network=str(content["network"]["name"]),
            arguments=dict(content["network"]["arguments"]),
            members=int(members),
            training=dict(content["training"]),
        )
