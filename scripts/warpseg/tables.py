"""CSV files. Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from warpseg.errors import InputError

type Row = dict[str, Any]
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(columns)
    for row in rows:
        cells = (row.get(column, "") for column in columns)
        table.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells)
    return text.getvalue()


def read_csv(file: Path, text: Sequence[str] = ()) -> list[Row]:
    """Reads what `to_csv` wrote. The `text` columns must be there; all others hold numbers, or None if empty."""

    def value(column: str, cell: str) -> Any:
        if column in text:
            return cell.removeprefix("'") if _FORMULA.match(cell) else cell
        return float(cell) if cell else None

    try:
        with file.open(encoding="utf-8-sig", newline="") as lines:
            header, *rows = filter(any, csv.reader(lines))
        if missing := [column for column in text if column not in header]:
            raise ValueError(f"it has no column '{missing[0]}'")
        return [{column: value(column, cell) for column, cell in zip(header, row, strict=True)} for row in rows]
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"{file}: is not as warpseg wrote it ({error}). Restore it, or save it as UTF-8 with commas between cells."
        ) from error
