"""Checks the names and descriptions that people type."""

from neurofuzz.errors import InputError


def line(label: str, given: str, most: int, required: bool = True) -> str:
    text = " ".join(given.split())
    if required and not text:
        raise InputError(f"{label} is empty. Give one.")
    if len(text) > most:
        raise InputError(f"{label} is over {most} characters long. Shorten it.")
    if not text.isprintable():
        raise InputError(f"{label} holds a control character. Type it again.")
    return text
