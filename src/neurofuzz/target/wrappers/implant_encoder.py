"""pulse2percept's own encoders as models. Their outputs are measured on the waveforms that they make."""

import inspect
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.devices import implants
from neurofuzz.errors import InputError, brief, suggest
from neurofuzz.files import sha256
from neurofuzz.models.base import Arrays, Model
from neurofuzz.models.runner import join
from neurofuzz.target.inputs import build_input
from neurofuzz.target.schema import TargetSpec

_ENCODERS = ("AmplitudeEncoder", "FrequencyEncoder")


class ImplantEncoder(Model):
    """A pulse2percept encoder and implant, as a model that takes a picture."""

    kind = "pulse2percept encoder"

    def __init__(self, spec: TargetSpec) -> None:
        device, options = spec.device, dict(spec.model.pulse2percept or {})
        if device is None or not device.implant or not isinstance(device.electrodes, list):
            raise InputError("this needs an implant. Name one as 'implant' under [device].")
        pictures = [build_input(name, each) for name, each in spec.inputs.items() if each.to_model]
        if len(pictures) != 1 or not pictures[0].is_picture or pictures[0].frames > 1:
            raise InputError("the encoder takes one still picture. Give it one input, with a 'layout'.")
        self._picture, self._stimuli = pictures[0], implants.pulse2percept("stimuli")
        self._names = [str(each["name"]) for each in device.electrodes]
        self._implant = implants.make(device.implant, device.options)
        if not device.raster:
            self._implant.raster = None
        if options or self._implant.encoder is None:
            self._implant.encoder = self._encoder(options)

    def _encoder(self, options: dict[str, Any]) -> Any:
        if (name := options.pop("encoder", "")) not in _ENCODERS:
            raise InputError(f"name its 'encoder'. {suggest(str(name), _ENCODERS)}")
        arguments = {key: tuple(value) if isinstance(value, list) else value for key, value in options.items()}
        try:
            return getattr(self._stimuli, name)(self._implant, **arguments)
        except Exception as error:
            raise InputError(f"{name} can't be made with these options ({brief(error)}). Correct them.") from error

    def hashes(self) -> dict[str, str]:
        source = Path(inspect.getfile(type(self._implant.encoder)))
        return {f"pulse2percept {version('pulse2percept')}, {source.name}": sha256(source)}

    def run(self, inputs: Arrays) -> Arrays:
        rows = inputs[self._picture.name].reshape(-1, self._picture.size)
        pictures = self._picture.to_pictures(rows).clip(0, 1)
        with warnings.catch_warnings(action="ignore"):
            images = (self._stimuli.ImageStimulus(p[..., 0] if p.shape[2] == 1 else p) for p in pictures)
            return join([measure(self._implant.prepare_stim(image), self._names) for image in images])


def measure(stimulus: Any, names: list[str]) -> Arrays:
    """A batch of one: uA, Hz, ms and nC for each named electrode, and the peak of their total in uA."""
    time = np.asarray(stimulus.time, np.float64)
    driven = dict(zip(map(str, stimulus.electrodes), np.asarray(stimulus.data, np.float64), strict=True))
    # Undriven electrodes are left out of a stimulus, and the rest may be in any order.
    current = np.stack([driven.get(name, np.zeros(len(time))) for name in names])
    amplitude = abs(current).max(1)
    first_sign = np.sign(current[np.arange(len(names)), (current != 0).argmax(1)])
    leading = current * first_sign[:, None] > 0
    # A phase begins and ends at the samples of zero on either side of it.
    begins, ends = ~leading[:, :-1] & leading[:, 1:], leading[:, :-1] & ~leading[:, 1:]
    latest = np.maximum.accumulate(np.where(begins, time[:-1], -np.inf), axis=1)
    period = np.where(begins[:, 1:], time[1:-1] - latest[:, :-1], np.inf).min(1, initial=np.inf)
    phase = np.where(ends, time[1:] - np.maximum(latest, time[0]), 0).max(1)
    # A picture is shown for half a second, which at 2 Hz or less holds one pulse and so no period to measure.
    # pulse2percept has the rate in its schedule, but not for a pulse of the user's own shape.
    scheduled = {str(name): hertz for name, hertz, *_ in stimulus._biphasic_params() or ()}
    slow = [scheduled.get(name, 1e3 / (time[-1] - time[0])) for name in names]
    outputs = {
        "amplitude": amplitude,
        "frequency": np.where(amplitude > 0, np.where(np.isfinite(period), 1e3 / period, slow), 0),
        "phase": phase,
        "net_charge": np.trapezoid(current, time),
        "peak_current": abs(current).sum(0).max(),
    }
    return {name: np.asarray(value)[None] for name, value in outputs.items()}
