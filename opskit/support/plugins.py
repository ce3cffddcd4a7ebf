"""Objects that a team names in its settings, or that an installed package offers."""

import functools
from collections.abc import Callable, Iterable
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

from opskit.errors import OpskitError

T = TypeVar("T")


@functools.cache
def _installed(group: str) -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=group))


def load_plugins(
    group: str, named: Iterable[str], prepare: Callable[[Any], T]
) -> tuple[list[T], dict[str, str]]:
    """What could be loaded, and by name why the rest could not. Names are `module:attribute`."""
    points = [*(EntryPoint(name, name, group) for name in named), *_installed(group)]
    loaded = []
    failures = {}
    for point in {point.value: point for point in points}.values():
        try:
            loaded.append(prepare(point.load()))
        except Exception as error:  # Importing runs someone else's code, which may raise anything.
            why = str(error) if isinstance(error, OpskitError) else repr(error)
            failures[point.name] = (
                f"{point.value} could not be loaded: {why} Check that it is installed or on "
                "PYTHONPATH, and named as module:attribute."
            )
    return loaded, failures
