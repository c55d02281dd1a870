"""Results go to standard output, progress to standard error. Users' names are never read as markup."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

_plain = partial(Console, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = _plain()
progress = _plain(stderr=True)


@contextmanager
def no_results() -> Iterator[None]:
    was_quiet, results.quiet = results.quiet, True
    try:
        yield
    finally:
        results.quiet = was_quiet


def track[Item](items: Collection[Item], title: str) -> Iterable[Item]:
    """Shows a bar while the items are worked through, if there is a terminal to show it on."""
    with Progress(
        console=progress, transient=True, redirect_stdout=results.is_terminal, disable=not progress.is_terminal
    ) as bar:
        yield from bar.track(items, description=title)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    _plain(width=None if results.is_terminal else 1000, quiet=results.quiet).print(table)
