"""The limits of a model that is run frame by frame, as a few of its frames see them."""

from neurofuzz.errors import InputError
from neurofuzz.limiter.stimulus import Stimulus
from neurofuzz.limits.clauses import split
from neurofuzz.limits.elements import frames_read
from neurofuzz.limits.tree import Expression
from neurofuzz.models.base import Arrays
from neurofuzz.target.limits import build_limits
from neurofuzz.target.target import Target


def reaches(target: Target) -> dict[str, int]:
    """How many earlier frames each limit reads. Raises InputError for one that is not the same at every frame."""
    if any(layout.axis for layout in (target.runner.layouts or {}).values()):
        raise InputError("model: a limiter for one frame needs each output to have its batch axis first.")
    outputs, found = set(target.limits.outputs), {}
    timed = {name for name, each in target.spec.inputs.items() if "T" in (each.layout or "")}
    timed |= target.spec.model.state.keys()
    for limit in target.limits.stated:
        nodes = [clause.node for clause in split(limit.tree)] if limit.tree else []
        spans = [_reach(node, outputs) for node in nodes if node.sources & outputs]
        is_cut = limit.tree and any(_is_cut(node, target) for node in limit.tree.walk())
        if None in spans or is_cut or any(node.sources & timed for node in nodes):
            raise InputError(
                f"a limiter can't enforce limits.{limit.name}: the model is run frame by frame, and this picks out "
                "frames, reads them all at once, or reads an input that changes. Give each signal its 'axes', and "
                "use change, window_sum or window_mean; or export a model of the whole sequence."
            )
        found[limit.name] = max((each or 0 for each in spans), default=0)
    return found


def stimulus_of(target: Target, inputs: Arrays, reach: int, length: int) -> Stimulus:
    """For a sequence of this length, with the limits that read exactly `reach` earlier frames."""
    spec, outputs, by_limit = target.spec, set(target.limits.outputs), reaches(target)
    computed = {name: node for name, node in target.limits.signals.items() if node.sources & outputs}
    too_long = {name for name, node in computed.items() if (_reach(node, outputs) or 0) > reach}
    # A target must have a limit on an output, or none at all.
    stated = [limit for limit in target.limits.stated if by_limit[limit.name] == reach]
    names = {x.name for x in stated} if any(x.tree and x.tree.sources & outputs for x in stated) else set()
    kept = {
        "signals": {name: each for name, each in spec.signals.items() if name not in too_long},
        "limits": {name: each for name, each in spec.limits.items() if name in names},
        "checks": spec.checks.model_copy(update={"only_errors": True}),
    }
    examples = {name: target.runner.fingerprint[name][:1, :1].repeat(length, 1) for name in target.limits.outputs}
    shapes = {name: example.shape[1:] for name, example in examples.items()}
    return Stimulus(build_limits(spec.model_copy(update=kept), shapes), examples, inputs)


def _reach(node: Expression, outputs: set[str]) -> int | None:
    span = frames_read(node, outputs)
    return span and span[1] - span[0]


def _is_cut(node: Expression, target: Target) -> bool:
    """Whether it picks frames, other than as the two sides of a change do."""
    is_in_time = node.op == "index" and (node.args[0].frame or node.args[0].op == "source")
    is_in_time = is_in_time and not node.sources.isdisjoint(target.limits.outputs)
    return bool(is_in_time) and node.detail[0] != slice(None) and node.detail not in ((slice(1, None),), (slice(-1),))
