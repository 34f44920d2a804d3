"""Picture files of any size, depth and colour mode, brought to an input's shape."""

import itertools
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from neurofuzz.errors import InputError, brief
from neurofuzz.files import MEGABYTE, require_file

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
MOST_BYTES = 256 * MEGABYTE
MOST_PIXELS = 64_000_000
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def read_pages(path: Path, most: int) -> list[np.ndarray]:
    """Each (height, width, 1 or 3) in [0, 1], as a viewer would show it on black. A TIFF stack has several."""
    require_file(path, MOST_BYTES)
    too_large = f"{path} is over the limit of {MOST_PIXELS // 10**6} megapixels. Scale it down."
    try:
        # Our own limit is the lower one, so Pillow's warning would only repeat it.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            pages, pixels = [], 0
            for page in itertools.islice(ImageSequence.Iterator(image), most):
                if (pixels := pixels + page.width * page.height) > MOST_PIXELS:
                    raise InputError(too_large)
                pages.append(_intensities(ImageOps.exif_transpose(page)))
            return pages
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} can't be read as a picture ({brief(error)}). Replace or remove it.") from error


def _intensities(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):
        return np.asarray(image, np.float32)[..., None] / 65535
    if image.mode in ("I", "F"):
        # These modes have no full scale of their own: take the first usual one that holds the picture.
        values = np.nan_to_num(np.asarray(image, np.float32))[..., None].clip(0)
        return values / next(top for top in (1, 255, 65535, 2**31 - 1, values.max()) if values.max() <= top)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    colour = np.asarray(image.convert("RGB"))
    is_grey = (colour[..., :1] == colour).all()
    return (colour[..., :1] if is_grey else colour).astype(np.float32) / 255


def fit_picture(picture: np.ndarray, shape: tuple[int, int, int], bgr: bool) -> np.ndarray:
    height, width, channels = shape
    if picture.shape[2] != channels:
        if picture.shape[2] == 1:
            picture = np.repeat(picture, channels, 2)
        elif picture.shape[2] == 3 and channels == 1:
            picture = (picture @ _LUMA)[..., None]
        elif picture.shape[2] == 3 and channels == 4:
            picture = np.dstack([picture, np.ones_like(picture[..., 0])])
        else:
            raise InputError(
                f"a picture with {picture.shape[2]} channels can't fill {channels}. "
                "Check the layout, or give the seeds as .npy."
            )
    if bgr and channels == 3:
        picture = picture[..., ::-1]
    shrinking = picture.shape[0] >= height and picture.shape[1] >= width
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    planes = [cv2.resize(picture[..., c], (width, height), interpolation=method) for c in range(channels)]
    return np.dstack(planes).clip(0, 1)
