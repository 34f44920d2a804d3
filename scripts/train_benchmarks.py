"""Train the benchmark encoders, and write a folder that the scripts in benchmarks/ take as BENCH.

The folder gets models/, targets/, seeds/, pictures.npz (5,000 pictures, of which the first 4,000 are trained on),
and a judge and a baseline fuzzer that share no code with neurofuzz. The pictures are drawn here: nothing is downloaded.
"""

import argparse
import copy
import json
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from toy_encoders import PATIENT_HIGH, PATIENT_LOW, TYPICAL_PATIENT, Cortex, Encoder, Retina
from toy_pictures import draw_pictures, write_pictures
from toy_training import as_batch, describe, export, train

# The side of the picture and of the electrode grid, the layers' widths, the steps of training, and the penalty.
FAMILIES = {"retina": (Retina, 49, 15, (160, 160), 4_000, 0.02), "cortex": (Cortex, 128, 8, (8, 16, 16, 8), 1_500, 0.3)}
TRAINED, SEEDS, PICTURES = 4_000, 30, 5_000
STEP_AMPERES = 8e-6


class Variant(nn.Module):
    """A trained encoder with a fixed step before or after it."""

    def __init__(self, encoder: Encoder, before=lambda image: image, after=lambda stimulus: stimulus) -> None:
        super().__init__()
        self.encoder, self.before, self.after = encoder, before, after

    def forward(self, image: Tensor, *others: Tensor) -> Tensor:
        return self.after(self.encoder(self.before(image), *others))


def stretch_contrast(image: Tensor) -> Tensor:
    """Scale each picture to [0, 1]. A flat one becomes NaN, which is the fault to be found."""
    low, high = image.amin((1, 2, 3), keepdim=True), image.amax((1, 2, 3), keepdim=True)
    return (image - low) / (high - low)


def variants(name: str, encoder: Encoder) -> dict[str, nn.Module]:
    """Return the models that are made from a trained one, by name, with itself first."""
    models: dict[str, nn.Module] = {name: encoder}
    if name == "retina_plain":
        caps = torch.tensor([400.0, 240.0, 1.0])  # Hz, uA and ms that keep `pulse` and `charge`
        models["retina_clamped"] = Variant(encoder, after=partial(torch.minimum, other=caps))
    if name == "cortex_hardened":
        models["cortex_stepped"] = Variant(
            encoder, after=lambda amperes: (amperes / STEP_AMPERES).round() * STEP_AMPERES
        )
        models["cortex_autogain"] = Variant(encoder, before=stretch_contrast)
    return models


def distort(pictures: Tensor) -> Tensor:
    """Warp each picture, change its contrast and brightness, and add noise, as a mutation fuzzer would."""

    def uniform(*shape: int) -> Tensor:
        return 2 * torch.rand(len(pictures), *shape) - 1

    grid = F.affine_grid(torch.eye(2, 3) + 0.5 * uniform(2, 3), list(pictures.shape), align_corners=False)
    warped = F.grid_sample(pictures, grid, align_corners=False)
    noise = 0.3 * uniform(1, 1, 1) * torch.randn_like(pictures)
    return (warped * (1 + uniform(1, 1, 1)) + uniform(1, 1, 1).pow(3) + noise).clamp(0, 1)


def train_one(family: str, kind: str, pictures: np.ndarray, options: argparse.Namespace) -> Encoder:
    encoder_type, side, grid, widths, steps, penalty = FAMILIES[family]
    torch.manual_seed(options.seed)
    widths = tuple(max(1, round(each * options.width)) for each in widths)
    encoder = encoder_type(options.side or side, options.grid or grid, widths)
    is_hardened = kind == "hardened"
    fit = partial(
        train,
        pictures=pictures,
        penalty=(options.penalty or penalty) * is_hardened,
        distort=distort if is_hardened else None,
    )
    steps = options.steps or steps
    if options.time:
        fit(copy.deepcopy(encoder), steps=4)  # the first steps are slow
        began = time.process_time()
        fit(copy.deepcopy(encoder), steps=20)
        steps = max(20, round(20 * options.time / (time.process_time() - began)))
    torch.manual_seed(options.seed)
    fit(encoder, steps=steps)
    print(f"{family}_{kind}: {sum(each.numel() for each in encoder.parameters()):,} weights, {steps:,} steps")
    return encoder


def write_model(name: str, model: nn.Module, encoder: Encoder, inputs: tuple[Tensor, ...], out: Path) -> None:
    export(model, dict(zip(encoder.input_names, inputs, strict=True)), out / "models" / f"{name}.onnx")
    target = partial(encoder.target, f"../models/{name}.onnx", "../seeds")
    (out / "targets" / f"{name}.toml").write_text(target(False) if isinstance(encoder, Retina) else target())
    if name == "retina_hardened":
        (out / "targets" / f"{name}_any_patient.toml").write_text(target(True))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--only", default="", help="train only the encoders with this in their name, such as retina")
    parser.add_argument("--seed", type=int, default=0, help="of the pictures, the weights and the training")
    parser.add_argument("--width", type=float, default=1.0, help="multiplies the width of every hidden layer")
    parser.add_argument("--side", type=int, help="of the input, in pixels (default: 49 for a retina, 128 for a cortex)")
    parser.add_argument("--grid", type=int, help="electrodes on a side (default: 15 for a retina, 8 for a cortex)")
    parser.add_argument("--penalty", type=float, help="its weight (default: 0.02 for a retina, 0.3 for a cortex)")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=int, help="for each encoder (default: 4,000 for a retina, 1,500 for a cortex)")
    budget.add_argument("--time", type=float, help="CPU seconds for each encoder; prints the steps that this gave")
    options = parser.parse_args()
    for name, least in {
        "side": 16,
        "grid": 2,
        "steps": 20,
        "time": 0.1,
        "seed": 0,
        "width": 0.01,
        "penalty": 1e-6,
    }.items():
        if (value := getattr(options, name)) is not None and not value >= least:
            parser.error(f"--{name} must be at least {least}")
    if options.out.exists() and any(options.out.iterdir()):
        parser.error(f"{options.out} is not empty. Name a new folder.")
    names = [f"{family}_{kind}" for family in FAMILIES for kind in ("plain", "hardened")]
    options.names = [name for name in names if options.only in name]
    if not options.names:
        parser.error(f"--only matches none of {', '.join(names)}")
    return options


def main() -> None:
    options = parse_options()
    torch.set_num_threads(1)
    out, pictures = options.out, draw_pictures(PICTURES, options.seed)
    shutil.copytree(Path(__file__).with_name("independent"), out, dirs_exist_ok=True)
    for folder in ("models", "targets"):
        (out / folder).mkdir()
    np.savez_compressed(out / "pictures.npz", x=pictures)
    write_pictures(pictures[:SEEDS], out / "seeds")

    facts = {
        "patient": {"low": PATIENT_LOW, "high": PATIENT_HIGH, "typical": TYPICAL_PATIENT},
        "cortex_phase_ms": Cortex.phase_ms,
    }
    for name in options.names:
        encoder = train_one(*name.split("_"), pictures[:TRAINED], options)
        inputs = encoder.inputs(as_batch(pictures[:SEEDS]))
        print(f"  worst ratios on the seeds: {describe(encoder, inputs, torch.max)}", flush=True)
        for variant, model in variants(name, encoder).items():
            write_model(variant, model, encoder, inputs, out)
        facts[encoder.name] = encoder.bounds
    (out / "bounds.json").write_text(json.dumps(facts, indent=2))


if __name__ == "__main__":
    main()
