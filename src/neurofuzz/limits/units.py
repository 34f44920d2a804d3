"""Physical units. Every value inside a limit is held in SI; a Unit says how to show it."""

import math
import re
from dataclasses import dataclass
from functools import cache, lru_cache

import pint

from neurofuzz.errors import InputError, suggest

Dimension = frozenset[tuple[str, float]]

# pint knows far too much: to it "ma" is a milliyear and "MA" a mega-ampere, and both are typos here.
_SMALL = {"", "kilo", "milli", "micro", "nano", "pico"}
_PREFIXES = {
    **dict.fromkeys(["ampere", "coulomb", "volt", "second", "watt", "joule", "farad"], _SMALL),
    **dict.fromkeys(["gram", "newton", "radian", "kelvin"], _SMALL),
    **dict.fromkeys(["minute", "hour", "degree", "percent", "threshold"], frozenset([""])),
    "hertz": {"", "kilo", "mega"},
    "ohm": {"", "kilo", "mega"},
    "meter": _SMALL | {"centi"},
}
_COMMON = ["A", "mA", "uA", "nA", "C", "mC", "uC", "nC", "pC", "V", "mV", "s", "ms", "us", "Hz", "kHz"]
_COMMON += ["m", "cm", "mm", "um", "ohm", "kohm", "W", "mW", "uW", "J", "uJ", "nF", "uF", "xTh", "%"]
_FACTOR = re.compile(r"\s*([*/]?)\s*([^\W\d_]+|%|°|1)(?:\s*\^\s*(-?\d)|(\d))?\s*")
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_TYPOGRAPHY = str.maketrans(
    {"µ": "u", "μ": "u", "\u2126": "ohm", "\u03a9": "ohm", "≤": "<=", "≥": ">=", "≠": "!="}
    | {"×": "*", "·": "*", "−": "-", "–": "-"}
)


@dataclass(frozen=True)
class Unit:
    """A physical unit: its dimension, its size in SI units, and how it is written."""

    text: str
    scale: float
    dimension: Dimension

    def show(self, si_value: float) -> str:
        return f"{si_value / self.scale:.4g} {self.text}".strip()


def _dimension(**powers: float) -> Dimension:
    return frozenset((name, float(power)) for name, power in powers.items() if power)


NUMBER = Unit("", 1.0, _dimension())
CURRENT = _dimension(current=1)
CHARGE = _dimension(current=1, time=1)
VOLTAGE = _dimension(current=-1, time=-3, mass=1, length=2)
THRESHOLD = _dimension(threshold=1)
DURATION = _dimension(time=1)
FREQUENCY = _dimension(time=-1)
LENGTH, AREA = _dimension(length=1), _dimension(length=2)
RESISTANCE = _dimension(current=-2, time=-3, mass=1, length=2)
POWER = _dimension(time=-3, mass=1, length=2)
CHARGE_DENSITY = _dimension(current=1, time=1, length=-2)
MAGNITUDES = {CURRENT, CHARGE, VOLTAGE, THRESHOLD, CHARGE_DENSITY, _dimension(current=1, length=-2)}

_NAMED = {
    NUMBER.dimension: ("a pure number", NUMBER),
    CURRENT: ("a current", Unit("uA", 1e-6, CURRENT)),
    CHARGE: ("a charge", Unit("nC", 1e-9, CHARGE)),
    VOLTAGE: ("a voltage", Unit("V", 1.0, VOLTAGE)),
    THRESHOLD: ("a multiple of threshold", Unit("xTh", 1.0, THRESHOLD)),
    DURATION: ("a duration", Unit("ms", 1e-3, DURATION)),
    FREQUENCY: ("a frequency", Unit("Hz", 1.0, FREQUENCY)),
    LENGTH: ("a length", Unit("um", 1e-6, LENGTH)),
    AREA: ("an area", Unit("um^2", 1e-12, AREA)),
    RESISTANCE: ("an impedance", Unit("kohm", 1e3, RESISTANCE)),
    POWER: ("a power", Unit("mW", 1e-3, POWER)),
    CHARGE_DENSITY: ("a charge density", Unit("uC/cm^2", 1e-2, CHARGE_DENSITY)),
}
_BASE_SYMBOLS = {
    "current": "A",
    "time": "s",
    "length": "m",
    "mass": "kg",
    "temperature": "K",
    "threshold": "xTh",
}


def plain_symbols(text: str) -> str:
    """Text from a word processor, spelled as a keyboard would."""
    text = re.sub("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda run: "^" + run[0].translate(_SUPERSCRIPTS), text)
    return text.translate(_TYPOGRAPHY).replace("**", "^")


@cache
def _registry() -> "pint.UnitRegistry[float]":
    registry: pint.UnitRegistry[float] = pint.UnitRegistry()
    registry.define("threshold = [threshold] = xTh")
    return registry


@cache
def _simple_unit(name: str) -> Unit | None:
    if name == "1":
        return NUMBER
    spelled = {"%": "percent", "°": "degree"}.get(name, name.replace("Ohm", "ohm"))
    # pint would read "uAs" as the plural of uA.
    if re.search("[A-Z]s$", spelled):
        return None
    for prefix, base, _ in _registry().parse_unit_name(spelled):
        if prefix in _PREFIXES.get(base, ()):
            quantity = _registry().Quantity(1.0, prefix + base).to_base_units()
            powers = {key.strip("[]"): float(power) for key, power in quantity.dimensionality.items()}  # type: ignore[arg-type]
            return Unit(name, float(f"{quantity.magnitude:.15g}"), _dimension(**powers))
    return None


def is_unit(word: str) -> bool:
    return _simple_unit(word.rstrip("0123456789")) is not None


def with_usual_case(text: str) -> str:
    """For the unit in a heading that is typed in capitals or in small letters: "UM" is um, and "ua" is uA."""
    # Whether "mohm" is mega or milli can't be told.
    usual = {unit.casefold(): unit for unit in _COMMON} | ({"mohm": "Mohm"} if text.startswith("M") else {})

    def respelled(word: re.Match[str]) -> str:
        return word[0] if is_unit(word[0]) else usual.get(plain_symbols(word[0].casefold()), word[0])

    return re.sub(r"[^\W\d_]+", respelled, plain_symbols(text))


@lru_cache(maxsize=256)
def parse_unit(text: str) -> Unit:
    """Reads "uA", "µC/cm²" or "1"."""
    plain = plain_symbols(text).strip()
    scale, dimension, position = 1.0, NUMBER.dimension, 0
    while position < len(plain) or position == 0:
        factor = _FACTOR.match(plain, position)
        if factor is None or bool(factor[1]) != (position > 0):
            raise InputError(f"'{text}' is not a unit. Write one such as uA or uC/cm^2, or \"1\" for none.")
        unit = _simple_unit(factor[2])
        if unit is None:
            raise InputError(f"unknown unit '{factor[2]}'. {suggest(factor[2], _COMMON)}")
        power = int(factor[3] or factor[4] or 1) * (-1 if factor[1] == "/" else 1)
        scale *= unit.scale**power
        dimension = combine(dimension, unit.dimension, power)
        position = factor.end()
    if not 0 < scale < math.inf:
        raise InputError(f"'{text[:40]}' is too large or too small a unit. Write one such as uA.")
    return Unit("" if plain == "1" else plain, scale, dimension)


def combine(first: Dimension, second: Dimension, power: float = 1) -> Dimension:
    """The dimension of first * second ** power."""
    powers = dict(first)
    for name, exponent in second:
        powers[name] = round(powers.get(name, 0) + exponent * power, 9)
    return _dimension(**powers)


def usual_unit(dimension: Dimension) -> Unit:
    if dimension in _NAMED:
        return _NAMED[dimension][1]
    parts = [_BASE_SYMBOLS[name] + (f"^{power:g}" if power != 1 else "") for name, power in sorted(dimension)]
    return Unit("*".join(parts), 1.0, dimension)


def describe(unit: Unit) -> str:
    return _NAMED[unit.dimension][0] if unit.dimension in _NAMED else f"a quantity in {unit.text}"
