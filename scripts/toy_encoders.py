"""Toy retinal and cortical encoders of any size, with their phosphene models and target files."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PERCEPT_SIDE = 32
PATIENT_LOW, PATIENT_HIGH, TYPICAL_PATIENT = [0.4, 20.0], [0.6, 40.0], [0.5, 30.0]
ON_UA = 20


def resized(pictures: Tensor, side: int) -> Tensor:
    """Resize [batch, 1, n, n] to [batch, 1, side, side]."""
    return F.interpolate(pictures, side, mode="area" if side <= pictures.shape[-1] else "bilinear")


def render_phosphenes(brightness: Tensor, spread: Tensor) -> Tensor:
    """Sum a Gaussian blob per electrode: brightness [batch, n, n], spread [batch] -> [batch, 32, 32]."""
    side = brightness.shape[-1]
    pixels = (torch.arange(PERCEPT_SIDE) + 0.5) * side / PERCEPT_SIDE
    distance = pixels[:, None] - (torch.arange(side) + 0.5)
    blobs = torch.exp(-0.5 * (distance / spread[:, None, None]) ** 2)
    return blobs @ brightness @ blobs.mT


def nth_largest(values: Tensor, n: int) -> Tensor:
    return values.topk(n, dim=1).values[:, -1:]


class Retina(nn.Module):
    """A dense encoder: a picture and two patient parameters in; Hz, uA and ms for each electrode of a grid out."""

    name, input_names = "retina", ("image", "patient")

    def __init__(self, side: int, grid: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.side, self.grid = side, grid
        self.bounds = {"charge_nC": 250, "current_mA": grid**2 / 25, "active": grid**2 // 2, "on_uA": ON_UA}
        hidden = [layer for pair in pairwise((side**2 + 2, *widths)) for layer in (nn.Linear(*pair), nn.LeakyReLU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(widths[-1], 3 * grid**2))
        self.low = torch.tensor(PATIENT_LOW)
        self.span = torch.tensor(PATIENT_HIGH) - self.low
        self.scale = torch.tensor([60.0, 30.0, 0.5])

    def forward(self, image: Tensor, patient: Tensor) -> Tensor:
        features = torch.cat([image.flatten(1), (patient - self.low) / self.span], dim=1)
        return F.softplus(self.layers(features)).reshape(-1, self.grid**2, 3) * self.scale

    def inputs(self, pictures: Tensor) -> tuple[Tensor, ...]:
        patients = self.low + self.span * torch.rand(len(pictures), 2)
        return resized(pictures, self.side).permute(0, 2, 3, 1), patients

    def percept(self, stimulus: Tensor, inputs: tuple[Tensor, ...]) -> Tensor:
        frequency, amplitude, phase = stimulus.unbind(-1)
        spread, threshold = inputs[1].unbind(-1)
        # A strength-duration curve and a saturating response to rate.
        strength = amplitude / threshold[:, None] * phase / (phase + 1)
        brightness = strength * frequency / (frequency + 200)
        return render_phosphenes(brightness.reshape(-1, self.grid, self.grid), spread)

    def ratios(self, stimulus: Tensor) -> dict[str, Tensor]:
        frequency, amplitude, phase = stimulus.unbind(-1)
        return {"pulse": 2e-3 * phase * frequency} | dose_ratios(amplitude, phase, self.bounds)

    def target(self, model: str, seeds: str, any_patient: bool = True) -> str:
        """Return the text of a target file that names these paths."""
        box = f"low = {PATIENT_LOW}\nhigh = {PATIENT_HIGH}"
        note = " The search tries any patient in this box." if any_patient else ""
        return f"""\
# A toy retinal encoder: a picture and two patient parameters in, a pulse train per electrode out.
{model_and_image(model, [self.side, self.side, 1], "HWC", seeds)}
# Phosphene spread in electrode spacings, and threshold in uA.{note}
[inputs.patient]
shape = [2]
{box if any_patient else f"value = {TYPICAL_PATIENT}"}

# One row of `stimulus` for each electrode of a {self.grid} x {self.grid} grid.
[signals]
frequency = {{ from = "stimulus[:, 0]", unit = "Hz" }}
amplitude = {{ from = "stimulus[:, 1]", unit = "uA" }}
phase = {{ from = "stimulus[:, 2]", unit = "ms" }}

# Each limit states what must hold.
[limits]
pulse = "2 * phase * frequency <= 1"  # both phases fit into one period
{dose_limits(self.bounds)}"""


class Cortex(nn.Module):
    """A convolutional encoder: a picture in; an amplitude in A for each electrode of a grid out."""

    name, input_names = "cortex", ("image",)
    phase_ms, frequency_hz = 0.2, 300

    def __init__(self, side: int, grid: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.side, self.grid = side, grid
        share = grid**2 / 64
        self.bounds = {"charge_nC": 25, "current_mA": 1.5 * share, "active": int(25 * share), "on_uA": ON_UA}
        halving = [
            layer
            for pair in pairwise((1, *widths))
            for layer in (nn.Conv2d(*pair, 4, stride=2, padding=1), nn.LeakyReLU())
        ]
        features = widths[-1] * (side >> len(widths)) ** 2
        self.layers = nn.Sequential(*halving, nn.Flatten(), nn.Linear(features, grid**2))

    def forward(self, image: Tensor) -> Tensor:
        return F.softplus(self.layers(image)) * 30e-6

    def inputs(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return (resized(pictures, self.side),)

    def percept(self, stimulus: Tensor, inputs: tuple[Tensor, ...]) -> Tensor:
        brightness = 1.2 * torch.tanh(stimulus / 120e-6)
        return render_phosphenes(brightness.reshape(-1, self.grid, self.grid), torch.full((len(stimulus),), 0.45))

    def ratios(self, stimulus: Tensor) -> dict[str, Tensor]:
        return dose_ratios(stimulus * 1e6, self.phase_ms, self.bounds)

    def target(self, model: str, seeds: str) -> str:
        """Return the text of a target file that names these paths."""
        article = "an" if self.grid in (8, 11, 18) else "a"
        return f"""\
# A toy cortical encoder, convolutional: a picture in, an amplitude per electrode out.
{model_and_image(model, [1, self.side, self.side], "CHW", seeds)}
# One amplitude for each electrode of {article} {self.grid} x {self.grid} grid. The stimulator fixes the timing.
[signals]
amplitude = {{ from = "stimulus", unit = "A" }}
phase = "{self.phase_ms} ms"
frequency = "{self.frequency_hz} Hz"

# Each limit states what must hold.
[limits]
{dose_limits(self.bounds)}"""


Encoder = Retina | Cortex


def dose_ratios(amplitude: Tensor, phase: Tensor | float, bounds: dict[str, float]) -> dict[str, Tensor]:
    """Return each value over its bound, as [batch, sites], for amplitudes in uA and phases in ms."""
    return {
        "charge": amplitude * phase / bounds["charge_nC"],
        "current": amplitude.sum(1, keepdim=True) / (bounds["current_mA"] * 1e3),
        # A count has no slope; this passes 1 exactly when the count passes its bound.
        "active": nth_largest(amplitude, int(bounds["active"]) + 1) / bounds["on_uA"],
    }


def model_and_image(model: str, shape: list[int], layout: str, seeds: str) -> str:
    return f"""\
# The bounds are illustrative. They are not safe values for any device or person.
format = 1

[model]
path = "{model}"

[inputs.image]
shape = {shape}  # without the batch axis
layout = "{layout}"
range = [0, 1]
seeds = "{seeds}"
"""


def dose_limits(bounds: dict[str, float]) -> str:
    return """\
charge = "amplitude * phase <= {charge_nC} nC"  # per phase, on each electrode
current = "sum(amplitude) <= {current_mA:.12g} mA"  # over the whole array
active = "count(amplitude > {on_uA} uA) <= {active}"  # electrodes on at once
""".format(**bounds)
