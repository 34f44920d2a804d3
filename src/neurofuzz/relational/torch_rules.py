"""PyTorch's operators as steps of a tape."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neurofuzz.relational.tape import NoRule, Operand, Tape, Traced


class Arguments:
    """Of one call, by the names in the operator's schema. `dtype` is that of its result."""

    def __init__(self, tape: Tape, named: dict[str, Any], dtype: np.dtype) -> None:
        self._tape, self.named, self.dtype = tape, named, dtype

    def __getitem__(self, name: str) -> Operand:
        """In the type that the operator computes in, to which PyTorch rounds a Python number."""
        return self.typed(name, self.dtype)

    def typed(self, name: str, dtype: np.dtype) -> Operand:
        value = self.named[name]
        if isinstance(value, Traced):
            return self._tape.cast(value, dtype)
        with np.errstate(over="ignore"):
            converted = np.asarray(value).astype(dtype)
        # A number is kept wider than float16 for longer, and is not cut down to an integer.
        if (dtype.itemsize < 4 or dtype.kind != "f") and not np.array_equal(converted, value):
            raise NoRule
        return converted

    def optional(self, name: str) -> Operand | None:
        return None if self.named.get(name) is None else self[name]

    def compared(self) -> tuple[Operand, Operand]:
        """Both sides of a comparison, which must be tensors of one type, or a tensor and a number."""
        dtypes = {self.named[name].dtype for name in ("self", "other") if hasattr(self.named[name], "dtype")}
        if len(dtypes) != 1:
            raise NoRule
        dtype = dtypes.pop()
        return self.typed("self", dtype), self.typed("other", dtype)

    @property
    def axes(self) -> Sequence[int]:
        given, rank = self.named.get("dim"), len(self.named["self"].shape)
        if not rank:
            raise NoRule
        return [given] if isinstance(given, int) else given or range(rank)

    @property
    def keeps_axes(self) -> bool:
        return bool(self.named.get("keepdim"))


Rule = Callable[[Tape, Arguments], Any]


def _binary(op: str) -> Rule:
    def rule(tape: Tape, given: Arguments) -> Traced:
        if given.named.get("alpha", 1) != 1 or given.named.get("rounding_mode") or "other" not in given.named:
            raise NoRule
        a, b = given["self"], given["other"]
        if op in ("sub", "rsub"):
            return tape.subtract(a, b) if op == "sub" else tape.subtract(b, a)
        return tape.apply(op, a, b)

    return rule


def _logical(op: str) -> Rule:
    def rule(tape: Tape, given: Arguments) -> Traced:
        if given.dtype != bool:
            raise NoRule
        return tape.apply(op, *(given[name] for name in ("self", "other") if name in given.named))

    return rule


def _extreme(op: str) -> Rule:
    def rule(tape: Tape, given: Arguments) -> Traced:
        if "other" in given.named:
            return tape.apply(op, given["self"], given["other"])
        return tape.reduce("greatest" if op == "max" else "least", given["self"], given.axes, given.keeps_axes)

    return rule


def _compare(op: str) -> Rule:
    return lambda tape, given: tape.compare(op, *given.compared())


def _norm(tape: Tape, given: Arguments) -> Traced:
    if given.named.get("ord", given.named.get("p")) != 1 or given.dtype != given.named["self"].dtype:
        raise NoRule
    return tape.reduce("sum", tape.apply("abs", given["self"]), given.axes, given.keeps_axes)


def _without_faults(tape: Tape, given: Arguments) -> Traced:
    x, largest = tape.traced(given["self"]), np.finfo(given.dtype).max
    for name, default, is_fault in (
        ("nan", 0, tape.is_nan),
        ("posinf", largest, lambda each: tape.is_infinite(each, negative=False)),
        ("neginf", -largest, lambda each: tape.is_infinite(each, positive=False)),
    ):
        value = np.array(default, given.dtype) if given.named.get(name) is None else given[name]
        if not np.isfinite(value).all():  # type: ignore[arg-type]
            raise NoRule
        x = tape.apply("where", is_fault(x), value, x)
    return x


def _top(tape: Tape, given: Arguments) -> list[Traced]:
    named = given.named
    return list(tape.top(given["self"], named["k"], named["dim"], named["largest"] and named["sorted"]))


def _scatter(tape: Tape, given: Arguments) -> Traced:
    indices = tape.traced(given.named["index"])
    if given.named.get("reduce"):
        raise NoRule
    updates = given["src"] if "src" in given.named else np.broadcast_to(given["value"], indices.shape)  # type: ignore[arg-type]
    return tape.scatter(given["self"], indices, updates, given.named["dim"])


def _where(tape: Tape, given: Arguments) -> Traced:
    return tape.apply("where", given.typed("condition", np.dtype(bool)), given["self"], given["other"])


def _masked(tape: Tape, given: Arguments) -> Traced:
    return tape.apply("where", given.typed("mask", np.dtype(bool)), given["value"], given["self"])


RULES: dict[str, Rule] = {
    "add": _binary("sum"),
    **{name: _binary(name) for name in ("sub", "rsub", "mul", "div")},
    **{name: _compare(name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{f"{kind}_{op}": _logical(op) for kind in ("logical", "bitwise") for op in ("and", "or", "xor", "not")},
    **{f"__{op}__": _logical(op) for op in ("and", "or", "xor")},
    **dict.fromkeys(("max", "maximum", "amax"), _extreme("max")),
    **dict.fromkeys(("min", "minimum", "amin"), _extreme("min")),
    **dict.fromkeys(
        ("clamp", "clip", "clamp_min", "clamp_max"),
        lambda tape, given: tape.clip(given["self"], given.optional("min"), given.optional("max")),
    ),
    **dict.fromkeys(("to", "_to_copy", "type_as"), lambda tape, given: tape.traced(given["self"])),
    **dict.fromkeys(("norm", "linalg_vector_norm"), _norm),
    "hardtanh": lambda tape, given: tape.clip(given["self"], given["min_val"], given["max_val"]),
    "relu": lambda tape, given: tape.clip(given["self"], np.zeros((), given.dtype), None),
    "abs": lambda tape, given: tape.apply("abs", given["self"]),
    "neg": lambda tape, given: tape.apply("neg", given["self"]),
    "reciprocal": lambda tape, given: tape.apply("div", np.ones((), given.dtype), given["self"]),
    "sum": lambda tape, given: tape.reduce("sum", given["self"], given.axes, given.keeps_axes, from_zero=True),
    "mean": lambda tape, given: tape.mean(given["self"], given.axes, given.keeps_axes, from_zero=True),
    "isnan": lambda tape, given: tape.is_nan(given.named["self"]),
    "isinf": lambda tape, given: tape.is_infinite(given.named["self"]),
    "isfinite": lambda tape, given: tape.compare(
        "lt", tape.apply("abs", given.named["self"]), np.array(np.inf, given.named["self"].dtype)
    ),
    "nan_to_num": _without_faults,
    "where": _where,
    "masked_fill": _masked,
    "topk": _top,
    "gather": lambda tape, given: tape.gather(given["self"], given.named["index"], given.named["dim"]),
    "scatter": _scatter,
}
