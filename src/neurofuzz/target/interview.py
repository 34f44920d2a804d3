"""The questions that `neurofuzz init` asks. Each answer is checked, and an empty one leaves a line to fill in."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from neurofuzz.errors import InputError
from neurofuzz.files import user_path
from neurofuzz.limits import parser, units
from neurofuzz.space.seeds import file_and_key, files_under

T = TypeVar("T")
_NAMES = {
    units.CURRENT: "amplitude",
    units.DURATION: "phase",
    units.FREQUENCY: "frequency",
    units.CHARGE: "charge",
    units.VOLTAGE: "voltage",
}
_TIMING = {
    "phase": (units.DURATION, "How long is one phase of a pulse, if the stimulator fixes that? For example 0.2 ms"),
    "frequency": (units.FREQUENCY, "What is the pulse rate, if the stimulator fixes that? For example 300 Hz"),
}


class Interview:
    """Asks for what a model's file does not say. Without `ask`, every answer is empty.

    Args:
        ask: Shows a question, and returns the answer.
        refuse: Shows why an answer won't do. The question is then asked again.
    """

    def __init__(self, ask: Callable[[str], str] = lambda _: "", refuse: Callable[[str], object] = print) -> None:
        self._ask, self._refuse = ask, refuse
        self.signals: dict[str, units.Dimension] = {}

    def shape(self, name: str, known: tuple[int | None, ...]) -> tuple[int | None, ...]:
        def read(text: str) -> tuple[int, ...]:
            sizes = _numbers(text.replace("x", " "))
            if not all(size.is_integer() and size > 0 for size in sizes):
                raise InputError("Give whole numbers above zero.")
            return tuple(map(int, sizes))

        question = f"What shape has the input '{name}', without the batch axis? For example 49 49 1"
        return (self._answer(question, read) if None in known else None) or known

    def layout(self, name: str, shape: tuple[int | None, ...], choices: tuple[str, ...]) -> str | None:
        def read(text: str) -> str:
            if text.upper() not in choices:
                raise InputError(f"Choose from {', '.join(choices)}.")
            return text.upper()

        sizes = " x ".join(str(size or "?") for size in shape)
        return self._answer(
            f"If '{name}' ({sizes}) is a picture, how are its axes laid out? {' or '.join(choices)}", read
        )

    def extent(self, name: str, size: int | None) -> dict[str, list[float]] | None:
        """Return `range`, `value`, or `low` and `high`."""

        def read(text: str) -> dict[str, list[float]]:
            ends = [_numbers(part) for part in text.split(" to ")]
            if len(ends) == 1 and len(ends[0]) == size:
                return {"value": ends[0]}
            if len(ends) != 2 or len(ends[0]) != len(ends[1]) or len(ends[0]) not in (1, size):
                raise InputError("Write the lowest, then 'to', then the highest, as in: 0 to 1")
            if any(low > high for low, high in zip(*ends, strict=True)) or ends[0] == ends[1]:
                raise InputError("The lowest must come first, and be under the highest.")
            return {"range": ends[0] + ends[1]} if len(ends[0]) == 1 else {"low": ends[0], "high": ends[1]}

        each = f", or {size} lows 'to' {size} highs, or {size} fixed values" if size and 1 < size <= 16 else ""
        return self._answer(f"What values can '{name}' take? For example 0 to 1{each}", read)

    def seeds(self, name: str) -> str | None:
        """Return a path or pattern, as it is seen from the working folder."""

        def read(text: str) -> str:
            text = text.strip("\"'")
            path = user_path(Path.cwd(), file := file_and_key(text)[0])
            if not path.is_file() and not files_under(path, Path.cwd(), file):
                raise InputError(f"There is nothing at {path}.")
            return text

        return self._answer(f"Where are some ordinary examples of '{name}'? A folder, a pattern or a file", read)

    def signal(self, source: str) -> tuple[str, str] | None:
        """Return a name and a unit for what the model emits."""

        def read_name(text: str) -> str:
            if not text.isidentifier() or text in self.signals or units.is_unit(text):
                raise InputError("Give one word that is no unit, and no other signal's name.")
            return text

        question = f"In which unit does the model emit {source}? For example uA, A, Hz or ms"
        if not (answer := self._answer(question, lambda text: (text, units.parse_unit(text).dimension))):
            return None
        unit, dimension = answer
        usual = _NAMES.get(dimension, "value")
        usual += f"_{len(self.signals) + 1}" * (usual in self.signals)
        name = self._answer(f"What is it called? [{usual}]", read_name) or usual
        self.signals[name] = dimension
        return name, unit

    def constants(self) -> dict[str, str]:
        """Ask for the timing that a model of currents does not emit."""
        found = {}
        for name, (dimension, question) in _TIMING.items() if self._named(units.CURRENT) else ():
            if (
                not self._named(dimension)
                and name not in self.signals
                and (text := self._quantity(question, dimension))
            ):
                found[name], self.signals[name] = text, dimension
        return found

    def limits(self) -> dict[str, str]:
        """Ask for the bound of each usual limit that the signals can express. None has a default."""
        amplitude, phase, rate = map(self._named, (units.CURRENT, units.DURATION, units.FREQUENCY))
        found = {}
        question = "What is the most charge for one phase on one electrode? A number and a unit, such as nC"
        if amplitude and phase and (bound := self._quantity(question, units.CHARGE)):
            found["charge"] = f"{amplitude} * {phase} <= {bound}"
        question = "What is the most current for all electrodes together? A number and a unit, such as mA"
        if amplitude and (bound := self._quantity(question, units.CURRENT)):
            found["current"] = f"sum({amplitude}) <= {bound}"
        most = self._answer("How many electrodes may be on at once?", _count) if amplitude else None
        if most and (on := self._quantity("Above what current is one on? A number and a unit", units.CURRENT)):
            found["active"] = f"count({amplitude} > {on}) <= {most}"
        question = "Must both phases of a pulse end before the next pulse? yes or no"
        if phase and rate and bool(self._answer(question, _yes)):
            found["pulse"] = f"2 * {phase} * {rate} <= 1"
        return found

    def _named(self, dimension: units.Dimension) -> str:
        return next((name for name, own in self.signals.items() if own == dimension), "")

    def _quantity(self, question: str, dimension: units.Dimension) -> str | None:
        return self._answer(question, lambda text: text if parser.quantity(text, dimension) else None)

    def _answer(self, question: str, read: Callable[[str], T]) -> T | None:
        while text := self._ask(question).strip():
            try:
                return read(text)
            except InputError as error:
                self._refuse(str(error))
        return None


def _numbers(text: str) -> list[float]:
    """A comma must have a space after it, since 0,5 may be meant as a half."""
    try:
        numbers = [float(word) for word in text.strip(" []()").replace(", ", " ").split()]
    except ValueError:
        numbers = []
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError("Give numbers, with spaces between them and a point for decimals.")
    return numbers


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise InputError("Give a whole number above zero.")
    return int(text)


def _yes(text: str) -> bool:
    if text.lower() not in ("y", "yes", "n", "no"):
        raise InputError("Answer yes or no.")
    return text.lower().startswith("y")
