"""A finding in pulse2percept's terms: as a Stimulus, and as the percept that it predicts."""

import warnings
from typing import Any

import numpy as np

from neurofuzz.devices import implants
from neurofuzz.devices.spec import DeviceSpec
from neurofuzz.errors import InputError
from neurofuzz.limits import units
from neurofuzz.store.evidence import Finding

_FIELDS = {
    "amplitude": (units.CURRENT, 1e-6),
    "frequency": (units.FREQUENCY, 1.0),
    "phase": (units.DURATION, 1e-3),
}


def stimulus(finding: Finding, milliseconds: float = 500, frame: int | None = None, **signals: str) -> Any:
    """One biphasic pulse train for each driven electrode, under the electrode's name. All start together.

    `amplitude`, `frequency` and `phase` name the signals to use, where the target's names are others.
    Of a sequence it takes one frame: by default, that of the worst violation.
    """
    stimuli, device = implants.pulse2percept("stimuli"), finding.limits.device
    fields = np.broadcast_arrays(*(_field(finding, role, signals.get(role), frame) for role in _FIELDS))
    amplitude, frequency, phase = (array.ravel() for array in fields)
    names = device.names if device else range(len(amplitude))
    trains = {}
    for name, microamperes, hertz, width in zip(names, amplitude, frequency, phase, strict=True):
        try:
            if microamperes and hertz and width:
                trains[name] = stimuli.BiphasicPulseTrain(hertz, microamperes, width, stim_dur=milliseconds)
        except ValueError as error:
            raise InputError(f"electrode {name} has no such waveform: {error}") from error
    return stimuli.Stimulus(trains or dict.fromkeys(names, 0.0))


def percept(finding: Finding, device: DeviceSpec) -> np.ndarray:
    """(height, width) brightness under the scoreboard model: one spot an electrode, as bright as its current."""
    if not device.implant or finding.limits.device is None:
        raise InputError("a percept needs a pulse2percept implant. Name one as 'implant' under [device].")
    implant, models = implants.make(device.implant, device.options), implants.pulse2percept("models")
    is_cortical = isinstance(implant, implants.pulse2percept("implants").cortex.CorticalImplant)
    currents = np.nan_to_num(_field(finding, "amplitude", None, None), posinf=0)
    driven = dict(zip(finding.limits.device.names, currents.tolist(), strict=True))
    with warnings.catch_warnings(action="ignore"):
        model = (models.cortex if is_cortical else models.retina).ScoreboardModel(implant, step=0.25, verbose=False)
        return np.asarray(
            model.predict_percept({str(name): driven.get(str(name), 0.0) for name in implant.electrode_names}).data[
                ..., 0
            ]
        )


def _field(finding: Finding, role: str, name: str | None, frame: int | None) -> np.ndarray:
    """In pulse2percept's units: uA, Hz or ms."""
    (dimension, scale), signals = _FIELDS[role], finding.limits.signals
    fitting = [key for key, node in signals.items() if node.unit.dimension == dimension and not node.is_truth]
    name = name or (role if role in fitting else fitting[0] if len(fitting) == 1 else "")
    if name not in fitting:
        raise InputError(f'which signal is the {role}? Say {role}="...". Those that could be: {fitting or "none"}.')
    values: np.ndarray = finding.signal(name) * signals[name].unit.scale / scale
    return values[(finding.worst.frame or 0) if frame is None else frame, ...] if signals[name].frame else values
