"""The scans of one call, and the names of their masks."""

from collections.abc import Sequence
from pathlib import Path

from warpseg.errors import refuse
from warpseg.volumes.find import find_scans, group_channels, name_key, scan_name


def list_scans(sources: Sequence[Path], channels: int) -> dict[str, tuple[Path, ...]]:
    """Each case's name, with the file of its scan or a file per channel."""
    paths = list({path.absolute(): path for source in sources for path in find_scans(source)}.values())
    groups: list[tuple[str, tuple[Path, ...]]] = []
    for case, files in group_channels(paths):  # numbered files are a case's channels only if the model takes so many
        groups += [(case, files)] if len(files) == channels > 1 else [(scan_name(file), (file,)) for file in files]
    first: dict[str, Path] = {}
    refuse(
        [
            f"{files[0]}: its mask {name}.nii.gz would overwrite that of {first[name_key(name)]}. "
            "Rename one, or segment them into separate folders."
            for name, files in groups
            if first.setdefault(name_key(name), files[0]) != files[0]
        ]
    )
    return dict(groups)
