"""Inputs as pictures inside the page."""

import base64
import io
import math

import cv2
import numpy as np
from markupsafe import Markup
from PIL import Image

from neurofuzz.files import MEGABYTE
from neurofuzz.report.figures.svg import element
from neurofuzz.space.inputs import Input
from neurofuzz.space.mutators.faults import name_of_blank

_BYTES_FOR_PICTURES, _LONGEST_SIDE, _WAVEFORM_SIDE = 1.5 * MEGABYTE, 256, 128
_BRIGHTER, _DARKER = np.array([213, 94, 0]) / 255, np.array([0, 90, 170]) / 255


def longest_side(pictures: int) -> int:
    """Such that this many fit the page's size even as colour noise, which PNG can't compress."""
    return int(np.clip(math.sqrt(_BYTES_FOR_PICTURES / 3 / max(pictures, 1)), 4, _LONGEST_SIDE))


def of_input(each: Input, array: np.ndarray, side: int, description: str) -> Markup:
    """A blank picture gets a caption, since it would look like one that failed to load."""
    picture = _planes(each, array)
    if picture.shape[2] != 3:
        picture = picture.mean(2, keepdims=True)
    drawn = png(picture[..., ::-1] if each.bgr else picture, side, description)
    if blank := name_of_blank(each.to_unit(array.reshape(1, -1).astype(np.float32))):
        return drawn + element(
            "small", f"Blank: {blank.replace('-', ' ')}" if each.is_picture else "Every value is the same"
        )
    return drawn


def of_change(each: Input, before: np.ndarray, after: np.ndarray, side: int, description: str) -> Markup:
    """Orange where a value rose and blue where it fell, at full strength for the largest change."""
    if each.is_sound:
        return of_input(each, (after - before).ravel() + each.low + each.span / 2, side, description)
    change = _planes(each, after) - _planes(each, before)
    change = np.take_along_axis(change, abs(change).argmax(2)[..., None], 2)
    # Grown before it is scaled down, so that a single pixel that matters stays visible.
    if (factor := math.ceil(max(change.shape) / side)) > 1:
        rose, fell = (cv2.dilate(sign * change, np.ones((factor, factor)))[..., None] for sign in (1, -1))
        change = np.where(rose >= fell, rose, -fell)
    strength = abs(change) / (abs(change).max() or 1)
    drawn = png(1 - strength * (1 - np.where(change > 0, _BRIGHTER, _DARKER)), side, description)
    return drawn if strength.any() else drawn + element("small", "Blank: nothing changed")


def _planes(each: Input, array: np.ndarray) -> np.ndarray:
    """(height, width, channels) in [0, 1]. Frames are laid out like print, and plain numbers folded into rows."""
    flat = np.where(np.isfinite(array.ravel()), array.ravel(), each.high).astype(np.float32)[None]
    if each.is_picture and each.frames == 1:
        return np.asarray(each.to_pictures(flat)[0])
    if each.is_picture:
        across, frames = math.ceil(math.sqrt(each.frames)), each.as_frames(each.to_unit(flat))[0]
        ruled = np.pad(frames, ((0, -each.frames % across), (0, 1), (0, 1), (0, 0)), constant_values=0.5)
        return np.vstack([np.hstack(list(row)) for row in ruled.reshape(-1, across, *ruled.shape[1:])])[:-1, :-1]
    if each.is_sound:
        return _waveform(each.as_frames(each.to_unit(flat)).reshape(each.frames, -1))
    columns = math.ceil(math.sqrt(each.size))
    return np.pad(each.to_unit(flat)[0], (0, -each.size % columns)).reshape(-1, columns, 1)


def _waveform(samples: np.ndarray) -> np.ndarray:
    """Dark between the lowest and the highest sample of each stretch of time."""
    starts = np.arange(_WAVEFORM_SIDE) * len(samples) // _WAVEFORM_SIDE
    low, high = np.minimum.reduceat(samples.min(1), starts), np.maximum.reduceat(samples.max(1), starts)
    level, half_a_pixel = np.linspace(1, 0, _WAVEFORM_SIDE)[:, None], 0.51 / _WAVEFORM_SIDE
    return np.where((level >= low - half_a_pixel) & (level <= high + half_a_pixel), 0.15, 1.0)[..., None]


def png(picture: np.ndarray, side: int, description: str) -> Markup:
    levels = np.rint(picture.clip(0, 1) * 255).astype(np.uint8)
    image = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    image.thumbnail((side, side), Image.Resampling.BOX)
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    source = Markup("data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode())
    return Markup(element("img", src=source, alt=description).removesuffix("</img>"))
