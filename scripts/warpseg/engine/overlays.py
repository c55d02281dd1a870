"""Starting a bundle's workflows with overlays and overrides."""

import atexit
import copy
import gc
import importlib
import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from warpseg.errors import InputError, refuse, suggest
from warpseg.jsonfile import read_json
from warpseg.resources import OVERLAYS

type Overlay = tuple[str, dict[str, Any]]  # its name, for messages, and its content


def read_overlay(name: str) -> Overlay:
    if name not in OVERLAYS and not Path(name).suffix and not Path(name).is_file():
        raise InputError(f"{name}: is not a file, nor one of {', '.join(sorted(OVERLAYS))}. {suggest(name, OVERLAYS)}")
    content = read_json(OVERLAYS.get(name, Path(name)))
    if (base := content.get("_after")) is not None and base not in list(OVERLAYS):
        raise InputError(f"{name}: _after: {base!r} is not one of {', '.join(sorted(OVERLAYS))}.")
    return name, (read_overlay(base)[1] if base else {}) | content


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
    if "more than 1 value per channel" in str(root):
        return InputError("batch_size: is too small for this network's batch norm. Give at least 2.")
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
            atexit.register(gc.unfreeze)  # or Triton reports its frozen objects as leaks


@contextmanager
def _explaining(sources: Mapping[str, str]) -> Iterator[None]:
    """A fault in an id begins with the name of the overlay that set it."""
    try:
        yield
    except (InputError, RuntimeError) as error:
        if not isinstance(explained := _explain(error), InputError):
            raise explained from explained.__cause__
        lines = str(explained).splitlines()
        raise InputError("\n".join(sources.get(_top_id(line), "") + line for line in lines)) from None


class Workflow:
    """A packaged config under its overlays, then the user's overrides, then what the command gives; checked."""

    def __init__(
        self,
        config: Path,
        given: Mapping[str, Any],
        overrides: Mapping[str, Any],
        overlays: Sequence[Overlay] = (),
        needed: Sequence[str] = (),
    ) -> None:
        """Overrides that would have no effect are refused, and so are such keys among `needed`."""
        refuse([f"{id}: is set by the command's own arguments. Leave it out." for id in overrides if id in given])
        _import_engine()
        from monai.bundle import ConfigWorkflow

        from warpseg.engine.settings import idle_ids

        for chatty in ("monai.bundle.workflows", "ignite"):  # logging.conf would also reset a caller's logging
            logging.getLogger(chatty).setLevel(logging.CRITICAL)
        self._sources = {_top_id(key): f"{name}: " for name, layer in overlays for key in layer}
        self._sources |= dict.fromkeys(map(_top_id, overrides), "")
        self._workflow = ConfigWorkflow(str(config), logging_file=False)
        with _explaining(self._sources):
            for layer in [*(layer for _, layer in overlays), overrides, given]:
                for key, value in layer.items():
                    _merge(self._workflow.parser, key, copy.deepcopy(value))
            self._workflow.initialize()
            self.config: dict[str, Any] = self._workflow.parser.get()
            idle = idle_ids(self.config)
            unused = [key for key in (*needed, *overrides) if _top_id(key) in idle]
            refuse([f"{key}: nothing in this config uses it. Leave it out, or add its overlay." for key in unused])

    def __getitem__(self, id: str) -> Any:
        with _explaining(self._sources):
            return self._workflow.parser.get_parsed_content(id)

    def run(self) -> list[Any]:
        with _explaining(self._sources):
            results = self._workflow.run()
            self._workflow.finalize()
        return results


def run_workflow(
    config: Path, given: Mapping[str, Any], overrides: Mapping[str, Any], overlays: Sequence[str] = ()
) -> list[Any]:
    layers = list(map(read_overlay, overlays))
    own = [key for name, layer in layers if name not in OVERLAYS for key in layer if not key.startswith("_")]
    return Workflow(config, given, overrides, layers, own).run()
