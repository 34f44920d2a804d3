"""VNN-LIB 1 properties, read into an ordinary target, and counterexamples in the competition's format."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, located
from neurofuzz.files import MEGABYTE, read_text
from neurofuzz.files.validation import validate
from neurofuzz.models import loading
from neurofuzz.target.loading import build
from neurofuzz.target.schema import FORMAT, TargetSpec
from neurofuzz.target.target import Target
from neurofuzz.vnnlib.unsafe_set import VARIABLE, Term, UnsafeSet, shown

PROPERTY = "property"
MOST_BYTES, MOST_DEPTH = 64 * MEGABYTE, 40


def load_property(model: str | Path, property_file: str | Path) -> Target:
    """A target whose one limit is that the property's assertions, which describe the unsafe set, don't all hold."""
    model, path = Path(model), Path(property_file)
    adapter = loading.from_file(model)
    text = read_text(path, MOST_BYTES)
    if len(adapter.inputs) != 1 or len(adapter.outputs) != 1:
        raise InputError(f"{model}: a VNN-LIB 1 property needs a model with one input and one output.")
    (input_name, input_port), (output_name, output_port) = *adapter.inputs.items(), *adapter.outputs.items()
    with located(path):
        assertions, counts = _commands(_terms(text))
        shapes, has_batch_axis = _shapes({"X": input_port.shape, "Y": output_port.shape}, counts)
        unsafe_set = UnsafeSet(assertions, shapes)
        boxes, unsafe = unsafe_set.boxes, unsafe_set.condition
        space: dict[str, object] = {**boxes[0]} if len(boxes) == 1 else {"boxes": boxes}
        space |= {} if has_batch_axis else {"batch_axis": False}
        sources = {"X": input_name, "Y": output_name}
        signals = {letter: {"from": name, "unit": "1"} for letter, name in sources.items() if letter in unsafe}
        constants = {name: {"value": values, "unit": "1"} for name, values in unsafe_set.constants.items()}
        keys = {
            "format": FORMAT,
            "name": f"{model.stem} {path.stem}",
            "model": {"path": model.name},
            "inputs": {input_name: {"shape": shapes["X"], **space}},
            "signals": signals | constants,
            # The box is the property's own, and a network may well be flat in it.
            "checks": {"constant": True},
            "limits": {PROPERTY: {"holds": f"not ({unsafe})", "exact": True, "source": path.name}},
        }
        return build(validate(TargetSpec, keys), model.absolute().parent)


def counterexample(inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]) -> str:
    lines = [
        f"({letter}_{index} {np.format_float_positional(np.float64(value), trim='0')})"
        for letter, arrays in (("X", inputs), ("Y", outputs))
        for index, value in enumerate(np.concatenate([array.ravel() for array in arrays.values()]))
    ]
    return "sat\n(" + "\n ".join(lines) + ")\n"


def _terms(text: str) -> list[Term]:
    stack: list[list[Term]] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", re.sub(r";[^\n]*", "", text)):
        if token == "(":
            stack.append([])
        elif token != ")":
            stack[-1].append(token)
        elif len(stack) > 1:
            stack[-2].append(stack.pop())
        else:
            raise InputError("a ')' closes nothing. Check the brackets.")
        if len(stack) > MOST_DEPTH:
            raise InputError(f"it is nested more than {MOST_DEPTH} levels deep. Flatten it.")
    if len(stack) > 1:
        raise InputError("a '(' is never closed; the file may be truncated. Check the brackets.")
    return stack[0]


def _commands(terms: list[Term]) -> tuple[list[Term], dict[str, int]]:
    """The assertions, and how many X and Y variables are declared."""
    assertions, declared = [], set()
    for term in terms:
        match term:
            case ["declare-const", str(name), "Real"] if VARIABLE.fullmatch(name):
                declared.add(name)
            case ["assert", assertion]:
                assertions.append(assertion)
            case ["check-sat" | "set-logic" | "set-info" | "get-model" | "exit", *_]:
                pass
            case _:
                raise InputError(f"'{shown(term)}' is not VNN-LIB 1, which declares X_i and Y_i and asserts.")
    return assertions, {letter: sum(name[0] == letter for name in declared) for letter in "XY"}


def _shapes(
    ports: Mapping[str, tuple[int | None, ...] | None], counts: Mapping[str, int]
) -> tuple[dict[str, list[int]], bool]:
    """The shapes of X and Y, and whether the model has a batch axis before them. The counts of variables tell."""
    whole = {letter: [length or 1 for length in shape or ()] for letter, shape in ports.items()}
    batched = {letter: shape[1:] for letter, shape in whole.items()}
    for shapes in (batched, whole):
        if all(math.prod(shapes[letter]) == count for letter, count in counts.items()):
            return shapes, shapes is batched
    nearest = whole if math.prod(whole["X"]) == counts["X"] != math.prod(batched["X"]) else batched
    letter = next(letter for letter, count in counts.items() if math.prod(nearest[letter]) != count)
    raise InputError(
        f"it declares {counts[letter]} {letter} variables, but the model has {math.prod(nearest[letter])}. "
        "Check that the property is for this model."
    )
