"""Deduplicates faults by their signatures."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import onnx

from neurofuzz.graph.node import Node
from neurofuzz.runtimes.localisation import ANY_OPERATOR, settings_of
from neurofuzz.runtimes.oracle import RunOutcome, RunVerdict
from neurofuzz.runtimes.test_case import TestCase

# Optional in name only, or two ways of saying the same.
_INCIDENTAL = ("kernel_shape", "hidden_size", "num_outputs", "roi", "scales", "sizes")
_SYNONYMS = {"noop_with_empty_axes": "axes"} | {f"reduction={op}": "reduction" for op in ("add", "mul", "max", "min")}
_MEMBERS = {
    "function": "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp Floor Gelu "
    "HardSigmoid HardSwish LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus "
    "Softsign Sqrt Swish Tan Tanh ThresholdedRelu",
    "arithmetic": "Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean "
    "Min Mod Mul Or PRelu Pow Sub Sum Where Xor",
    "reshape": "Dropout Flatten Identity Reshape Squeeze Unsqueeze",
    "reduction": "GlobalAveragePool GlobalMaxPool ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
    "ReduceMin ReduceProd ReduceSum ReduceSumSquare",
    "ranking": "ArgMax ArgMin TopK",
    "recurrent": "GRU LSTM RNN",
    "quantisation": "DequantizeLinear QuantizeLinear",
}
_FAMILIES = {op: family for family, ops in _MEMBERS.items() for op in ops.split()}
# Names, sizes and types, which differ between two errors of one cause.
_PARTICULARS = re.compile(r"\S*[\d\[\]'\"]\S*")


def family_of(op: str) -> str:
    """The name of the operators that runtimes handle with much the same code as this one."""
    return _FAMILIES.get(op, op)


@dataclass(frozen=True)
class Signature:
    """What identifies a fault: the engine, the kind of failure, the operators and the settings that it needs."""

    engine: str
    ending: str  # how the process failed, if it did; one fault may give a wrong shape, wrong values or an error
    operators: tuple[str, ...]
    settings: tuple[str, ...]  # those of a lone node that the fault needs
    symptom: str = ""  # where the kind of failure points to the cause better than the operators do

    @classmethod
    def of(cls, engine: str, verdict: RunVerdict, traced: TestCase, operator: str) -> "Signature":
        """`operator` is the first that diverges."""
        ending = verdict.outcome.value if verdict.outcome.is_process_failure else ""
        symptom = symptom_of(verdict.outcome, verdict.detail, operator)
        if len(traced.nodes) == 1:
            if traced.dynamic:
                symptom = symptom or f"dynamic {family_of(operator)}"
            else:
                symptom = f"{operator}: {symptom}" if verdict.outcome is RunOutcome.ERROR else ""
            if _is_elementwise(operator) and any(array.dtype.kind != "f" for array in traced.inputs.values()):
                symptom = symptom or "integers"
            return cls(engine, ending, (traced.nodes[0].op,), _settings(traced.nodes[0]), symptom)
        operators = {node.op for node in traced.nodes}
        return cls(engine, ending, tuple(sorted(operators - {ANY_OPERATOR} or operators)), (), symptom)

    def matches(self, other: "Signature") -> bool:
        """Whether the two count as one fault. One that needs something explains one that needs that and more."""
        if (self.engine, self.ending) != (other.engine, other.ending):
            return False
        if self.symptom and self.symptom == other.symptom:
            return True
        if self.operators == other.operators:
            return _are_nested(_plain(self.settings), _plain(other.settings))
        if self.ending and _are_nested(set(self.operators), set(other.operators)):
            return True  # An operator that corrupts memory may bring down any other.
        fewer, more = sorted((self.operators, other.operators), key=len)
        return len(fewer) > 1 and _stand_ins(fewer, more) is not None

    def suspects(self, nodes: Sequence[Node]) -> list[list[Node]]:
        """The groups of these nodes that would have this fault, if they fail by themselves."""
        if len(self.operators) == 1:
            alike = (node for node in nodes if node.op == self.operators[0])
            return [[node] for node in alike if _plain(self.settings) <= _plain(_settings(node))]
        others = _stand_ins(self.operators, [node.op for node in nodes])
        return [] if others is None else [[node for node in nodes if node.op in (*self.operators, *others)]]


def symptom_of(outcome: RunOutcome, detail: str, operator: str) -> str:
    """An error's message without its particulars, or the family that gives a wrong shape."""
    if outcome is RunOutcome.ERROR:
        words = _PARTICULARS.sub("", detail).split()
        return " ".join(word for word in words if not onnx.defs.has(word.strip("()")))
    family = "arithmetic" if _is_elementwise(operator) else family_of(operator)
    return f"shape of {family}" if outcome is RunOutcome.SHAPE else ""


def _is_elementwise(op: str) -> bool:
    return family_of(op) in ("function", "arithmetic", "quantisation")


def _stand_ins(needed: Collection[str], present: Collection[str]) -> set[str] | None:
    """None unless all the needed operators are present, or all but one that has others of its family in its place."""
    missing = set(needed).difference(present)
    others = {op for op in present if op not in needed and family_of(op) in map(family_of, missing)}
    return others if not missing or (len(missing) == 1 and others) else None


def _plain(settings: Collection[str]) -> set[str]:
    return {_SYNONYMS.get(each, each) for each in settings}


def _are_nested(first: set[str], second: set[str]) -> bool:
    return first <= second or second <= first


def _settings(node: Node) -> tuple[str, ...]:
    words = {name: value for name, value in node.attributes.items() if isinstance(value, str)}
    names = sorted(name for name in settings_of(node) if name not in _INCIDENTAL)
    same = {"SAME_UPPER": "SAME", "SAME_LOWER": "SAME"}
    return tuple(f"{name}={same.get(words[name], words[name])}" if name in words else name for name in names)
