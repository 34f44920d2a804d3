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
_USUAL_RATE = 30
_TIMES = ((86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))


def one_draw(spec: TargetSpec) -> str:
    """Name what one test of a target is."""
    layouts = "".join(each.layout or "" for each in spec.inputs.values() if each.value is None)
    return "episode" if spec.plant else "sequence" if "T" in layouts else "frame" if layouts else "input"


def among(distribution: str) -> str:
    return _AMONG.get(distribution, "the inputs that were drawn")


def sentence(chance: Probability, distribution: str, cause: str) -> str:
    """`cause` is a kind of input that is known to break a limit, which an upper bound alone would hide."""
    drawn, per = f"Among {among(distribution)}", chance.per
    if chance.method == "upper bound":
        text = f"{drawn}, none of {chance.samples:,} {per}s broke a limit, so the chance is under "
        text += f"{share(chance.high, 1)} per {per} (95% confidence).{_in_time(chance, 'still allows')}"
        return text + f" It is not impossible: a limit was broken by {cause}." * bool(cause)
    interval = f"95% interval: {share(chance.low, -1)} to {share(chance.high, 1)}"
    text = f"{drawn}, the chance of breaking a limit is {share(chance.estimate)} per {per} ({interval})."
    return text + _in_time(chance, "would be about")


def _in_time(chance: Probability, verb: str) -> str:
    """A small chance per frame is a frequent event, so it is put in time, at a usual rate if none is known."""
    if not chance.estimate or not (chance.per_hour or chance.per == "frame"):
        return ""
    seconds = 3600 / chance.per_hour.estimate if chance.per_hour else 1 / (_USUAL_RATE * chance.estimate)
    size, unit = next(pair for pair in _TIMES if seconds >= 2 * pair[0] or pair[0] == 1)
    often = f"once in {_two_digits(seconds / size, -1)} {unit}"
    often = often if seconds > 1 else f"{_two_digits(1 / seconds)} times a second"
    rate = "the given rate" if chance.per_hour else f"{_USUAL_RATE} frames a second"
    return f" At {rate}, that {verb} {often}."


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
