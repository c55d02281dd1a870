"""Working on several cases at once."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from warpseg import console

Item = TypeVar("Item")
Result = TypeVar("Result")


def for_each(work: Callable[[Item], Result], items: Sequence[Item], title: str) -> Iterator[Result]:
    """In order, a few at a time: decompression and NumPy release the GIL, and memory stays bounded."""
    workers = min(4, os.cpu_count() or 1)
    groups = [items[start : start + workers] for start in range(0, len(items), workers)]
    with ThreadPoolExecutor(workers) as pool:
        for group in console.track(groups, title):
            yield from pool.map(work, group)
