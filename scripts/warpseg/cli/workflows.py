"""Starting the bundle's workflows with overlays and overrides."""

import ast
import gc
import importlib
import json
import logging
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from warpseg.errors import InputError, refuse, suggest
from warpseg.jsonfile import read_json
from warpseg.resources import OVERLAYS, SEGMENTATION

_SWITCHES = ("any_modality", "confidence", "trust", "tta")


def _value(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError):
            continue
    return text


def take_overrides(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Parts the command's own words from `--ID VALUE` and `--ID=VALUE`, wherever those stand. An ID alone is true."""
    own, overrides, rest = [], {}, list(words)
    while rest:
        word = rest.pop(0)
        id, has_value, text = word[2:].partition("=")
        if not word.startswith("--") or id in ("output", "config", "init", "help"):
            own.append(word)
            continue
        id = id.replace("-", "_")
        if not has_value:
            is_switch = id in _SWITCHES and not (rest and isinstance(_value(rest[0]), bool))
            text = "true" if is_switch or not rest or rest[0].startswith(("--", "-o")) else rest.pop(0)
        overrides[id] = _value(text)
    return own, overrides


def read_overlay(name: str) -> dict[str, Any]:
    if name not in OVERLAYS and not Path(name).suffix and not Path(name).is_file():
        raise InputError(f"{name}: is not a file, nor one of {', '.join(sorted(OVERLAYS))}. {suggest(name, OVERLAYS)}")
    return read_json(OVERLAYS.get(name, Path(name)))


def _merge(parser: Any, key: str, value: Any) -> None:
    from monai.bundle.utils import merge_kv

    id = key.removeprefix("+")
    parts = parser.ref_resolver.split_id(id)
    for depth, part in enumerate(parts if id != key else parts[:-1]):  # a new id or argument is checked later
        holder = parser["::".join(parts[:depth])]
        if "::".join(parts[: depth + 1]) not in parser:
            known = holder if isinstance(holder, dict) else []
            raise InputError(f"{key}: there is no '{part}' to change. {suggest(part, known)}")
    try:
        merge_kv(parser, key, value)
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"{key}: {value!r} does not fit there. Compare it with the bundle's config.") from error


def _explain(error: BaseException) -> BaseException:
    """MONAI wraps what a component raises. A value that a constructor rejects is the user's to correct."""
    root, component = error, None
    while root.__cause__ and not isinstance(root, InputError):
        if str(root).startswith("Failed to instantiate"):
            component = str(root).split("'")[1]
        root = root.__cause__
    if isinstance(root, InputError | OSError):
        return root
    if component and isinstance(root, ValueError | TypeError):
        return InputError(f"{component}: {root}. Check the settings that you gave it.")
    return error


def _top_id(key: str) -> str:
    return re.split("#|:", key.removeprefix("+"))[0]


def _import_engine() -> None:
    """The garbage collector would spend a third of the time on modules, which never become garbage."""
    if "monai" not in sys.modules:
        gc.disable()
        try:
            importlib.import_module("warpseg.engine.settings")
        finally:
            gc.freeze()
            gc.enable()


def _run(name: str, layers: Sequence[Mapping[str, Any]], overrides: Mapping[str, Any]) -> list[Any]:
    from monai.bundle import ConfigWorkflow

    from warpseg.engine.settings import idle_ids

    for chatty in ("monai.bundle.workflows", "ignite"):  # logging.conf would do this, but also reset a caller's logging
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    workflow = ConfigWorkflow(str(SEGMENTATION / name), logging_file=False)
    for layer in layers:
        for key, value in layer.items():
            _merge(workflow.parser, key, value)
    try:
        workflow.initialize()
        idle = idle_ids(workflow.parser.get())
        refuse([f"{key}: nothing in this config uses it. Leave it out." for key in overrides if _top_id(key) in idle])
        results = workflow.run()
        workflow.finalize()
        return results
    except RuntimeError as error:
        if (explained := _explain(error)) is error:
            raise
        raise explained from None


def run_workflow(
    name: str, given: Mapping[str, Any], overrides: Mapping[str, Any], overlays: Sequence[str] = ()
) -> list[Any]:
    """Runs the packaged config `name` under its overlays, then the user's overrides, then what the command gives."""
    refuse([f"{id}: is set by the command's own arguments. Leave it out." for id in overrides if id in given])
    layers = [read_overlay(overlay) for overlay in overlays]
    _import_engine()
    try:
        return _run(name, [*layers, overrides, given], overrides)
    except InputError as error:
        sources = {_top_id(key): f"{file}: " for file, layer in zip(overlays, layers, strict=True) for key in layer}
        sources |= dict.fromkeys(map(_top_id, overrides), "")
        raise InputError("\n".join(sources.get(_top_id(line), "") + line for line in str(error).splitlines())) from None
