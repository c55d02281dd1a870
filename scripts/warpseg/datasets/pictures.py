"""Image files, as people save them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps

from warpseg.datasets.parallel import for_each
from warpseg.errors import InputError, refuse
from warpseg.volumes.find import visible

ENDINGS = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm", ".heic")
_CHUNK = 64  # files for a thread at a time


def pictures_in(folder: Path) -> list[Path]:
    """At any depth. Stray files are passed over."""
    found = []
    for path in visible(folder):
        found += pictures_in(path) if path.is_dir() else [path] * (path.suffix.lower() in ENDINGS)
    return found


@contextmanager
def _opened(file: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(file) as image:
            if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # a phone's JPEG carries previews
                raise InputError(f"{file}: holds {image.n_frames} frames. Save the one to use as a file of its own.")  # type: ignore[attr-defined]
            yield image
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        raise InputError(f"{file}: cannot be read as an image ({error}). Save it as PNG, or remove it.") from error


def _in_8_bits(values: np.ndarray) -> np.ndarray:
    """Converting would clip or blacken, since few files use the whole of their range."""
    values = np.nan_to_num(values.astype(float))
    low = min(values.min(), 0)
    return np.rint((values - low) * 255 / (values.max() - low or 1)).astype(np.uint8)


def _deep_colour(file: Path, image: Image.Image) -> Image.Image:
    """Pillow keeps only the upper byte of 16-bit colour."""
    import SimpleITK as sitk

    values = sitk.GetArrayFromImage(sitk.ReadImage(file))
    colours = values.shape[2] - (values.shape[2] in (2, 4))
    whole = Image.fromarray(
        np.dstack([_in_8_bits(values[..., :colours]), (values[..., colours:] >> 8).astype(np.uint8)])
    )
    whole.info = image.info
    return whole


def _upright(file: Path, image: ImageFile.ImageFile) -> Image.Image:
    """In 8 bits, as a viewer would show it."""
    is_deep = image.format in ("PNG", "TIFF") and image.mode.startswith("RGB") and ";16" in str(image.tile[0].args)
    return _flat(ImageOps.exif_transpose(_deep_colour(file, image) if is_deep else image))


def _flat(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(_in_8_bits(np.asarray(image)))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def shaped(image: Image.Image, shape: Sequence[int]) -> np.ndarray:
    channels, rows, columns = shape
    resized = image.convert("L" if channels == 1 else "RGB").resize((columns, rows))
    return np.asarray(resized).reshape(rows, columns, channels).transpose(2, 0, 1)


def read_picture(file: Path, shape: Sequence[int]) -> np.ndarray:
    with _opened(file) as image:
        image.draft(None, (2 * max(shape),) * 2)  # a large JPEG is decoded at a fraction of its size
        return shaped(_upright(file, image), shape)


def for_pictures[Result](
    work: Callable[[Path], Result], files: Sequence[Path], title: str
) -> Iterator[Result | InputError]:
    """In order, with the fault in place of the result where there is one."""

    def attempt(file: Path) -> Result | InputError:
        try:
            return work(file)
        except InputError as error:
            return error

    chunks = [files[start : start + _CHUNK] for start in range(0, len(files), _CHUNK)]
    for results in for_each(lambda chunk: list(map(attempt, chunk)), chunks, title):
        yield from results


def read_pictures(files: Sequence[Path], shape: Sequence[int], scratch: Path | None) -> np.ndarray:
    """The pixels wait in a nameless file in `scratch`."""
    if scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=scratch) as file:
        faults = []
        for one in for_pictures(partial(read_picture, shape=shape), files, "Reading"):
            faults.append(str(one)) if isinstance(one, InputError) else file.write(one.tobytes())
        refuse(faults)
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=(len(files), *shape))


def common_shape(files: Sequence[Path], limit: int) -> list[int]:
    """Channels, rows and columns: the files' own size if they share one within `limit`, or else a square of that."""

    def shape(file: Path) -> tuple[int, tuple[int, int]]:
        with _opened(file) as image:
            return 1 if Image.getmodebase(image.mode) == "L" else 3, image.size

    shapes = [one for one in set(for_pictures(shape, files, "Surveying")) if not isinstance(one, InputError)]
    sizes = {size[::-1] for _, size in shapes}
    size = sizes.pop() if len(sizes) == 1 else (limit, limit)
    return [max((channels for channels, _ in shapes), default=1), *(size if max(size) <= limit else (limit, limit))]
