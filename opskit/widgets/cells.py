"""Which views each notebook cell has made, so that running it again frees them."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from opskit.cluster.base import Cluster


class Closable(Protocol):
    def close(self) -> None: ...


class Cell(NamedTuple):
    """What a new view knows of the cell that makes it."""

    earlier: Sequence[Closable] = ()
    """The views of its last run, now closed."""
    clusters: frozenset[tuple[str, str, bool]] = frozenset()
    """Those that the notebook has variables for. A table does not say which it came from."""


@dataclass
class _Run:
    id: str
    views: list[Closable] = field(default_factory=list)
    earlier: list[Closable] = field(default_factory=list)
    """The views of the run before, now closed, which this run's may stand in for."""


_runs: dict[str, _Run] = {}
_hooked: "weakref.WeakSet[Any]" = weakref.WeakSet()


def enter(view: Closable, shell: Any) -> Cell:
    """Note a new view of the running cell."""
    if (events := getattr(shell, "events", None)) and events not in _hooked:
        _hooked.add(events)
        # A run that fails, or makes no view, ends the old ones too.
        events.register("pre_run_cell", lambda _: _begin(shell))
    if (run := _begin(shell)) is None:
        return Cell()
    run.views.append(view)
    named = [each for each in getattr(shell, "user_ns", {}).values() if isinstance(each, Cluster)]
    return Cell(run.earlier, frozenset((each.context, each.server, each.live) for each in named))


def _begin(shell: Any) -> _Run | None:
    request = getattr(shell, "parent_header", None) or {}
    metadata = request.get("metadata", {})
    if request.get("msg_type") != "execute_request" or not (cell := metadata.get("cellId")):
        return None
    for deleted in metadata.get("deletedCells", ()):
        _close(_runs.pop(deleted, None))
    last = _runs.get(cell)
    if last is None or last.id != request["msg_id"]:
        _close(last)
        _runs[cell] = _Run(request["msg_id"], earlier=(last.views or last.earlier) if last else [])
    return _runs[cell]


def _close(run: _Run | None) -> None:
    if run is None:
        return
    for view in run.views:
        view.close()
