"""Saving a segmentation run."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from warpseg.datasets.plan import Plan
from warpseg.datasets.split import Split
from warpseg.engine.schedule import Schedule
from warpseg.engine.workflow import calling_workflow, merged_config
from warpseg.errors import InputError
from warpseg.runs.folder import RunFolder
from warpseg.runs.model import Model


class RunSaver:
    """Records the network under `network_id` by its name and its arguments' values, so any network can be saved."""

    def __init__(
        self, folder: RunFolder, plan: Plan, split: Split, schedule: Schedule, network_id: str = "network_def"
    ) -> None:
        parser = calling_workflow().parser
        network = parser.ref_resolver.get_item(network_id, resolve=True)
        cases = {
            "train_cases": list(dict.fromkeys(frame.case.name for frame in split.train)),
            "val_cases": list(dict.fromkeys(frame.case.name for frame in split.val)),
        }
        name, arguments = network.resolve_module_name(), network.resolve_args()
        try:
            json.dumps(arguments)
        except TypeError as error:
            raise InputError(
                f"{network_id}: model.json cannot hold its arguments ({error}). Give plain values."
            ) from error
        self.folder, self.schedule = folder, schedule
        self.model = Model(plan.labels, plan.single_piece, plan.preparation, name, arguments, cases)
        self.config = merged_config()
        self.config["dataset_dir"] = parser.get_parsed_content("survey").folder.absolute()
        self.config["started"] = "$warpseg.command_start()"

    def __call__(self, weights: Mapping[str, Tensor], record: dict[str, Any]) -> None:
        budget = {"max_steps": self.schedule.steps, "max_epochs": None, "max_minutes": None}
        self.folder.save(replace(self.model, training=record | self.model.training), weights, self.config | budget)
