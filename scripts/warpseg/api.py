"""The commands as functions. A fault in the input raises `InputError`."""

import gzip
import io
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, overload

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from warpseg import console
from warpseg.engine.overlays import run_workflow
from warpseg.errors import InputError
from warpseg.report.scores import TOLERANCE, score_masks
from warpseg.resources import SEGMENTATION
from warpseg.tables import Row
from warpseg.volumes.find import scan_name

type Location = str | PathLike[str]
type Images = Location | SpatialImage | Mapping[str, SpatialImage]  # the last by case
_LONE = "image"  # the case name of an image that has none


@contextmanager
def _scratch() -> Iterator[Path]:
    """Images go through files, so that they meet the same reader and the same checks as any scan."""
    with tempfile.TemporaryDirectory(prefix="warpseg-") as folder, console.no_results():
        try:
            yield Path(folder)
        except InputError as error:
            raise InputError(str(error).replace(str(Path(folder, "_"))[:-1], "")) from None


def _named(image: SpatialImage) -> str | None:
    file = image.get_filename() if isinstance(image, SpatialImage) else None
    return scan_name(Path(file)) if file else None


def _save(case: str, image: SpatialImage, folder: Path) -> Path:
    if not isinstance(case, str) or not case or case.startswith(".") or Path(case).name != case:
        raise InputError(f"{case!r}: cannot name a case. Use a string that could name a visible file.")
    if not isinstance(image, SpatialImage):
        raise InputError(f"{case}: is a {type(image).__name__}. Give a nibabel image, such as nib.load returns.")
    whole = nib.Nifti1Image.from_image(image)
    if not nib.is_proxy(image.dataobj):  # its header may be another image's, of a narrower type
        whole.set_data_dtype(image.dataobj.dtype if image.dataobj.dtype != bool else "uint8")
    folder.mkdir(parents=True, exist_ok=True)
    whole.to_filename(folder / f"{case}.nii")
    return folder / f"{case}.nii"


def _on_disk(images: Images, folder: Path) -> Path:
    if isinstance(images, str | PathLike):
        return Path(images).expanduser()
    if not isinstance(images, Mapping):
        return _save(_named(images) or _LONE, images, folder)
    folder.mkdir(parents=True)
    for case, image in images.items():
        _save(case, image, folder)
    return folder


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    return {id: value.item() if isinstance(value, np.generic) else value for id, value in settings.items()}


def train(
    data: Location | Mapping[str, tuple[SpatialImage, SpatialImage]],
    output: Location,
    *,
    config: Location | Sequence[Location] = (),
    init: Location | None = None,
    **settings: Any,
) -> Path:
    """`data` is a data set's folder, or a scan and its label map for each case. Returns the run's folder."""
    given = {"output_dir": Path(output).expanduser(), "started": time.time()} | ({"init": Path(init)} if init else {})
    overlays = [str(one) for one in ([config] if isinstance(config, str | PathLike) else config)]
    with _scratch() as folder:
        if isinstance(data, Mapping):
            if not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in data.values()):
                raise InputError("data: each case needs a scan and its label map. Give {case: (scan, labels)}.")
            for index, side in enumerate(("images", "labels")):
                _on_disk({case: pair[index] for case, pair in data.items()}, folder / side)
        source = folder if isinstance(data, Mapping) else Path(data)
        run_workflow(SEGMENTATION / "train.json", given | {"dataset_dir": source}, _plain(settings), overlays)
    return Path(output).expanduser()


@overload
def segment(
    run: Location,
    scans: Location | Sequence[Location] | Mapping[str, SpatialImage],
    output: Location | None = None,
    **settings: Any,
) -> dict[str, nib.Nifti1Image]: ...
@overload
def segment(run: Location, scans: SpatialImage, output: Location | None = None, **settings: Any) -> nib.Nifti1Image: ...
def segment(run: Location, scans: Any, output: Location | None = None, **settings: Any) -> Any:
    """The mask of an image, or else the masks by case. A mask's `extra["organs"]` has its rows of volumes.csv."""
    with _scratch() as folder:
        several = scans if isinstance(scans, Sequence) and not isinstance(scans, str) else [scans]
        if (output or len(several) > 1) and any(isinstance(one, SpatialImage) and not _named(one) for one in several):
            raise InputError("scans: an image that is not from a file has no name for its mask. Give {case: image}.")
        sources = [_on_disk(one, folder / f"scans{index or ''}") for index, one in enumerate(several)]
        target = Path(output).expanduser() if output else folder / "masks"
        given = {"bundle_root": Path(run), "dataset_dir": sources, "output_dir": target}
        masks = {}
        for case, organs in run_workflow(SEGMENTATION / "inference.json", given, _plain(settings))[-1].items():
            packed = io.BytesIO((target / f"{case}.nii.gz").read_bytes())  # small, and safe from the file's fate
            masks[case] = nib.Nifti1Image.from_stream(gzip.GzipFile(fileobj=packed))
            masks[case].extra["organs"] = organs
    return masks.popitem()[1] if isinstance(scans, SpatialImage) else masks


def score(
    predicted: Images,
    truth: Images,
    output: Location | None = None,
    *,
    against: Images | None = None,
    tolerance: float = TOLERANCE,
    protocol: str = "default",
) -> list[Row]:
    """Returns a row for each case and label, as in scores.csv."""
    with _scratch() as folder:
        masks, labels = _on_disk(predicted, folder / "predicted"), _on_disk(truth, folder / "truth")
        others = None if against is None else _on_disk(against, folder / "against")
        return score_masks(masks, labels, Path(output).expanduser() if output else None, tolerance, protocol, others)
