"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(Exception):
    """A fault in what the user supplied. Each line names the file, the cause and the remedy."""


def refuse(faults: Sequence[str]) -> None:
    """Raises all the faults at once, if there are any."""
    if faults:
        raise InputError("\n".join(faults))


def suggest(given: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(given.lower(), list(known), n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else "Check its spelling, or remove it."


def require(condition: bool, rule: str) -> None:
    """For a component's arguments."""
    if not condition:
        raise ValueError(rule)
