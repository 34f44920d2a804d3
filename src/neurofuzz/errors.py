"""The ways in which a command ends without a verdict."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

on_command_line = ContextVar("on_command_line", default=False)


class NeurofuzzError(Exception):
    """A failure that its message explains in full."""


class InputError(NeurofuzzError):
    """The command line, the target or a file is wrong."""


class OptionError(InputError):
    """An option of a job is wrong. The message names it as the caller knows it: as an argument, or as a flag."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{option(name)}: {problem}")

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        return InputError, (str(self),)


class ModelError(NeurofuzzError):
    """The model under test raised, or returned something unusable."""


class StorageError(NeurofuzzError):
    """A run directory could not be written."""


class ReadingNote(UserWarning):
    """Something that the user should know of how a file was read. A run lists it among its notes."""


class ReadingDoubt(ReadingNote):
    """A file was read in a way that may not be what the user meant. A run with one gives no pass."""


@contextmanager
def collecting(notes: list[ReadingNote]) -> Iterator[None]:
    """Adds to `notes` each ReadingNote that is issued meanwhile with `warnings.warn`."""
    with warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always", ReadingNote)
        yield
    notes += [each.message for each in issued if isinstance(each.message, ReadingNote)]


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefixes an InputError with the file or key that it concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__


def for_option(name: str) -> AbstractContextManager[None]:
    """Prefixes an InputError with the option that it concerns."""
    return located(option(name))


def option(name: str) -> str:
    """An option's name for a message: `black_box` in Python, and `--black-box` on the command line."""
    return f"--{name.replace('_', '-')}" if on_command_line.get() else name


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them."""
    names = list(known)
    by_lower_case = {name.lower(): name for name in names}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def brief(error: BaseException) -> str:
    """Someone else's exception as one line."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text[:400]}" if text else type(error).__name__


def is_out_of_device_memory(error: BaseException | None) -> bool:
    """By name, so that asking needn't import PyTorch."""
    return error is not None and (
        type(error).__name__ == "OutOfMemoryError" or is_out_of_device_memory(error.__cause__)
    )
