"""What pulse2percept predicts that a finding's stimulus looks like to the wearer."""

from dataclasses import dataclass

from markupsafe import Markup

from neurofuzz.errors import brief
from neurofuzz.report import simulation
from neurofuzz.report.figures import pictures
from neurofuzz.store.evidence import Evidence, Finding

_SIDE = 160


@dataclass(frozen=True)
class Percept:
    """A picture of what the patient is predicted to see, or a remark on why there is none."""

    picture: Markup | None
    remark: str


def of_finding(evidence: Evidence, finding: Finding) -> Percept | None:
    device = evidence.spec.device
    if not device or not device.implant or finding.trace:
        return None
    try:
        brightness = simulation.percept(finding, device)
    except Exception as error:
        # An illustration must not cost the reader the report.
        return Percept(None, f"None could be drawn ({brief(error)}).")
    return Percept(
        pictures.png(brightness[..., None] / (brightness.max() or 1), _SIDE, "Predicted percept"),
        "By pulse2percept's scoreboard model, scaled to its brightest spot. It says nothing of harm.",
    )
