"""The one table of ONNX operators: what is true of each, and the rule that each part of neurofuzz has for it.

The facts are here. The interpreter, the bounds and the model generator each fill in their column when imported.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, Literal, TypeVar

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
Column = Literal["interpret", "bound", "generate", "validate"]


class Trait(Flag):
    """A property that a family of operators shares."""

    LINEAR_LAYER = auto()
    NORMALISATION = auto()
    ACTIVATION = auto()
    ARITHMETIC = auto()
    RESHAPE = auto()  # gives every element of its first input once
    SHAPE_ONLY = auto()  # reads the shape of its input, and no values
    EXACT = auto()  # never rounds
    DISCONTINUOUS = auto()
    SPREADS_ERROR = auto()  # a fast kernel may spread the rounding error of one element over the others
    COMBINES = auto()  # each result depends on several elements of one input


@dataclass
class Operator:
    """One row of the table. A rule is None where that part of neurofuzz lacks the operator."""

    traits: Trait = Trait(0)  # noqa: RUF009
    copied_inputs: slice | None = None  # if it only copies elements: the inputs that it copies from
    learned_inputs: Sequence[int] = ()  # those that training changes
    interpret: Any = None  # graph.operators: its kernel in PyTorch
    bound: Any = None  # bounds.lowering: its sound bounds
    generate: Any = None  # runtimes.generator: a random use of it
    validate: Any = None  # runtimes.specification: refuses uses whose result the standard leaves open


# By name, with the domain and a dot in front unless it is the standard one.
OPERATORS: defaultdict[str, Operator] = defaultdict(Operator)


def extend(column: Column, rules: Mapping[str, Any]) -> None:
    """Enter rules, by operator name, in one column."""
    for name, rule in rules.items():
        setattr(OPERATORS[name], column, rule)


def rule_for(column: Column, *names: str) -> Callable[[_Rule], _Rule]:
    """A decorator that enters a function as the rule for these operators."""

    def register(rule: _Rule) -> _Rule:
        extend(column, dict.fromkeys(names, rule))
        return rule

    return register


def operators_in(column: Column) -> list[str]:
    """The sorted names of the operators that have a rule in this column."""
    return sorted(name for name, row in OPERATORS.items() if getattr(row, column))


def _declare(names: str, traits: Trait | None = None, **facts: Any) -> None:
    for name in names.split():
        OPERATORS[name].traits |= traits or Trait(0)
        vars(OPERATORS[name]).update(facts)


_MIXING = Trait.SPREADS_ERROR | Trait.COMBINES
_declare("Conv ConvTranspose Gemm MatMul", Trait.LINEAR_LAYER | _MIXING, learned_inputs=(0, 1, 2))
_declare("Einsum", _MIXING, learned_inputs=(0, 1, 2))
_declare("RNN GRU LSTM", Trait.COMBINES, learned_inputs=(1, 2, 3))
for _kind in ("Batch", "Group", "Instance", "Layer", "RMS"):
    _declare(f"{_kind}Normalization", Trait.NORMALISATION | _MIXING, learned_inputs=(1, 2))
_declare("AveragePool GlobalAveragePool GlobalMaxPool LpPool MaxPool LpNormalization Resize CumSum", _MIXING)
_declare("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum", Trait.COMBINES)
_declare("ReduceSumSquare Softmax LogSoftmax LRN ScatterElements ScatterND", Trait.COMBINES)
_declare("ReduceMax ReduceMin TopK MaxPool GlobalMaxPool", Trait.COMBINES | Trait.EXACT)
_declare("ArgMax ArgMin Hardmax", Trait.COMBINES | Trait.EXACT | Trait.DISCONTINUOUS)

_declare("Celu Clip Elu Erf Gelu HardSigmoid HardSwish LeakyRelu LogSoftmax Mish Relu Selu", Trait.ACTIVATION)
_declare("Sigmoid Softmax Softplus Softsign Swish Tanh ThresholdedRelu", Trait.ACTIVATION)
_declare("PRelu", Trait.ACTIVATION, learned_inputs=(1,))
_declare("Add Sub Mul Div Pow", Trait.ARITHMETIC)
_declare("Abs Neg Relu Clip Max Min And Or Xor Not Where Trilu", Trait.EXACT)
_declare("Sign Ceil Floor Round Cast ThresholdedRelu", Trait.EXACT | Trait.DISCONTINUOUS)
_declare("Equal Greater GreaterOrEqual Less LessOrEqual", Trait.EXACT | Trait.DISCONTINUOUS)
_declare("Mod Shrink QuantizeLinear", Trait.DISCONTINUOUS)

_FIRST, _FIRST_AND_THIRD, _ALL = slice(1), slice(0, 3, 2), slice(None)
_declare("Shape Size", Trait.SHAPE_ONLY)
_declare("Identity Dropout", Trait.RESHAPE | Trait.EXACT)
_declare("Reshape Flatten Squeeze Unsqueeze Transpose", Trait.RESHAPE | Trait.EXACT, copied_inputs=_FIRST)
_declare("Slice Split Expand Tile DepthToSpace SpaceToDepth", Trait.EXACT, copied_inputs=_FIRST)
_declare("Gather GatherElements GatherND", Trait.EXACT, copied_inputs=_FIRST)
_declare("Concat", Trait.EXACT, copied_inputs=_ALL)
_declare("Pad", Trait.EXACT, copied_inputs=_FIRST_AND_THIRD)
# These only copy with some of their attributes.
_declare("ScatterND ScatterElements", copied_inputs=_FIRST_AND_THIRD)
_declare("Resize", copied_inputs=_FIRST)
