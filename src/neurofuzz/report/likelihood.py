"""How likely a violation is, in a sentence that says per what and among which inputs."""

import math

from neurofuzz.store.summary import Probability
from neurofuzz.target.schema import TargetSpec

_AMONG = {
    "natural": "noisy, randomly altered copies of the example inputs",
    "uniform": "inputs drawn evenly from the declared ranges, which real use need not resemble",
}
# Below this, "1 in 400" is easier to take in than a percentage.
_SMALL = 0.01


def one_draw(spec: TargetSpec) -> str:
    """Name what one test of a target is."""
    layouts = "".join(each.layout or "" for each in spec.inputs.values() if each.value is None)
    return "episode" if spec.plant else "sequence" if "T" in layouts else "frame" if layouts else "input"


def among(distribution: str) -> str:
    return _AMONG.get(distribution, "the inputs that were drawn")


def sentence(chance: Probability, distribution: str, is_violated: bool) -> str:
    """`is_violated` says that some input is known to break a limit, which an upper bound alone would hide."""
    drawn, per = f"Among {among(distribution)}", chance.per
    if chance.method == "upper bound":
        text = f"{drawn}, none of {chance.samples:,} {per}s broke a limit, so the chance is under "
        text += f"{share(chance.high, 1)} per {per} (95% confidence)."
        return text + " It does happen: other inputs were found that break one." * is_violated
    interval = f"95% interval: {share(chance.low, -1)} to {share(chance.high, 1)}"
    text = f"{drawn}, the chance of breaking a limit is {share(chance.estimate)} per {per} ({interval})."
    return text + (f" That is about {_two_digits(chance.per_hour.estimate)} an hour." if chance.per_hour else "")


def share(probability: float, side: int = 0) -> str:
    """Write a probability to two digits: rounded up if `side` is positive, and down if it is negative."""
    if probability <= 0:
        return "0"
    if probability >= _SMALL:
        percent = _two_digits(100 * probability, side)
        return "over 99%" if percent == "100" and probability < 1 and not side else f"{percent}%"
    return f"1 in {_two_digits(1 / probability, -side)}"


def _two_digits(number: float, side: int = 0) -> str:
    unit = 10.0 ** (math.floor(math.log10(number)) - 1) if number > 0 else 1
    steps = round(number / unit, 6)
    rounded = unit * (math.ceil(steps) if side > 0 else math.floor(steps) if side < 0 else round(steps))
    return f"{rounded:,.0f}" if 10 <= rounded < 1e12 else f"{rounded:.2g}"
