"""How a caller says which objects it will look at, so that a server need send no others."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

NAME_FIELD = "metadata.name"
_WORD = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:[a-z0-9](?:[a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_WORD}", re.ASCII)
_VALUE = re.compile(_WORD, re.ASCII)
_LONGEST_SET = 4000
"""Characters. Proxies refuse a request line of 8 kB."""


class Selector(NamedTuple):
    """One list request. An object must meet both parts."""

    labels: str = ""
    field: tuple[str, str] | None = None


Only = Iterable[Selector] | None
"""The objects that any of these select, or with None all. A reader may always give more."""


def named(names: Iterable[str]) -> Iterator[Selector]:
    return (Selector(field=(NAME_FIELD, name)) for name in names)


def on_nodes(names: Iterable[str]) -> Iterator[Selector]:
    return (Selector(field=("spec.nodeName", name)) for name in names)


def labelled(key: str, values: Iterable[str], also: str = "") -> Iterator[Selector]:
    """Text that no label can hold selects nothing, and is never sent."""
    if not is_label_key(key):
        return
    for batch in _batches(filter(is_label_value, values)):
        yield Selector(f"{key} in ({','.join(batch)}){',' if also else ''}{also}")


def is_label_key(text: str) -> bool:
    return bool(_KEY.fullmatch(text))


def is_label_value(text: str) -> bool:
    return bool(_VALUE.fullmatch(text))


def _batches(values: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    length = 0
    for value in sorted(set(values)):
        batch.append(value)
        length += len(value) + len("%2C")
        if length >= _LONGEST_SET:
            yield batch
            batch = []
            length = 0
    if batch:
        yield batch
