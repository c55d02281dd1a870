"""Each label's colour, and the tables in which viewers read names and colours."""

import colorsys
from collections.abc import Mapping

_GOLDEN = 0.618034  # of the hue circle between neighbouring labels, which keeps any few of them apart


def colour(label: int) -> tuple[int, ...]:
    """Red, green and blue from 0 to 255. It goes by the number alone, so it is the same everywhere."""
    shares = colorsys.hsv_to_rgb((label - 1) * _GOLDEN % 1, 0.75 if (label - 1) // 5 % 2 == 0 else 0.45, 0.95)
    return tuple(round(255 * share) for share in shares)


def hex_colour(label: int) -> str:
    return f"#{bytes(colour(label)).hex()}"


def label_tables(names: Mapping[int, str]) -> dict[str, str]:
    """By file name: 3D Slicer's colour table and ITK-SNAP's label descriptions."""
    slicer = ["# Color table file labels.ctbl", f"# {max(names, default=0) + 1} values", "0 background 0 0 0 0"]
    snap = ["# ITK-SnAP Label Description File", '0 0 0 0 0 0 0 "Clear Label"']
    for label, name in names.items():
        if label:  # neither format can escape its own delimiters
            words, rgb = name.replace('"', "'").split() or [str(label)], " ".join(map(str, colour(label)))
            slicer.append(f"{label} {'_'.join(words)} {rgb} 255")
            snap.append(f'{label} {rgb} 1 1 1 "{" ".join(words)}"')
    return {"labels.ctbl": "\n".join(slicer) + "\n", "labels.label": "\n".join(snap) + "\n"}
