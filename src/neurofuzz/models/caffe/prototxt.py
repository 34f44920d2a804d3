"""Reads protobuf's text format, as Caffe writes it, without a schema."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

_TOKEN = re.compile(r"""#.*|("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[{}<>\[\]]|[^\s{}<>\[\]:,;#]+)""")

# Any field may repeat, so each holds a list: of strings, or of further messages.
Message = defaultdict[str, list[Any]]


def parse(text: str) -> Message:
    return _message(filter(None, _TOKEN.findall(text)), closers=("",))


def _message(tokens: Iterator[str], closers: tuple[str, ...]) -> Message:
    message: Message = defaultdict(list)
    while (field := next(tokens, "")) not in closers:
        if not field.isidentifier():
            raise ValueError(f"'{field}' stands where a field's name should" if field else "it ends inside a block")
        if (first := next(tokens, "")) == "[":
            message[field] += [_value(token, tokens) for token in iter(lambda: next(tokens, "]"), "]")]
        else:
            message[field].append(_value(first, tokens))
    return message


def _value(token: str, tokens: Iterator[str]) -> Message | str:
    return _message(tokens, closers=("}", ">")) if token in ("{", "<") else token.strip("\"'")
