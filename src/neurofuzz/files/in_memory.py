"""Arrays and functions that a Python caller gives where a target file would name a file or hold a text."""

import hashlib
import os
from typing import Annotated, Any, Self

import numpy as np
from pydantic import WrapValidator

from neurofuzz.errors import InputError

_PREFIX = "<in memory: "


class InMemory(str):
    """A text that identifies an object by its hash, and carries the object as `value`.

    A manifest stores only the text. That is enough to tell whether a later target has the same object.
    """

    value: Any

    @classmethod
    def of(cls, value: Any, description: str, content: bytes) -> Self:
        text = cls(f"{_PREFIX}{description}, sha256 {hashlib.sha256(content).hexdigest()}>")
        text.value = value
        return text

    @classmethod
    def of_array(cls, given: Any) -> Self:
        """Holds a copy, so that the hash stays true if the caller changes her array."""
        try:
            array = np.array(given.detach().cpu().numpy() if hasattr(given, "detach") else given)
        except (TypeError, ValueError) as error:
            raise InputError("these are not one array. Give them all one shape, and stack them.") from error
        if array.dtype.kind not in "fiubUS":
            raise InputError(f"give a path or a NumPy array of numbers, not {type(given).__name__}.")
        return cls.of(array, f"array {list(array.shape)} {array.dtype}", array.tobytes())


def path_or_array(given: Any) -> str:
    """A path as a text, or anything else as an InMemory array."""
    return os.fspath(given) if isinstance(given, str | os.PathLike) else InMemory.of_array(given)


def held_by(text: str) -> Any:
    """The object that this text stands for, or None for an ordinary text.

    Raises:
        InputError: The text was read from a stored run, so its object is gone.
    """
    if isinstance(text, InMemory):
        return text.value
    if text.startswith(_PREFIX):
        raise InputError(
            "this was a Python object, which a run does not store. "
            "Make the target again with neurofuzz.load, and pass it as the argument 'target'."
        )
    return None


# The type of a key that may hold an InMemory. Pydantic would otherwise turn it into a plain text.
TextOrObject = Annotated[
    str, WrapValidator(lambda given, check: given if isinstance(given, InMemory) else check(given))
]
