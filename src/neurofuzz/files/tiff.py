"""Reads the pages of a TIFF file, in any layout, depth and compression."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CHANNELS = {"MINISBLACK": 1, "MINISWHITE": 1, "PALETTE": 1, "RGB": 3, "SEPARATED": 4}
_USUAL_SCALES = (1, 255, 65535)
_ROUNDING = 1e-6


def read_pages(path: Path, check_size: Callable[[int], None]) -> Iterator[tuple[np.ndarray, int]]:
    """Each page as (height, width, 1 or 3) in [0, 1], on black, with its orientation tag.

    `check_size` gets a page's number of pixels before it is decoded.
    """
    import tifffile

    with tifffile.TiffFile(path) as file:
        for page in (each.aspage() for each in file.pages):
            if not (page.is_reduced or page.is_mask):
                check_size(page.imagedepth * page.imagelength * page.imagewidth * max(1, page.samplesperpixel // 4))
                # (planes, depth, height, width, samples), where either planes or samples is 1.
                stored = page.asarray(squeeze=False)
                for samples in np.moveaxis(stored, 0, -1).reshape(*stored.shape[1:4], -1):
                    yield _colours(samples, page), int(page.tags.valueof("Orientation", 1))
        if (file.imagej_metadata or {}).get("images", 0) > len(file.pages):
            raise ValueError("some of its ImageJ stack has no pages")


def _colours(samples: np.ndarray, page: Any) -> np.ndarray:
    model = getattr(page.photometric, "name", str(page.photometric))
    if model == "YCBCR" and "JPEG" in page.compression.name and page.planarconfig == 1:
        model = "RGB"  # the JPEG decoder has converted it
    if model not in _CHANNELS:
        raise ValueError(f"its colours are {model}, not grey, RGB, CMYK or a palette")
    stored, extra = np.split(samples, [_CHANNELS[model]], axis=2)
    # Extra samples are 0 where they have no stated meaning, 1 for premultiplied alpha and 2 for plain alpha.
    if _CHANNELS[model] == 1 and extra.shape[2] and not any(page.extrasamples):
        raise ValueError(f"it is grey, with {samples.shape[2]} values for each pixel")
    if model == "PALETTE":
        colours = page.colormap.T[stored[..., 0].astype(int)] / np.float32(65535 if page.colormap.max() > 255 else 255)
    else:
        colours = to_unit(stored, page.bitspersample)
    if model == "MINISWHITE":
        colours = 1 - colours
    elif model == "SEPARATED":
        colours = (1 - colours[..., :3]) * (1 - colours[..., 3:])
    if 2 in page.extrasamples:
        colours = colours * to_unit(extra[..., [page.extrasamples.index(2)]], page.bitspersample)
    return np.asarray(colours, np.float32)


def to_unit(samples: np.ndarray, bits: int | tuple[int, ...]) -> np.ndarray:
    """Stored values over their full scale."""
    if samples.dtype.kind in "ub" and samples.itemsize <= 2:
        # Channels of unequal depth, such as 5-6-5, are decoded to 8 bits each.
        return samples.astype(np.float32) / (2**bits - 1 if isinstance(bits, int) else 255)
    # Other types have no full scale of their own. Take the usual one that the picture clearly has.
    low, high = float(samples.min()), float(samples.max())
    scales = (*_USUAL_SCALES, np.iinfo(samples.dtype).max) if samples.dtype.kind in "iu" else _USUAL_SCALES
    scale = next((top for top in scales if high <= top * (1 + _ROUNDING)), 0)
    is_clear = scale == 1 or high > scale / 16 or (samples == np.round(samples)).all()
    if not (scale and is_clear and low >= -_ROUNDING * scale):
        raise ValueError(f"its values run from {low:g} to {high:g}, so black and white are unclear; scale it to [0, 1]")
    return np.asarray(samples / scale, np.float32).clip(0, 1)
