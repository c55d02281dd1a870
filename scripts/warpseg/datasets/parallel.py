"""Working on several cases at once."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

from warpseg import console


def for_each[Item, Result](work: Callable[[Item], Result], items: Sequence[Item], title: str) -> Iterator[Result]:
    """In order, a few at a time: decompression and NumPy release the GIL, and memory stays bounded."""
    workers = min(4, os.cpu_count() or 1)
    with ThreadPoolExecutor(workers) as pool:
        for group in console.track(list(batched(items, workers)), title):
            yield from pool.map(work, group)
