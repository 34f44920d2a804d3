"""Draws the pictures that the demo and benchmark encoders are trained on."""

import string
from pathlib import Path

import cv2
import numpy as np

CANVAS = 64


def draw_picture(rng: np.random.Generator) -> np.ndarray:
    """A light letter or outline on black, as uint8 [64, 64]."""
    canvas = np.zeros((CANVAS, CANVAS), np.uint8)
    shade, stroke = int(rng.integers(200, 256)), int(rng.integers(4, 7))
    x, y = (int(v) for v in rng.integers(27, 38, 2))
    radius = int(rng.integers(13, 22))
    kind = rng.choice(["letter", "ring", "polygon"], p=[0.6, 0.1, 0.3])
    if kind == "letter":
        letter, font = str(rng.choice(list(string.ascii_uppercase))), cv2.FONT_HERSHEY_SIMPLEX
        scale = rng.uniform(1.5, 2.1)
        (width, height), _ = cv2.getTextSize(letter, font, scale, 1)
        cv2.putText(canvas, letter, (x - width // 2, y + height // 2), font, scale, shade, stroke, cv2.LINE_AA)
    elif kind == "ring":
        cv2.circle(canvas, (x, y), radius, shade, stroke, cv2.LINE_AA)
    else:
        angles = np.linspace(0, 2 * np.pi, rng.integers(2, 5), endpoint=False) + rng.uniform(0, np.pi)
        corners = np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], axis=1)
        cv2.polylines(canvas, [corners.astype(np.int32)], True, shade, stroke, cv2.LINE_AA)
    return canvas


def draw_pictures(count: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.stack([draw_picture(rng) for _ in range(count)])


def write_pictures(pictures: np.ndarray, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"{index:02}.png"), picture)
