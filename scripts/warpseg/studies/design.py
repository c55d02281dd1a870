"""A study's file: arms, each an overlay on one bundle, and what is measured of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warpseg.engine.overlays import Overlay, read_overlay
from warpseg.errors import InputError, refuse, suggest
from warpseg.jsonfile import read_json
from warpseg.resources import BUNDLES, OVERLAYS, STUDIES
from warpseg.volumes.find import name_key

_KEYS = ("about", "bundle", "seeds", "config", "groups", "arms", "baseline", "contrasts", "measure")
_MEASURES = {"segmentation": "warpseg.measure_masks", "classification": "warpseg.measure_accuracy"}
_NAME = re.compile(r"\w([\w.+=-]{0,78}[\w+=-])?")  # it names a folder
type Runs = dict[str, list[Overlay]]  # by name, which is "" for an arm's only run


@dataclass(frozen=True)
class Design:
    about: str
    bundle: str
    seeds: list[int]
    shared: list[Overlay]
    arms: dict[str, Runs]
    baselines: dict[str, str]  # by arm
    contrasts: list[list[str]]  # further pairs of arms to compare
    measure: dict[str, Any]  # a component, which is called with an arm's runs

    def pick(self, wanted: Sequence[str]) -> list[str]:
        """A name stands for an arm, a group, or that arm of every group."""
        known = {name: None for arm in self.arms for name in (arm, *arm.split("/"))}
        refuse([f"--arms: there is no arm '{name}'. {suggest(name, known)}" for name in wanted if name not in known])
        return [arm for arm in self.arms if not wanted or {arm, *arm.split("/")} & set(wanted)]


def checked_seeds(seeds: Any, source: str) -> list[int]:
    if not (isinstance(seeds, list) and seeds and all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)):
        raise InputError(f"{source}: {seeds!r} is not a list of whole numbers from 0. Give one like [1,2,3].")
    if len(set(seeds)) < len(seeds):
        raise InputError(f"{source}: {seeds} repeats a seed, which would only repeat its result. Give each once.")
    return seeds


def _overlays(file: Path, where: str, value: Any) -> list[Overlay]:
    """From settings, the name or file of an overlay, or a list of these."""
    if isinstance(value, dict):
        return [(f"{file}: {where}", value)]
    if isinstance(value, str):
        return [read_overlay(value if value in OVERLAYS or not Path(value).suffix else str(file.parent / value))]
    if isinstance(value, list):
        return [overlay for one in value for overlay in _overlays(file, where, one)]
    raise InputError(f"{file}: {where}: {value!r} is not an overlay. Give {{...}}, a name, a file or a list of them.")


def _named(file: Path, where: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not value:
        raise InputError(f'{file}: {where} must name at least one, as in {{"name": {{...}}}}.')
    for name in value:
        if not _NAME.fullmatch(name) or list(map(name_key, value)).count(name_key(name)) > 1:
            raise InputError(
                f"{file}: {where}: '{name}' cannot name a folder of its own. Use letters, digits and _ . + = -, "
                "in names that differ by more than their case."
            )
    return value


def _without_runs(overlays: list[Overlay]) -> list[Overlay]:
    return [(name, {id: value for id, value in layer.items() if id != "runs"}) for name, layer in overlays]


def _runs(file: Path, arm: str, shared: list[Overlay], value: Any) -> Runs:
    """An overlay's key `runs` makes the arm several runs, each with a further overlay."""
    overlays = _overlays(file, arm, value)
    runs = next((layer["runs"] for _, layer in reversed(shared + overlays) if "runs" in layer), None)
    own = _without_runs(overlays)
    if runs is None:
        return {"": own}
    return {name: own + _overlays(file, arm, run) for name, run in _named(file, f"{arm}: runs", runs).items()}


def read_design(name: str) -> Design:
    if name not in STUDIES and not Path(name).suffix and not Path(name).is_file():
        raise InputError(f"{name}: is not a file, nor one of {', '.join(sorted(STUDIES))}. {suggest(name, STUDIES)}")
    file = STUDIES.get(name, Path(name))
    content = {key: value for key, value in read_json(file).items() if not key.startswith("_")}
    refuse([f"{file}: '{key}' is not a key of a study. {suggest(key, _KEYS)}" for key in content if key not in _KEYS])
    arms = _named(file, "arms", content.get("arms"))
    bundle, baseline = content.get("bundle", "segmentation"), content.get("baseline", next(iter(arms)))
    for key, value, known in (("bundle", bundle, list(BUNDLES)), ("baseline", baseline, list(arms))):
        if value not in known:
            raise InputError(f"{file}: {key}: {value!r} is not one of {', '.join(known)}.")
    groups = _named(file, "groups", content["groups"]) if "groups" in content else {"": {}}
    names = {(group, arm): f"{group}/{arm}".lstrip("/") for group in groups for arm in arms}
    pairs = content.get("contrasts", [])
    if not (isinstance(pairs, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)):
        raise InputError(f'{file}: contrasts must be pairs of arms, as in [["b", "c"]].')
    unknown = [str(arm) for pair in pairs for arm in pair if arm not in list(arms)]
    refuse([f"{file}: contrasts: there is no arm '{arm}'. {suggest(arm, arms)}" for arm in unknown])
    pairs = list(dict.fromkeys(map(tuple, pairs)))
    measure = content.get("measure", _MEASURES[bundle])
    shared = _overlays(file, "config", content.get("config", []))
    return Design(
        about=str(content.get("about", "")),
        bundle=bundle,
        seeds=checked_seeds(content.get("seeds", [0, 1, 2]), f"{file}: seeds"),
        shared=_without_runs(shared),
        arms={name: _runs(file, name, shared, [groups[group], arms[arm]]) for (group, arm), name in names.items()},
        baselines={name: names[group, baseline] for (group, _), name in names.items()},
        contrasts=[[names[group, arm] for arm in pair] for group in groups for pair in pairs],
        measure=measure if isinstance(measure, dict) else {"_target_": measure},
    )
