"""The bundles, overlays and studies that the package carries."""

from pathlib import Path

import warpseg

_ROOT = Path(warpseg.__path__[-1])
BUNDLES = {name: _ROOT / "bundle" / name / "configs" for name in ("segmentation", "classification")}
SEGMENTATION, CLASSIFICATION = BUNDLES.values()
STUDIES = {file.stem: file for file in (_ROOT / "configs" / "studies").glob("*.json")}
_KINDS = ("recipes", "methods", "logging")
OVERLAYS = {file.stem: file for kind in _KINDS for file in (_ROOT / "configs" / kind).glob("*.json")}
