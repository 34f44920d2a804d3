"""The limits of a model that is run frame by frame, as one call of it sees them."""

from neurofuzz.errors import InputError
from neurofuzz.limits.limit import Limits
from neurofuzz.limits.tree import Expression
from neurofuzz.models.base import Arrays
from neurofuzz.target.limits import build_limits
from neurofuzz.target.target import Target


def single_frame(target: Target, examples: Arrays) -> tuple[Limits, Arrays]:
    """The limits and the outputs for a sequence of one frame."""
    if any(layout.axis for layout in (target.runner.layouts or {}).values()):
        raise InputError("model: a limiter for one frame needs each output to have its batch axis first.")
    limits = target.limits
    inside_signals = {node for signal in limits.measured.values() for node in signal.walk()}
    given = {name for name, each in target.spec.inputs.items() if each.to_model or each.value is None}
    for limit in limits.stated:
        nodes = [node for node in limit.tree.walk() if node.sources] if limit.tree else []
        signals = [node for node in nodes if node in limits.measured.values()]
        steps = [node for node in nodes if node not in inside_signals and not node.sources.isdisjoint(examples)]
        if any(map(_spans_frames, signals + steps)) or any(node.sources & given for node in signals):
            raise InputError(
                f"a limiter can't enforce limits.{limit.name}: the model is run frame by frame, and this reads more "
                "than one frame's outputs. Give each signal its 'axes', or export a model of the whole sequence."
            )
    examples = {name: example[:, :1] for name, example in examples.items()}
    return build_limits(target.spec, {name: example.shape[1:] for name, example in examples.items()}), examples


def _spans_frames(node: Expression) -> bool:
    is_cut = node.op == "index" and node.detail[0] != slice(None)
    return not node.frame or node.op == "window" or is_cut
