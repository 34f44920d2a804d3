"""Trains a toy encoder end to end through its phosphene model, and exports it to ONNX."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from toy_encoders import PERCEPT_SIDE, Encoder, resized

# The penalty starts below the bound, so that pictures not trained on have room too.
PENALTY_FROM = 0.7


def as_batch(pictures: np.ndarray) -> Tensor:
    return torch.from_numpy(pictures)[:, None] / 255


def train(
    encoder: Encoder,
    pictures: np.ndarray,
    steps: int,
    penalty: float,
    distort: Callable[[Tensor], Tensor] | None = None,
) -> None:
    """Fit the percept to the pictures, with this weight on a penalty for nearing the limits.

    With `distort`, the penalty also applies to what that function makes of each batch of pictures.
    """
    optimiser = torch.optim.AdamW(encoder.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    for _ in range(steps):
        batch = as_batch(pictures[torch.randint(len(pictures), (32,)).numpy()])
        inputs = encoder.inputs(batch)
        stimulus = encoder(*inputs)
        loss = F.mse_loss(encoder.percept(stimulus, inputs), resized(batch, PERCEPT_SIDE)[:, 0])
        if distort:
            stimulus = torch.cat([stimulus, encoder(*encoder.inputs(distort(batch[:16])))])
        for ratio in encoder.ratios(stimulus).values():
            loss = loss + penalty * F.relu(ratio - PENALTY_FROM).square().sum(1).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    encoder.eval().requires_grad_(False)


def export(model: nn.Module, example: dict[str, Tensor], path: Path) -> None:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # Unlike the newer exporter, this one writes no stack traces into the nodes.
        torch.onnx.export(
            model,
            tuple(example.values()),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=list(example),
            output_names=["stimulus"],
            dynamic_axes={name: {0: "batch"} for name in (*example, "stimulus")},
        )
    proto = onnx.load_from_string(buffer.getvalue())
    proto.producer_name, proto.producer_version = "neurofuzz demo", ""
    onnx.helper.strip_doc_string(proto)
    onnx.checker.check_model(proto, full_check=True)
    onnx.save(proto, path)


def describe(encoder: Encoder, inputs: tuple[Tensor, ...], pick: Callable[[Tensor], Tensor]) -> str:
    ratios = encoder.ratios(encoder(*inputs))
    return ", ".join(f"{name} {pick(ratio.amax(1)):.2f}" for name, ratio in ratios.items())
