"""Train the two demo encoders, and write them with their seeds and target files.

Each is trained end to end through a toy phosphene model, on pictures drawn here, with a mild penalty on its
limits. So it keeps them on ordinary pictures, and has never met any other kind.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from toy_encoders import PERCEPT_SIDE, Cortex, Retina, resized
from toy_pictures import draw_pictures, write_pictures
from toy_training import as_batch, describe, export, train

DEMO = Path(__file__).resolve().parents[1] / "src" / "neurofuzz" / "demo"
SEED_COUNT = 16
# The side of the picture and of the electrode grid, the layers' widths, and the steps of training.
ENCODERS = {Retina: (32, 10, (72, 96), 10_000), Cortex: (64, 8, (8, 12, 8), 4_000)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=DEMO)
    parser.add_argument("--preview", type=Path, help="write a PNG of the seeds above their percepts")
    options = parser.parse_args()
    torch.set_num_threads(1)

    seeds = draw_pictures(SEED_COUNT, seed=1)
    write_pictures(seeds, options.out / "seeds")

    pictures = draw_pictures(8_000, seed=0)
    rows = [resized(as_batch(seeds), PERCEPT_SIDE)[:, 0]]
    for encoder_type, (side, grid, widths, steps) in ENCODERS.items():
        torch.manual_seed(0)
        encoder = encoder_type(side, grid, widths)
        train(encoder, pictures, steps, penalty=0.02)
        inputs = encoder.inputs(as_batch(seeds))
        export(encoder, dict(zip(encoder.input_names, inputs, strict=True)), options.out / f"{encoder.name}.onnx")
        (options.out / f"{encoder.name}.toml").write_text(encoder.target(f"{encoder.name}.onnx", "seeds"))
        print(f"{encoder.name}, median seed: {describe(encoder, inputs, torch.median)}")
        print(f"{encoder.name}, worst seed: {describe(encoder, inputs, torch.max)}")
        rows.append(encoder.percept(encoder(*inputs), inputs))
    if options.preview:
        sheet = torch.cat([torch.cat(list(row), dim=1) for row in rows]).clamp(0, 1)
        cv2.imwrite(str(options.preview), np.kron(sheet.numpy() * 255, np.ones((3, 3))).astype(np.uint8))


if __name__ == "__main__":
    main()
