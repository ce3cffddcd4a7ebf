"""PromQL that is built from names, which therefore stay names."""

import os
import re
from collections.abc import Iterable

from opskit.model.matchers import Matcher

_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")
_LONG_LIST = 2000
"""A plain list is looked up in the index, but VictoriaMetrics refuses a query of over 16 kB."""


def literal(text: str) -> str:
    """A regular expression that matches only this text."""
    return _SPECIAL.sub(r"\\\g<0>", text)


def any_of(texts: Iterable[str]) -> str:
    names = sorted(set(texts))
    plain = "|".join(map(literal, names))
    if len(plain) <= _LONG_LIST:
        return plain
    head = os.path.commonprefix(names)  # noqa: RUF071 - these are no paths
    rests = [name[len(head) :] for name in names]
    tail = os.path.commonprefix([rest[::-1] for rest in rests])[::-1]  # noqa: RUF071
    middles = (literal(rest[: len(rest) - len(tail)]) for rest in rests)
    return f"{literal(head)}(?:{'|'.join(middles)}){literal(tail)}"


def equal(label: str, value: str) -> Matcher:
    return Matcher(label, "=", value)


def like(label: str, pattern: str) -> Matcher:
    return Matcher(label, "=~", pattern)


def among(label: str, values: Iterable[str]) -> Matcher:
    return like(label, any_of(values))


def selector(name: str, *matchers: Matcher) -> str:
    return f"{name}{{{','.join(map(str, matchers))}}}"


def either(expressions: Iterable[str]) -> str:
    return " or ".join(expressions)


def seconds(amount: float) -> str:
    return f"{max(round(amount), 1)}s"
