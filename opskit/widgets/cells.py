"""Which views each notebook cell has made, so that running it again frees them."""

import weakref
from dataclasses import dataclass, field
from typing import Any, Protocol


class Closable(Protocol):
    def close(self) -> None: ...


@dataclass
class _Run:
    id: str
    views: list[Closable] = field(default_factory=list)
    earlier: list[Closable] = field(default_factory=list)
    """The views of the run before, now closed, which this run's may stand in for."""


_runs: dict[str, _Run] = {}
_hooked: "weakref.WeakSet[Any]" = weakref.WeakSet()


def enter(view: Closable, shell: Any) -> list[Closable]:
    """Note a new view of the running cell. Returns the closed views of that cell's last run."""
    if (events := getattr(shell, "events", None)) and events not in _hooked:
        _hooked.add(events)
        # A run that fails, or makes no view, ends the old ones too.
        events.register("pre_run_cell", lambda _: _begin(shell))
    if (run := _begin(shell)) is None:
        return []
    run.views.append(view)
    return run.earlier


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
    for view in run.views if run else ():
        view.close()
