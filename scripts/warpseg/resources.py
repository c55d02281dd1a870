"""The bundle and the overlays that the package carries."""

from pathlib import Path

import warpseg

_ROOT = Path(warpseg.__path__[-1])
SEGMENTATION = _ROOT / "bundle" / "segmentation" / "configs"
OVERLAYS = {file.stem: file for kind in ("recipes", "methods") for file in (_ROOT / "configs" / kind).glob("*.json")}
