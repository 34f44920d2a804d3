"""SVG elements, and a small chart to draw them on. Colours and strokes are classes of the style sheet."""

import html
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from neurofuzz.report.text import printable

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 14, 20, 33


def element(tag: str, content: str = "", /, **attributes: Any) -> Markup:
    """`content` is escaped unless it is Markup. In a keyword, `_` stands for `-`, and `kind` for `class`."""
    pairs = "".join(
        f' {"class" if key == "kind" else key.replace("_", "-")}="{_value(value)}"' for key, value in attributes.items()
    )
    return Markup(f"<{tag}{pairs}>{content if isinstance(content, Markup) else _value(content)}</{tag}>")


def _value(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else html.escape(printable(str(value)))


def drawing(parts: list[Markup], width: float, height: float, description: str, kind: str = "chart") -> Markup:
    box = f"0 0 {width:.0f} {height:.0f}"
    return element("svg", Markup().join(parts), viewBox=box, role="img", aria_label=description, kind=kind)


def dots(x: np.ndarray, y: np.ndarray) -> str:
    """Path data: strokes so short that only their caps show."""
    return "".join(dict.fromkeys(f"M{a:.1f} {b:.1f}h.01" for a, b in zip(x.tolist(), y.tolist(), strict=True)))


@dataclass(frozen=True)
class Axis:
    """The range, label and ticks of one axis of a chart."""

    low: float
    high: float
    label: str = ""
    whole: bool = False  # ticks at whole numbers only
    ticked: bool = True

    @classmethod
    def covering(cls, values: Any, label: str = "", whole: bool = False) -> "Axis":
        """From zero, or below, to a little past the finite values."""
        finite = np.asarray(values, np.float64)
        finite = finite[np.isfinite(finite)].clip(-1e300, 1e300)
        low, high = float(finite.min(initial=0)) * 1.08, float(finite.max(initial=0)) * 1.08
        return cls(low, high if high - low > 1e-300 else 1.0, label, whole)

    def share(self, values: Any) -> np.ndarray:
        return np.asarray((np.clip(values, self.low, self.high) - self.low) / (self.high - self.low))

    def shown(self, tick: float) -> str:
        reach = max(self.high, -self.low)
        size, suffix = (1e6, "M") if 2e6 <= reach < 1e10 else (1e3, "k") if 1e4 <= reach < 2e6 else (1, "")
        return f"{tick / size:.4g}{suffix}" if tick else "0"

    def ticks(self, most: int) -> list[float]:
        rough = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(rough))
        step = max(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough), float(self.whole))
        return [i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1) if self.ticked]


class Chart:
    """An SVG chart that is drawn on in the units of its axes."""

    def __init__(self, across: Axis, up: Axis, height: int = 180, width: int = 320) -> None:
        self.across, self.up, self.width, self.height = across, up, width, height
        self.parts: list[Markup] = []
        for tick in up.ticks(5 if height > 130 else 3):
            self.line([across.low, across.high], [tick, tick], "grid")
            self._text(up.shown(tick), _LEFT - 5, self._y(tick) + 3.5, "end")
        for tick in across.ticks(5):
            self.parts.append(element("path", d=f"M{self._x(tick):.1f} {height - _BOTTOM}v4", kind="axis"))
            self._text(across.shown(tick), self._x(tick), height - _BOTTOM + 15, "middle")
        self.line([across.low, across.high], [up.low, up.low], "axis")
        self._text(across.label, (_LEFT + width - _RIGHT) / 2, height - 3, "middle")
        self._text(up.label, 2, 11, "start")

    def line(self, x: Any, y: Any, kind: str) -> None:
        points = np.stack([self._x(x), self._y(y)], 1)
        points = points[np.isfinite(points).all(1)]
        self.parts.append(element("polyline", points=" ".join(f"{a:.1f},{b:.1f}" for a, b in points), kind=kind))

    def steps(self, x: Any, y: Any, kind: str) -> None:
        self.line(np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1], kind)

    def bars(self, x: np.ndarray, y: np.ndarray, width: float, kind: str) -> None:
        """`width` is in the units of the axis."""
        thickness = float(np.clip(0.8 * (self._x(self.across.low + width) - _LEFT), 0.8, 24))
        base = self._y(0)
        path = "".join(f"M{a:.1f} {base:.1f}V{b:.1f}" for a, b in zip(self._x(x), self._y(y), strict=True))
        self.parts.append(element("path", d=path, stroke_width=thickness, kind=kind))

    def dots(self, x: Any, y: Any, kind: str) -> None:
        self.parts.append(element("path", d=dots(self._x(x), self._y(y)), kind=kind))

    def level(self, y: float, label: str) -> None:
        self.line([self.across.low, self.across.high], [y, y], "bound")
        self._text(label, self.width - _RIGHT, self._y(y) - 4, "end", "halo")

    def upright(self, x: float, label: str, kind: str = "bound") -> None:
        self.line([x, x], [self.up.low, self.up.high], kind)
        self._text(label, float(np.clip(self._x(x), 90, self.width - 34)), _TOP - 4, "middle", "halo")

    def drawn(self, description: str) -> Markup:
        return drawing(self.parts, self.width, self.height, description)

    def _text(self, words: str, x: Any, y: Any, anchor: str, kind: str = "label") -> None:
        self.parts.append(element("text", words, x=float(x), y=float(y), text_anchor=anchor, kind=kind))

    def _x(self, values: Any) -> Any:
        return _LEFT + self.across.share(values) * (self.width - _LEFT - _RIGHT)

    def _y(self, values: Any) -> Any:
        return self.height - _BOTTOM - self.up.share(values) * (self.height - _BOTTOM - _TOP)
