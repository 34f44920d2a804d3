"""Deduplicates faults by their signatures."""

from dataclasses import dataclass

from neurofuzz.graph.node import Node
from neurofuzz.runtimes.localisation import ANY_OPERATOR, settings_of
from neurofuzz.runtimes.oracle import RunOutcome
from neurofuzz.runtimes.test_case import TestCase

# Optional in name only, or two ways of saying the same.
_INCIDENTAL = ("kernel_shape", "hidden_size", "num_outputs", "roi", "scales", "sizes")


@dataclass(frozen=True)
class Signature:
    """What identifies a fault: the engine, the kind of failure, the operators and the settings that it needs."""

    engine: str
    ending: str  # how the process failed, if it did; one fault may give a wrong shape, wrong values or an error
    operators: tuple[str, ...]
    settings: tuple[str, ...]  # those of a lone node that the fault needs

    @classmethod
    def of(cls, engine: str, outcome: RunOutcome, traced: TestCase) -> "Signature":
        ending = outcome.value if outcome.is_process_failure else ""
        if len(traced.nodes) == 1:
            return cls(engine, ending, (traced.nodes[0].op,), _settings(traced.nodes[0]))
        operators = {node.op for node in traced.nodes}
        return cls(engine, ending, tuple(sorted(operators - {ANY_OPERATOR} or operators)), ())

    def matches(self, other: "Signature") -> bool:
        """A fault that needs some settings explains one that needs those and more."""
        ours, theirs = set(self.settings), set(other.settings)
        is_alike = (self.engine, self.ending, self.operators) == (other.engine, other.ending, other.operators)
        return is_alike and (ours <= theirs or theirs <= ours)


def _settings(node: Node) -> tuple[str, ...]:
    words = {name: value for name, value in node.attributes.items() if isinstance(value, str)}
    names = sorted(name for name in settings_of(node) if name not in _INCIDENTAL)
    same = {"SAME_UPPER": "SAME", "SAME_LOWER": "SAME"}
    return tuple(f"{name}={same.get(words[name], words[name])}" if name in words else name for name in names)
