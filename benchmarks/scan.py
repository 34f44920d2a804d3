"""Measures `scan`: its rate against decoding alone and the bare model, its memory, and whether it misses a frame.

python benchmarks/scan.py [TARGET] [--sizes 160x120,640x480] [--no-long]

The target must be an ONNX model of still, grey pictures. By default it is the demo's retina.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import neurofuzz as nf
from neurofuzz.scan import scan

FPS, ROUNDS = 30, 3
# A child's peak memory starts from its parent's, so a small process stands between them.
PEAK_MEMORY = (
    "import resource, subprocess, sys; "
    "print(subprocess.call(sys.argv[1:]), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def write_video(path, frames, size, codec, planted=None):
    """A slow pan over a dim texture. `planted` maps frame numbers to other pictures."""
    width, height = size
    coarse = np.random.default_rng(0).uniform(0, 90, (12, 48)).astype(np.uint8)
    texture = cv2.resize(coarse, (4 * width, height), interpolation=cv2.INTER_CUBIC)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), FPS, size)
    for number in range(frames):
        left = abs(number % (6 * width) - 3 * width)
        frame = (planted or {}).get(number, texture[:, left : left + width])
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    writer.release()
    return path


def decoding_rate(path):
    began, capture, frames = time.perf_counter(), cv2.VideoCapture(str(path)), 0
    while capture.read()[0]:
        frames += 1
    return frames / (time.perf_counter() - began)


def model_rate(target):
    """The model in its own session with default threads, at its best batch size."""
    import onnxruntime

    session, rates = onnxruntime.InferenceSession(target.folder / target.spec.model.path), []
    for batch in (32, 256):
        inputs = target.space.split(target.space.uniform(batch, np.random.default_rng(0)).x)
        began, done = time.perf_counter(), 0
        while time.perf_counter() - began < 0.4:
            session.run(None, inputs)
            done += batch
        rates.append(done / (time.perf_counter() - began))
    return max(rates)


def compare_rates(target, folder, size):
    video = write_video(folder / "rate.mp4", int(np.clip(1e9 // (size[0] * size[1]), 900, 18_000)), size, "mp4v")
    rounds = []
    for _ in range(ROUNDS):
        decoding, model, run = decoding_rate(video), model_rate(target), scan(target, video, report=False)
        rate = run.tests / run.seconds
        rounds.append((rate / min(decoding, model), decoding, model, rate))
    share, *rates = sorted(rounds)[ROUNDS // 2]
    shown = "decoding {:,.0f}, model {:,.0f}, scan {:,.0f}".format(*rates)
    print(f"{size[0]}x{size[1]}: {shown} frames a second: {share:.0%} of the slower", flush=True)


def scan_long_videos(target, folder):
    (into,) = target.space.pictures
    worst = nf.fuzz(target, tests=10_000, report=False).findings[0].inputs[into.name]
    picture = np.rint(255 * into.to_pictures(worst.reshape(1, -1))[0, ..., 0]).astype(np.uint8)
    for minutes in (1, 10):
        frames, out = minutes * 60 * FPS, folder / f"run-{minutes}"
        planted = dict.fromkeys((frames - 50, frames - 49, frames - 7), picture)
        video = write_video(folder / f"{minutes}.mkv", frames, picture.shape[::-1], "FFV1", planted)
        command = [sys.executable, "-m", "neurofuzz", "scan", target.path, video, "--out", out, "--quiet"]
        done = subprocess.run([sys.executable, "-c", PEAK_MEMORY, *command], capture_output=True, check=True)
        code, kilobytes = map(int, done.stdout.split()[-2:])
        bursts = json.loads((out / "summary.json").read_text())["bursts"]
        found = [(each["first_frame"], each["last_frame"], each["start"]) for each in bursts]
        print(f"{minutes} min: exit {code}, {kilobytes / 1024:.0f} MB at most")
        print(f"  planted {sorted(planted)}; bursts, as (first, last, seconds): {found}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default=Path(nf.__file__).parent / "demo" / "retina.toml")
    parser.add_argument("--sizes", default="64x48,320x240,640x480,1280x720")
    parser.add_argument("--no-long", action="store_true", help="leave out the videos of 1 and 10 minutes")
    arguments = parser.parse_args()
    target = nf.load(arguments.target)
    with tempfile.TemporaryDirectory() as folder:
        for size in filter(None, arguments.sizes.split(",")):
            compare_rates(target, Path(folder), tuple(map(int, size.split("x"))))
        if not arguments.no_long:
            scan_long_videos(target, Path(folder))


if __name__ == "__main__":
    main()
