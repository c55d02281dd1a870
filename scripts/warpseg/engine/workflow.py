"""What components need from the config that builds them, and MONAI does not pass on."""

import copy
import inspect
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from monai.bundle import ConfigParser, ConfigWorkflow, verify_net_in_out
from monai.utils import ensure_tuple

from warpseg.errors import InputError


def _callers() -> Iterator[tuple[object, dict[str, Any]]]:
    frame = inspect.currentframe()
    while frame:
        yield frame.f_code, frame.f_locals
        frame = frame.f_back


def calling_parser() -> ConfigParser:
    for _, names in _callers():
        if isinstance(parser := names.get("self"), ConfigParser):
            return parser
    raise RuntimeError("This component works only in a bundle config.")


def merged_config() -> dict[str, Any]:
    parser = calling_parser()
    return copy.deepcopy({id: value for id, value in parser.get().items() if id != parser.meta_key})


def bundle_root() -> Path:
    """The folder above the config file's, or else the working folder, as in other bundles."""
    for code, names in _callers():
        if isinstance(workflow := names.get("self"), ConfigWorkflow):
            return workflow.config_root_path.absolute().parent
        if code is verify_net_in_out.__code__:
            return Path(ensure_tuple(names["config_file_"])[0]).absolute().parents[1]
    return Path.cwd()


def path_of(id: str) -> Path:
    """The config's value as a path. MONAI turns every # in a string into ::, and Fire reads 2024 as a number."""
    value: Any = calling_parser().get_parsed_content(id)
    if value is None:
        raise InputError(f"{id}: is not set. Give it as --{id} FOLDER.")
    return (value if isinstance(value, Path) else Path(str(value).replace("::", "#"))).expanduser()


def optional_path(id: str) -> Path | None:
    return None if calling_parser()[id] is None else path_of(id)


def paths_of(id: str) -> list[Path]:
    value = calling_parser()[id]
    if isinstance(value, list):
        return [path_of(f"{id}::{index}") for index in range(len(value))]
    return [] if value is None else [path_of(id)]


def command_start() -> float:
    """When the command began, its imports included; or now, in a program that has other business too."""
    main = getattr(sys.modules["__main__"].__spec__, "name", None)
    return psutil.Process().create_time() if main == "monai.bundle.__main__" else time.time()
