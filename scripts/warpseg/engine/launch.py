"""One `train` command, which is one run or several."""

import copy
from typing import Any

from monai.bundle import ConfigParser

from warpseg.engine.folds import cross_validate
from warpseg.engine.workflow import calling_parser, merged_config
from warpseg.errors import InputError


def run_training(steps: str) -> None:
    """Works through the id `steps`: with the network of `init` if there is one, and for each of the `folds`."""
    parser, config = calling_parser(), merged_config()
    setting = parser.get_parsed_content
    if earlier := setting("earlier"):
        if isinstance(setting("pretrained"), str):
            raise InputError("pretrained: --init gives the first weights too. Leave out one of them.")
        config["network_def"] = earlier.network_def(config["network_def"])

    def train(changes: dict[str, Any]) -> None:
        ConfigParser(copy.deepcopy(config | changes)).get_parsed_content(steps)

    if setting("folds") and setting("fold") is None:
        cross_validate(setting, train)
    elif earlier:
        train({"started": setting("started")})
    else:
        setting(steps)
