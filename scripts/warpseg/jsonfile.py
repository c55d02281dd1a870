"""JSON that people write."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from warpseg.errors import InputError


def read_json(file: Path, expected: type = dict) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"{file}: '{key}' is given {count} times. Keep one.")
        return dict(pairs)

    try:
        content = json.loads(file.read_bytes(), object_pairs_hook=once_each)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: is not Unicode text. Save it as UTF-8.") from error
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}: is not JSON at line {error.lineno}, column {error.colno} ({error.msg}). JSON takes straight "
            "double quotes, true/false/null, \\\\ for a backslash, no comments and no comma after the last item."
        ) from error
    if not isinstance(content, expected):
        raise InputError(
            f"{file}: holds the wrong kind of JSON. It must be {'{...}' if expected is dict else '[...]'}."
        )
    return content
