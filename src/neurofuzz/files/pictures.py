"""Picture files of any size, depth and colour mode."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from neurofuzz.errors import InputError, brief
from neurofuzz.files import MEGABYTE, require_file, tiff

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
MOST_BYTES = 256 * MEGABYTE
MOST_PIXELS = 64_000_000
_PNG_DEPTH_BYTE = 24


def read_pages(path: Path) -> Iterator[np.ndarray]:
    """The file's pages, each (height, width, 1 or 3) in [0, 1], as a viewer would show them on black."""
    require_file(path, MOST_BYTES)
    with path.open("rb") as file:
        head = file.read(_PNG_DEPTH_BYTE + 1)
    pages = 0
    try:
        is_tiff = head.startswith(tiff.SIGNATURES)
        for picture, orientation in tiff.read_pages(path, _check_size) if is_tiff else _pillow_pages(path, head):
            is_grey = (picture[..., :1] == picture).all()
            pages += 1
            yield _upright(picture[..., :1] if is_grey else picture, orientation)
        if not pages:
            raise ValueError("it has no pages")
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is over the limit of {MOST_PIXELS // 10**6} megapixels. Scale it down.") from error
    # The decoders raise all kinds of error on a damaged file.
    except Exception as error:
        raise InputError(f"{path} can't be read as a picture ({brief(error)}). Replace or remove it.") from error


def read_page(path: Path, number: int) -> np.ndarray:
    return next(itertools.islice(read_pages(path), number, None))


def _check_size(pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise Image.DecompressionBombError


def _pillow_pages(path: Path, head: bytes) -> Iterator[tuple[np.ndarray, int]]:
    # Our own size limit is the lower one, so Pillow's warning would only repeat it.
    with warnings.catch_warnings(action="ignore"):
        image = Image.open(path)
    with image:
        # The further frames of a phone's JPEG are previews and depth maps.
        frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        for frame in range(frames):
            image.seek(frame)
            _check_size(image.width * image.height)
            is_deep_png = image.format == "PNG" and head[_PNG_DEPTH_BYTE] == 16 and frames == 1
            picture = _deep_png(path) if is_deep_png else _intensities(image)
            with warnings.catch_warnings(action="ignore"):
                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            yield picture, orientation


def _deep_png(path: Path) -> np.ndarray:
    """Reads a 16-bit colour PNG, of which Pillow would keep only the upper 8 bits."""
    import imagecodecs

    samples = tiff.to_unit(np.atleast_3d(imagecodecs.png_decode(path.read_bytes())), 16)
    return samples[..., :-1] * samples[..., -1:] if samples.shape[2] in (2, 4) else samples


def _intensities(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return tiff.to_unit(np.asarray(image)[..., None], 16)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"), np.float32) / 255


def _upright(picture: np.ndarray, orientation: int) -> np.ndarray:
    """Applies an Exif or TIFF orientation, from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        picture = picture.swapaxes(0, 1)
    down, across = (-1 if orientation in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(picture[::down, ::across])
