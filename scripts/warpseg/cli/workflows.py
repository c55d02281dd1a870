"""Starting the bundle's workflows with overlays and overrides."""

import ast
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from warpseg.errors import InputError, suggest
from warpseg.jsonfile import read_json
from warpseg.resources import OVERLAYS, SEGMENTATION


def _value(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError):
            continue
    return text


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """`--ID VALUE` or `--ID=VALUE`, as for `monai.bundle run`. An ID alone is true."""
    overrides, rest = {}, list(words)
    while rest:
        word = rest.pop(0)
        if not word.startswith("--"):
            raise InputError(f"{word}: was not expected here. Give settings as --ID VALUE; see --help.")
        id, has_value, text = word[2:].partition("=")
        if not has_value:
            text = rest.pop(0) if rest and not rest[0].startswith("--") else "true"
        overrides[id.replace("-", "_")] = _value(text)
    return overrides


def read_overlay(name: str) -> dict[str, Any]:
    if name not in OVERLAYS and not Path(name).suffix and not Path(name).is_file():
        raise InputError(f"{name}: is not a recipe, a method or a file. {suggest(name, OVERLAYS)}")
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
    root = error
    while root.__cause__ and not isinstance(root, InputError):
        root = root.__cause__
    if isinstance(root, InputError | OSError):
        return root
    if str(error).startswith("Failed to instantiate") and isinstance(root, ValueError | TypeError):
        component = str(error).split("'")[1]
        return InputError(f"{component}: {root}. Check the settings that you gave it.")
    return error


def run_workflow(name: str, *layers: Mapping[str, Any]) -> None:
    """Runs the packaged config `name`, with each layer of ids applied over it in turn."""
    from monai.bundle import ConfigWorkflow

    logging.getLogger("monai.bundle.workflows").setLevel(logging.WARNING)  # it would write to standard output
    workflow = ConfigWorkflow(str(SEGMENTATION / name))
    for layer in layers:
        for key, value in layer.items():
            _merge(workflow.parser, key, value)
    try:
        workflow.initialize()
        workflow.run()
        workflow.finalize()
    except RuntimeError as error:
        if (explained := _explain(error)) is error:
            raise
        raise explained from None
