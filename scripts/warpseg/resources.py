"""The bundle and the overlays that the package carries."""

from pathlib import Path

import warpseg

_ROOT = Path(warpseg.__path__[-1])
SEGMENTATION = _ROOT / "bundle" / "segmentation" / "configs"
_KINDS = ("recipes", "methods", "logging")
OVERLAYS = {file.stem: file for kind in _KINDS for file in (_ROOT / "configs" / kind).glob("*.json")}
