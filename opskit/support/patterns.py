"""Regular expressions for logs. RE2 takes linear time, whatever the pattern and the text."""

import functools
from typing import Any

import re2

from opskit.errors import InvalidInput

Pattern = Any
"""A compiled RE2 pattern over bytes. The library ships no types."""


def _options() -> Any:
    options = re2.Options()
    # Byte by byte, so that a log with broken UTF-8 is searched like any other.
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False
    options.max_mem = 32 * 2**20
    return options


@functools.lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Pattern:
    try:
        return re2.compile(pattern.encode(), _options())
    except re2.error as error:
        why = error.args[0].decode(errors="replace")
        raise InvalidInput(f"the pattern is not RE2 syntax ({why}). Correct it.") from None


class PatternSet:
    """Many patterns, tried in one pass."""

    def __init__(self, patterns: list[str]) -> None:
        self._set = re2.Set.SearchSet(_options())
        for pattern in patterns:
            self._set.Add(pattern.encode())
        self._set.Compile()

    def first_match(self, text: bytes) -> int | None:
        """The place in the list of the first pattern that is found in the text."""
        return min(self._set.Match(text) or (), default=None)
