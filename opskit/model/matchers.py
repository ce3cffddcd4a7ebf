"""Prometheus label matchers, such as `cluster="prod"`."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from opskit.errors import InvalidInput

_NAME = r"[a-zA-Z_][a-zA-Z0-9_]*"
_MATCHER = re.compile(
    rf"""\s*({_NAME})\s*(=~|!~|!=|=)\s*(?:"((?:[^"\\]|\\.)*)"|'([^'\\]*)')\s*(?:,|$)"""
)
_EXAMPLE = """Write it as { cluster = "prod" }, or as 'cluster=~"prod|canary"'."""


class Matcher(NamedTuple):
    label: str
    operator: str
    value: str

    def __str__(self) -> str:
        """As PromQL. Its strings take the escapes that JSON writes."""
        return f"{self.label}{self.operator}{json.dumps(self.value, ensure_ascii=False)}"


def parse_matchers(given: Mapping[str, str] | str | tuple[str, ...]) -> tuple[Matcher, ...]:
    """From labels and their values, or from PromQL's own form."""
    if isinstance(given, Mapping):
        for label in given:
            if not re.fullmatch(_NAME, label):
                raise InvalidInput(f"{label!r} is not a Prometheus label. {_EXAMPLE}")
        return tuple(Matcher(label, "=", value) for label, value in given.items())
    texts = (given,) if isinstance(given, str) else given
    return tuple(matcher for text in texts for matcher in _from_text(text))


def _from_text(text: str) -> list[Matcher]:
    rest = text.strip().removeprefix("{").removesuffix("}").strip()
    matchers = []
    while rest:
        if (found := _MATCHER.match(rest)) is None:
            raise InvalidInput(f"{rest!r} is not a label matcher. {_EXAMPLE}")
        label, operator, escaped, plain = found.groups()
        try:
            value = plain if escaped is None else json.loads(f'"{escaped}"')
        except ValueError:
            raise InvalidInput(f"{found[0]!r} has a lone backslash. Double it.") from None
        matchers.append(Matcher(label, operator, value))
        rest = rest[found.end() :].strip()
    return matchers
