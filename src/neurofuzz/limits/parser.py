"""Parses the text of a limit into an expression tree. Nothing here is ever passed to eval."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from neurofuzz.errors import InputError, suggest
from neurofuzz.limits import tree, units
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.tree import Expression

MOST_CHARACTERS = 200_000
Functions = Mapping[str, Callable[..., Expression]]
KEYWORDS = ("and", "or", "not")

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*|%|°)"
    r"|(?P<symbol><=|>=|==|!=|\.\.\.|\S)"
)
_WITH_COMMA = re.compile(r"[0-9._]+,[0-9][0-9.,]*")
_BINDING = {"or": 1, "and": 2, **dict.fromkeys(tree.COMPARISONS, 4), "+": 5, "-": 5, "*": 6, "/": 6, "^": 8}
_NOT_BINDING, _SIGN_BINDING = 3, 7


class _Token(NamedTuple):
    """One number, name or symbol of a limit's text."""

    kind: str
    text: str
    start: int
    end: int


def parse(
    text: str, names: Mapping[str, Expression], functions: Functions | None = None, exact: bool = False
) -> Expression:
    """The checked tree of an expression. `functions` are those beyond the tree's own."""
    parser = _Parser(text, names, functions or {}, exact)
    node = parser.expression()
    parser.expect("")
    return node


def parse_indices(text: str, array: Expression) -> Expression:
    """`array` under indices such as "[:, 0]"."""
    parser = _Parser(text, {}, {})
    node = parser.indexed(array)
    parser.expect("")
    return node


class _Parser:
    """A recursive descent parser for limits and signals."""

    def __init__(self, text: str, names: Mapping[str, Expression], functions: Functions, exact: bool = False) -> None:
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"the expression is over the limit of {MOST_CHARACTERS:,} characters. Shorten it.")
        self.text = units.plain_symbols(text)
        self.names = {units.plain_symbols(name): node for name, node in names.items()}
        self.tokens = [_Token(str(m.lastgroup), m[0], m.start(), m.end()) for m in _TOKEN.finditer(self.text)]
        self.functions, self.exact = functions, exact
        self.position = self.depth = 0

    def peek(self, ahead: int = 0) -> _Token:
        at = self.position + ahead
        return self.tokens[at] if at < len(self.tokens) else _Token("end", "", len(self.text), len(self.text))

    def take(self) -> _Token:
        self.position += 1
        return self.peek(-1)

    def accept(self, text: str) -> bool:
        if found := self.peek().text == text:
            self.position += 1
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.surprise(f"'{text}'" if text else "an operator or the end")

    def surprise(self, wanted: str) -> InputError:
        token = self.peek()
        found = f"'{token.text}' at character {token.start + 1}" if token.text else "the end"
        return InputError(f"expected {wanted}, but found {found}. A limit reads like: sum(x) <= 6 mA")

    def expression(self, binding: int = 0) -> Expression:
        self.depth += 1
        if self.depth > tree.MOST_DEPTH:
            raise InputError(f"the expression is more than {tree.MOST_DEPTH} levels deep. Simplify it.")
        node = self.operand()
        chained: Expression | None = None
        while _BINDING.get(op := self.peek().text, 0) > binding:
            self.take()
            right = self.expression(_SIGN_BINDING if op == "^" else _BINDING[op])
            if op in tree.COMPARISONS and chained is not None:
                node = tree.binary("and", node, tree.binary(op, chained, right, self.exact))
            else:
                node = tree.binary(op, node, right, self.exact)
            chained = right if op in tree.COMPARISONS else None
        self.depth -= 1
        return node

    def operand(self) -> Expression:
        if self.accept("not"):
            return tree.unary("not", self.expression(_NOT_BINDING))
        if self.accept("-"):
            return tree.unary("negate", self.expression(_SIGN_BINDING))
        if self.accept("+"):
            return self.expression(_SIGN_BINDING)
        if self.accept("("):
            node = self.expression()
            self.expect(")")
            return self.indexed(node)
        if self.peek().kind == "number":
            return self.quantity()
        if self.peek().kind != "name":
            raise self.surprise("a number, a signal or a function")
        name = self.take().text
        if self.accept("("):
            return self.indexed(self.call(name))
        if name not in self.names:
            raise InputError(f"unknown signal '{name}'. {suggest(name, self.names)}")
        return self.indexed(self.names[name])

    def quantity(self) -> Expression:
        number = self.take()
        if digits := _WITH_COMMA.match(self.text, number.start):
            raise InputError(
                f"the comma in '{digits[0][:40]}' is ambiguous. Write decimals with a point, "
                "thousands with no separator, and a space after a comma between arguments."
            )
        if self.peek().kind != "name" or self.peek().text in KEYWORDS:
            return tree.constant(float(number.text))
        start, word = self.peek().start, self.peek().text
        if word in self.names and not units.is_unit(word):
            raise InputError(f"'{word}' is a signal, not a unit. Write {number.text} * {word}.")
        self.unit_factor()
        while self.peek().text in ("*", "/") and self.unit_continues():
            self.take()
            self.unit_factor()
        return tree.constant(float(number.text), units.parse_unit(self.text[start : self.peek(-1).end]))

    def unit_factor(self) -> None:
        self.take()
        if self.accept("^"):
            self.integer()

    def unit_continues(self) -> bool:
        """Tells `30 uC / cm2` from `30 uC / area`."""
        word = self.peek(1)
        if word.kind != "name" or self.peek(2).text == "(":
            return False
        if word.text not in self.names:
            return units.is_unit(word.text)
        if units.is_unit(word.text) and word.start == self.peek(-1).end + 1 and word.text != "threshold":
            raise InputError(f"'{word.text}' is both a unit and a signal here. Rename the signal.")
        return False

    def call(self, name: str) -> Expression:
        if name in self.functions:
            return self.call_with_arguments(name)
        if name not in tree.REDUCTIONS + tree.ELEMENTWISE:
            known = (*tree.REDUCTIONS, *tree.ELEMENTWISE, *self.functions)
            raise InputError(f"unknown function '{name}'. {suggest(name, known)}")
        node, axis = self.expression(), None
        if name in tree.REDUCTIONS and self.accept(","):
            if (self.peek().text, self.peek(1).text) == ("axis", "="):
                self.position += 2
                axis = self.integer()
            elif name in ("max", "min"):
                node = tree.binary(f"{name}imum", node, self.expression())
                self.expect(")")
                return node
            else:
                raise self.surprise("axis=")
        self.expect(")")
        if axis is not None and node.frame and len(node.shape) > 1 and "transpose" in node.ops:
            raise InputError(
                "in a limit, time is the first axis whatever the signal's 'axes' say, so axis= is unclear here. "
                "Leave it out to reduce each frame, or use window_sum over time."
            )
        return tree.reduction(name, node, axis) if name in tree.REDUCTIONS else tree.unary(name, node)

    def call_with_arguments(self, name: str) -> Expression:
        arguments = [self.expression()]
        while self.accept(","):
            arguments.append(self.expression())
        self.expect(")")
        wanted = inspect.signature(self.functions[name]).parameters
        if not sum(each.default is each.empty for each in wanted.values()) <= len(arguments) <= len(wanted):
            raise InputError(f"'{name}' is written {name}({', '.join(wanted)}).")
        return self.functions[name](*arguments)

    def indexed(self, node: Expression) -> Expression:
        while self.accept("["):
            parts = [self.index_part()]
            while self.accept(","):
                parts.append(self.index_part())
            self.expect("]")
            if parts.count(None) > 1:
                raise InputError("an index may hold only one '...'.")
            skipped = [slice(None)] * (len(node.shape) - len(parts) + 1)
            key = tuple(p for part in parts for p in (skipped if part is None else [part]))
            is_unclear = len(key) < len(node.shape) or "transpose" in node.ops
            if node.frame and len(node.shape) > 1 and key[0] != slice(None) and is_unclear:
                raise InputError(
                    "a signal over time has time as its first axis, so this would pick frames. For an electrode, "
                    "write x[:, 0]. For frames, write x[0, :] on a signal whose 'axes' begin with time."
                )
            node = tree.index(node, key)
        return node

    def index_part(self) -> int | slice | None:
        if self.accept("..."):
            return None
        ends = [self.optional_integer()]
        while len(ends) < 3 and self.accept(":"):
            ends.append(self.optional_integer())
        if ends == [None]:
            raise self.surprise("an index")
        return ends[0] if len(ends) == 1 else slice(*ends)

    def optional_integer(self) -> int | None:
        return None if self.peek().text in (":", ",", "]") else self.integer()

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        if not re.fullmatch("[0-9]{1,9}", self.peek().text):
            raise self.surprise("a whole number")
        return sign * int(self.take().text)


def quantity(text: str, dimension: units.Dimension) -> float:
    """The SI value of a text such as "2 ms"."""
    return fixed_value(parse(text, {}), dimension, f"'{text}'")


def fixed_value(node: Expression, dimension: units.Dimension, what: str) -> float:
    usual = units.usual_unit(dimension)
    if node.sources or node.shape or node.is_truth or node.unit.dimension != dimension:
        raise InputError(f"{what} must be {units.describe(usual)}, such as 10 {usual.text}.")
    if not 0 < (value := float(Evaluation({}).value(node)[0])) < math.inf:
        raise InputError(f"{what} must be above zero.")
    return value
