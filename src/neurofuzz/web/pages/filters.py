"""Template filters. The words for results are the report's."""

from typing import Any, cast

from django import template
from django.utils.html import format_html

from neurofuzz.limits.sites import show_ratio
from neurofuzz.report import blocks, text, wording
from neurofuzz.web import submissions
from neurofuzz.web.pages.target_errors import FieldError

register = template.Library()


def printable(value: object) -> str:
    return text.printable(str(value))


def number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{minutes} min {rest} s".removesuffix(" 0 s") if minutes else f"{seconds:.2g} s"


def shape(lengths: list[int | None]) -> str:
    text = " × ".join(str(length or "any") for length in lengths) or "1"
    return text if len(lengths) > 1 else f"{text} value{'s' * (text != '1')}"


def gauge(ratio: float | None, is_violated: bool) -> str:
    """Draw a ratio as a bar. The limit is half way along, and infinity at the end."""
    # As SVG, since the pages' policy allows no inline style.
    if ratio is None:
        return ""
    return cast(
        str,
        format_html(
            '<svg class="gauge" viewBox="0 0 100 14" aria-hidden="true"><rect class="track" y="3" width="100" '
            'height="8" rx="2"/><rect class="{}" y="3" width="{}" height="8" rx="2"/><path d="M50 0v14"/></svg>',
            "past" if is_violated else "within",
            f"{50 * max(ratio, 0) if ratio <= 1 else 100 - 50 / ratio:.1f}",
        ),
    )


def cell(content: blocks.Cell) -> str:
    words, style = blocks.styled(content)
    return cast(str, format_html('<b class="{}">{}</b>', style, words)) if style else words


def labelled(cells: list[blocks.Cell], headings: list[str]) -> list[tuple[str, blocks.Cell]]:
    return list(zip(headings, cells, strict=False))


def invalid(wrong: FieldError | None, field: str) -> str:
    """Return the attributes that mark a field as the one that an error is about."""
    is_marked = wrong and wrong.field == field
    return (
        cast(str, format_html(' aria-invalid="true" aria-describedby="{}" autofocus', "field-error"))
        if is_marked
        else ""
    )


def settings(given: dict[str, Any]) -> str:
    """Put a job's settings on one line."""
    words = {name: ", ".join(map(str, value)) if isinstance(value, list) else value for name, value in given.items()}
    words |= {name: f"{value:,}" for name, value in given.items() if type(value) is int}
    words |= {"time": duration(given["time"])} if "time" in given else {}
    shown = (name if value is True else f"{name} {value}" for name, value in words.items() if value is not False)
    return " · ".join(shown).replace("_", " ")


register.simple_tag(lambda context: submissions.hidden_fields(context.request), takes_context=True, name="form_keys")
register.filter("times", show_ratio)
for _name in "affected amount bound counted grounds most_plausible origin proven ratio verdict".split():  # noqa: SIM905
    register.filter(getattr(wording, _name))
for _own in (printable, number, duration, shape, gauge, cell, labelled, invalid, settings):
    register.filter(_own)
