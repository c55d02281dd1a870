"""Saving a run."""

import json
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from warpseg.datasets.plan import Plan
from warpseg.datasets.selection import ImagePlan
from warpseg.datasets.split import Split
from warpseg.engine.schedule import Schedule
from warpseg.engine.workflow import calling_parser, merged_config, path_of
from warpseg.errors import InputError
from warpseg.runs.classifier import Classifier
from warpseg.runs.folder import RunFolder
from warpseg.runs.model import Model

_PATHS = ("dataset_dir", "init", "outside_dir", "generator_weights")


def describe_segmenter(network: str, arguments: dict[str, Any], plan: Plan, split: Split) -> Model:
    sides = {"train_cases": split.train, "val_cases": split.val, "held_out_cases": split.held_out}
    sides["unlabelled_cases"] = split.unlabelled
    record: dict[str, Any] = {key: list({f.case.name: None for f in frames}) for key, frames in sides.items()}
    record["seen"] = split.earlier.adding(split.train + split.unlabelled).to_json()
    return Model(plan.labels, plan.single_piece, plan.preparation, network, arguments, training=record)


def describe_classifier(network: str, arguments: dict[str, Any], plan: ImagePlan) -> Classifier:
    record: dict[str, Any] = {"train_images": len(plan.train), "val_images": len(plan.val)}
    record["seen"] = b64encode(plan.train.digests().tobytes() + plan.val.digests().tobytes()).decode()
    return Classifier(plan.classes, plan.shape, network, arguments, record)


class RunSaver:
    """Gives `describe` the name of `network_def` and its arguments' values, so any network can be saved."""

    def __init__(
        self, folder: RunFolder, describe: Callable[[str, dict[str, Any]], Model | Classifier], schedule: Schedule
    ) -> None:
        network = calling_parser().ref_resolver.get_item("network_def", resolve=True)
        name, arguments = network.resolve_module_name(), network.resolve_args()
        try:
            json.dumps(arguments)
        except TypeError as error:
            raise InputError(
                f"network_def: model.json cannot hold its arguments ({error}). Give plain values."
            ) from error
        self.folder, self.schedule, self.model = folder, schedule, describe(name, arguments)
        self.config = merged_config()
        self.config |= {"output_dir": None, "started": "$warpseg.command_start()"}
        self.config |= {id: path_of(id).absolute() for id in _PATHS if self.config.get(id) is not None}
        if self.config.get("init"):
            self.model.training["init"] = self.config["init"].name
        definition = self.config["network_def"]  # monai.bundle.load builds it, where there may be no data to plan from
        definition |= {key: arguments[key] for key, value in definition.items() if "@plan" in str(value)}

    def __call__(self, weights: Mapping[str, Tensor], record: dict[str, Any]) -> None:
        budget = {"max_steps": self.schedule.steps, "max_epochs": None, "max_minutes": None}
        self.folder.save(replace(self.model, training=record | self.model.training), weights, self.config | budget)
