"""Published limits. None is safe in general, so none applies unless a target names it."""

import math
from dataclasses import dataclass

_REVIEW = "as quoted from Cogan et al. 2016 (PMC5386002); second-hand"
# The size below which the published rules for large electrodes stop holding, in m^2.
_MICROELECTRODE = 3e-8


@dataclass(frozen=True)
class Preset:
    """A published limit, with its source and the electrodes that it is valid for."""

    holds: str
    source: str
    valid_for: str
    least_area: float = 0.0
    most_area: float = math.inf


_SHANNON_RANGE = "electrodes of 3e-4 cm^2 or more; fitted at 50 Hz and 400 us"
PRESETS = {
    "shannon": Preset(
        "shannon(amplitude * phase, area) <= 1.5", f"Shannon 1992, the k that he advised, {_REVIEW}", _SHANNON_RANGE
    ),
    "shannon-damage": Preset(
        "shannon(amplitude * phase, area) <= 1.85",
        f"Shannon 1992, the k from which damage was seen, {_REVIEW}",
        _SHANNON_RANGE,
    ),
    "deep-brain": Preset(
        "amplitude * phase / area <= 30 uC/cm^2",
        f"The charge density used for deep brain stimulation, {_REVIEW}",
        "large electrodes, of 3e-4 cm^2 or more",
        least_area=_MICROELECTRODE,
    ),
    "platinum-saline": Preset(
        "amplitude * phase / area <= 35 uC/cm^2",
        f"The low end of 35 to 100 uC/cm^2, {_REVIEW}",
        "smooth platinum in saline; in tissue the capacity is up to ten times less",
    ),
    "microelectrode": Preset(
        "amplitude * phase <= 2 nC",
        "PMID 20460692: 4 nC per phase damaged tissue, and 2 nC did not; second-hand",
        "microelectrodes, below 3e-4 cm^2",
        most_area=_MICROELECTRODE,
    ),
    "iridium-oxide": Preset(
        "amplitude * phase <= 8.8 nC",
        "PMC7441534: the low end of 8.8 to 14 nC per phase in vivo; second-hand",
        "iridium oxide electrodes of 2000 um^2, taken here as 1800 to 2200",
        least_area=1.8e-9,
        most_area=2.2e-9,
    ),
    "somatosensory": Preset(
        "amplitude <= 100 uA and phase <= 200 us and frequency <= 300 Hz",
        "The protocol of studies in people; second-hand",
        "microelectrodes in human somatosensory cortex; the rule of 15 s on, then as long off, is not checked",
        most_area=_MICROELECTRODE,
    ),
}
