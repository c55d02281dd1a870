"""Checking a merged config before any work: MONAI ignores a misspelt id, and meets a bad value late."""

import inspect
import math
import pydoc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser, ReferenceResolver

from warpseg.augment.elastic import MODES
from warpseg.datasets.public import SOURCES
from warpseg.datasets.selection import NAMES
from warpseg.engine.workflow import calling_parser
from warpseg.errors import InputError, refuse, suggest
from warpseg.jsonfile import read_json
from warpseg.networks.hardware import PRECISIONS
from warpseg.resources import BUNDLES, OVERLAYS
from warpseg.runs.model import MAX_FOLDS

type Rule = tuple[str, Callable[[Any], bool]]


def _number(text: str, test: Callable[[float], bool], kinds: tuple[type, ...] = (int, float)) -> Rule:
    return text, lambda value: type(value) in kinds and math.isfinite(value) and test(value)


def _whole(least: int, most: int = 10**9) -> Rule:
    return _number(f"a whole number from {least} to {most:,}", lambda value: least <= value <= most, (int,))


def _optional(rule: Rule) -> Rule:
    return rule[0], lambda value: value is None or rule[1](value)


def _one_of(choices: tuple[str, ...]) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices


_POSITIVE = _number("a number above 0", lambda value: value > 0)
_NOT_NEGATIVE = _number("a number from 0", lambda value: value >= 0)
_SHARE = _number("a number from 0 to below 1", lambda value: 0 <= value < 1)
_FLAG: Rule = "true or false", lambda value: isinstance(value, bool)
_PATH: Rule = "a path", lambda value: type(value) is int or isinstance(value, str | Path)
_RULES = {
    "any_modality": _FLAG,
    "aug_mode": _one_of(MODES),
    "batch_size": _whole(1, 4096),
    "conf_lambda": _NOT_NEGATIVE,
    "conf_tau": _number("a number from 0 to 1", lambda value: 0 <= value <= 1),
    "conf_warmup": _optional(_NOT_NEGATIVE),
    "consistency_lambda": _NOT_NEGATIVE,
    "diversity_lambda": _NOT_NEGATIVE,
    "draws": _whole(1, 100),
    "ema_momentum": _SHARE,
    "epsilon": _SHARE,
    "confidence": _FLAG,
    "fold": _optional(_whole(0)),
    "folds": _optional(_whole(2, MAX_FOLDS)),
    "generator_weights": _optional(_PATH),
    "image_size": _whole(1, 2048),
    "imputation_lambda": _NOT_NEGATIVE,
    "learning_rate": _POSITIVE,
    "max_epochs": _optional(_POSITIVE),
    "max_minutes": _optional(_POSITIVE),
    "max_patients": _optional(_whole(1)),
    "max_steps": _optional(_whole(1)),
    "outside_dir": _optional(_PATH),
    "outside_source": _optional(_one_of(tuple(SOURCES))),
    "patch_size": _whole(32, 2048),
    "precision": _one_of(PRECISIONS),
    "pretrained": ("true, false or a file", lambda value: isinstance(value, bool | str)),
    "report": _FLAG,
    "seed": _whole(0, 2**32 - 1),
    "source": _optional(_one_of(NAMES)),
    "trust": _FLAG,
    "tta": _FLAG,
    "unlabelled": ("true, false or rest", lambda value: isinstance(value, bool) or value == "rest"),
    "val_fraction": _SHARE,
}
_SPELT_OUT = {"true": True, "false": False, "null": None}
_MONAI_IDS = ("imports", "initialize", "run", "finalize", "bundle_root", "save_execute_config")
_LOOKED_UP = ("training", "folds", "dataset_dir")  # by name, not by reference


def _references(config: Any) -> set[str]:
    """The top-level ids that a piece of config refers to."""
    if isinstance(config, dict | list):
        return set().union(*map(_references, config.values() if isinstance(config, dict) else config))
    found = ReferenceResolver.match_refs_pattern(config) if isinstance(config, str) else {}
    return {reference.split("::")[0] for reference in found}


def idle_ids(config: dict[str, Any]) -> set[str]:
    """The ids that the workflow never comes to."""
    reached, new = set[str](), {*_MONAI_IDS, *_LOOKED_UP}
    while new:
        reached |= new
        new = _references([config.get(id) for id in new]) - reached
    return config.keys() - reached


def _misspelt_ids(parser: ConfigParser, packaged: Path) -> Iterator[str]:
    """An id of the user's own is one that something refers to."""
    config = parser.get()
    known = read_json(packaged).keys()
    used = _references(config)
    for id in used - config.keys():
        yield f"@{id}: refers to nothing. {suggest(id, config)}"
    for id in config.keys() - known - used - set(_MONAI_IDS):
        if owners := sorted(name for name, file in OVERLAYS.items() if id in read_json(file) and id[0] != "_"):
            yield f"{id}: has no effect without the overlay {' or '.join(owners)}. Give it, and none that replaces it."
        elif not id.startswith("_"):  # a comment, or a value for % macros
            yield f"{id}: is not a setting. {suggest(id, known)}"


def _misspelt_arguments(parser: ConfigParser) -> Iterator[str]:
    for id, item in parser.ref_resolver.items.items():
        if not isinstance(item, ConfigComponent):
            continue
        name = item.resolve_module_name()
        if not callable(target := pydoc.locate(name) if isinstance(name, str) else name):
            yield f"{id}: there is no component '{name}'. Check its spelling, and that Python's path has it."
            continue
        parameters = inspect.signature(target).parameters
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
            for argument in item.resolve_args().keys() - parameters.keys():
                yield f"{id}: {name} has no argument '{argument}'. {suggest(argument, parameters)}"


def _bad_values(parser: ConfigParser) -> Iterator[str]:
    for id, (wanted, test) in _RULES.items():
        if id in parser and not test(value := parser.get_parsed_content(id)):
            yield f"{id}: {value!r} is not allowed. It must be {wanted}."


def check_settings(bundle: str, packaged: str) -> None:
    """`packaged` names the bundle's own config file that the workflow is built from."""
    parser = calling_parser()
    config = parser.get()
    for other in BUNDLES.keys() - {bundle}:
        if config.get(id := f"_only_for_{other}"):
            raise InputError(f"{id}: this overlay is for {other}, not {bundle}. Leave it out, or see --bundle.")
    for id in _RULES:  # Fire leaves JSON's words as text
        if isinstance(config.get(id), str) and config[id] in _SPELT_OUT:
            config[id] = _SPELT_OUT[config[id]]
            parser.ref_resolver.items[id].update_config(config[id])
    refuse([*_misspelt_ids(parser, BUNDLES[bundle] / packaged), *_misspelt_arguments(parser), *_bad_values(parser)])
