"""What makes two commands the same run: their settings and their data."""

import json
from collections.abc import Iterator
from typing import Any

from warpseg.engine.workflow import calling_parser, merged_config
from warpseg.errors import refuse
from warpseg.networks.ranks import ranks

type Checksums = dict[str, dict[str, int]]  # of each case in each set
_MAY_CHANGE = ("bundle_root", "dataset_dir", "output_dir", "device", "started")


def settings_of(config: dict[str, Any]) -> dict[str, Any]:
    plain = {id: value for id, value in config.items() if not id.startswith("_")} | dict.fromkeys(_MAY_CHANGE)
    return json.loads(json.dumps(plain, default=str))


def identity(data: Checksums) -> dict[str, Any]:
    """That of the config which is being run."""
    settings = settings_of(merged_config()) | {"processes": ranks()}
    if settings.get("init") is not None:
        settings["init"] = f"weights {calling_parser().get_parsed_content('earlier').checksum}"  # wherever they lie
    return {"settings": settings, "data": data}


def _differences(then: Any, now: Any, id: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then | now:
            yield from _differences(then.get(key), now.get(key), f"{id}#{key}" if id else key)
    elif then != now:
        yield id, then, now


def require_same(theirs: dict[str, Any], ours: dict[str, Any], run: str, remedy: str = "") -> None:
    refuse(
        [
            f"{id}: is {json.dumps(now)}, but {json.dumps(then)} in {run}. Give the same{remedy}."
            for id, then, now in _differences(theirs["settings"], ours["settings"])
        ]
    )
    cases, faults = list(_differences(theirs["data"], ours["data"])), []
    # Other cases change how every case is prepared, so those alone are named.
    for id, then, now in [case for case in cases if None in case] or cases:
        side, _, case = id.partition("#")
        change = "is not among" if then is None else "is missing from" if now is None else "has changed among"
        faults.append(f"{case}: {change} the {side} of {run}. Give the same data{remedy}.")
    refuse(faults)
