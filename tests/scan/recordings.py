"""Small recordings, and targets whose current follows a frame's brightness."""

import csv

import cv2
import numpy as np

from tests.support import target_for

PICTURE = {"shape": [8, 8], "layout": "HW", "range": [0, 1]}
OVER_TIME = {"amplitude": {"from": "output", "unit": "uA", "axes": ["time", "electrode"], "rate": "10 Hz"}}


def brightness(x):
    """200 uA for white, so a frame over half grey breaks the limit of 100 uA."""
    return 200 * x.reshape(len(x), -1).mean(1, keepdims=True)


def still_target(model=brightness, **keys):
    return target_for(model, inputs={"x": PICTURE | keys})


def levels(length, bright=(), level=0.8):
    """A brightness for each frame: dim and wavering, but for the frames named."""
    values = 0.2 + 0.05 * np.sin(np.arange(length))
    values[list(bright)] = level
    return values


def frames(values, size=(8, 8)):
    return np.broadcast_to(np.asarray(values, np.float32)[:, None, None], (len(values), *size)).copy()


def write_video(path, values, rate=30, size=(32, 48), codec="MJPG"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), rate, size[::-1])
    for frame in frames(values, size):
        writer.write(np.dstack([np.rint(255 * frame).astype(np.uint8)] * 3))
    writer.release()
    return path


def saved(path, array):
    np.save(path, array)
    return path


def rows_of(run, name="scan.csv"):
    with (run.path / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def violating_frames(run):
    return [int(row["frame"]) for row in rows_of(run) if row["violated"]]
