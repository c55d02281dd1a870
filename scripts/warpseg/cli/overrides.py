"""Settings on the command line."""

import ast
import json
from collections.abc import Collection, Sequence
from typing import Any

_SWITCHES = ("any_modality", "confidence", "trust", "tta")


def _value(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError):
            continue
    return text


def take_overrides(words: Sequence[str], options: Collection[str] = ()) -> tuple[list[str], dict[str, Any]]:
    """Parts the command's own words and `options` from `--ID VALUE` and `--ID=VALUE`. An ID alone is true."""
    own, overrides, rest = [], {}, list(words)
    while rest:
        word = rest.pop(0)
        id, has_value, text = word[2:].partition("=")
        if not word.startswith("--") or f"--{id}" in options:
            own.append(word)
            continue
        id = id.replace("-", "_")
        if not has_value:
            is_switch = id in _SWITCHES and not (rest and isinstance(_value(rest[0]), bool))
            text = "true" if is_switch or not rest or rest[0].startswith(("--", "-o")) else rest.pop(0)
        overrides[id] = _value(text)
    return own, overrides
