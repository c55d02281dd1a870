"""What components need from the workflow that builds them, and MONAI does not pass on."""

import inspect
import sys
import time
from pathlib import Path
from typing import Any

import psutil
from monai.bundle import ConfigWorkflow

from warpseg.errors import InputError


def calling_workflow() -> ConfigWorkflow:
    frame = inspect.currentframe()
    while frame:
        if isinstance(workflow := frame.f_locals.get("self"), ConfigWorkflow):
            return workflow
        frame = frame.f_back
    raise RuntimeError("This component works only in a bundle config that a ConfigWorkflow runs.")


def merged_config() -> dict[str, Any]:
    parser = calling_workflow().parser
    return {id: value for id, value in parser.get().items() if id != parser.meta_key}


def bundle_root() -> Path:
    return calling_workflow().config_root_path.absolute().parent


def path_of(id: str) -> Path:
    """The config's value as a path. MONAI turns every # in a string into ::, and Fire reads 2024 as a number."""
    value: Any = calling_workflow().parser.get_parsed_content(id)
    if value is None:
        raise InputError(f"{id}: is not set. Give it as --{id} FOLDER.")
    return (value if isinstance(value, Path) else Path(str(value).replace("::", "#"))).expanduser()


def paths_of(id: str) -> list[Path]:
    value = calling_workflow().parser[id]
    return [path_of(f"{id}::{index}") for index in range(len(value))] if isinstance(value, list) else [path_of(id)]


def command_start() -> float:
    """When the command began, its imports included; or now, in a program that has other business too."""
    main = getattr(sys.modules["__main__"].__spec__, "name", None)
    return psutil.Process().create_time() if main == "monai.bundle.__main__" else time.time()
