"""What all views share: live updates, error states, a saved copy, and one life for each cell."""

import atexit
import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython
from IPython.display import display

from opskit.cluster.base import Change, Cluster
from opskit.errors import Forbidden, NotCaptured, NotInstalled, OpskitError
from opskit.support.text import stamp
from opskit.widgets.elements import Child, h, notice, to_html
from opskit.widgets.view import Gesture, View

_BEAT_SECONDS, _RETRY_SECONDS = 2, 5
_STATES = ((NotInstalled, "idle"), (NotCaptured, "warn"), (Forbidden, "warn"))
_by_cell: dict[str, tuple[str, list["Panel"]]] = {}
_all_panels: "weakref.WeakSet[Panel]" = weakref.WeakSet()


class Panel(ipywidgets.VBox):
    """A subclass draws itself from its state in `_draw`, and handles `action` in `_on_<action>`.

    Both run off the kernel's main thread, so a slow cluster never blocks a notebook.
    """

    _ages = False
    """It changes with time alone, and not only with the cluster."""

    def __init__(self, title: str, cluster: Cluster | None) -> None:
        super().__init__()
        self._title, self._source = title, cluster
        self._error = self._problem = self._busy = ""
        self._tone = "bad"
        self._closed, self._dirty = threading.Event(), threading.Event()
        self._drawing = threading.RLock()
        self._top = View(self._handle, beats=True)
        self._body = stack()
        self._releases: list[Callable[[], None]] = []
        self.children = [self._top, self._body]
        self.add_class("opskit")
        _supersede(self)
        _all_panels.add(self)

    def _open(self, *children: ipywidgets.Widget) -> None:
        """Draw once here and now, so that the saved copy has data. Then follow the cluster."""
        self._body.children = children
        self._redraw()
        if self._source:
            self._releases.append(self._source.subscribe(self._heard))
        for work in (self._follow, self._beat):
            threading.Thread(target=work, name="opskit-panel", daemon=True).start()

    def _draw(self) -> None:
        """Bring the children up to date. An error takes the place of all of them."""

    def _heading(self) -> list[Child]:
        return []

    def _controls(self) -> list[Child]:
        """What stays on screen when `_draw` fails, so that the user can ask for something else."""
        return []

    def _view(self) -> View:
        return View(self._handle)

    def _concerns(self, change: Change) -> bool:
        return True

    def _heard(self, change: Change) -> None:
        if not self._dirty.is_set() and self._concerns(change):
            self._dirty.set()

    def _wake(self, *_: object) -> None:
        self._dirty.set()

    def _follow(self) -> None:
        while not self._closed.is_set():
            if self._dirty.wait(_RETRY_SECONDS) or self._problem or self._ages:
                began = time.monotonic()
                self._dirty.clear()
                self._redraw()
                # Resting as long as it worked leaves a churning cluster half a core at most.
                self._closed.wait(max(0.05, time.monotonic() - began))

    def _beat(self) -> None:
        """Tell the browser that the kernel lives, even while a draw takes long."""
        while not self._closed.wait(_BEAT_SECONDS):
            self._top.beat += 1
            self._draw_top()

    def _redraw(self) -> None:
        with self._drawing:
            if self._closed.is_set():
                return
            try:
                self._draw()
                self._problem = ""
            except Exception as error:
                self._tone = next((t for kind, t in _STATES if isinstance(error, kind)), "bad")
                self._problem = _describe(error)
            self._body.layout.display = "none" if self._problem else None
            self._draw_top()

    def _draw_top(self) -> None:
        freshness = self._source.freshness() if self._source else None
        stale = (
            freshness and freshness.stale and f"As of {stamp(freshness.as_of)}. {freshness.stale}"
        )
        busy = self._busy and h("span.busy.muted", f"{self._busy}…", role="status")
        self._top.show(
            h(
                ".row",
                self._title and h("h3", self._title),
                *self._heading(),
                busy,
                data_key="title",
            ),
            *self._controls(),
            notice("warn", f"Stale. {stale}" if stale else ""),
            notice(self._tone, self._problem),
            notice("bad", self._error),
        )

    def _handle(self, gesture: Gesture) -> None:
        def work() -> None:
            try:
                getattr(self, f"_on_{gesture.action}")(gesture)
            except Exception as error:
                self._error = _describe(error)
            self._busy = ""
            self._dirty.set()

        if not self._closed.is_set():  # A click that was queued for a view since replaced.
            self._error = ""
            threading.Thread(target=work, name="opskit-click", daemon=True).start()

    def _working(self, what: str) -> None:
        self._busy = what
        self._draw_top()

    def saved(self) -> str:
        """What it shows, as plain HTML."""
        parts = [self._top, *(() if self._problem else _leaves(self._body))]
        for inner in (part for part in parts if isinstance(part, Panel)):
            Panel._redraw(inner)  # It may only just have been aimed at another node.
        return "".join(part.saved() for part in parts if hasattr(part, "saved"))

    def close(self) -> None:
        if hasattr(self, "_closed") and not self._closed.is_set():
            self._closed.set()
            self._dirty.set()
            for release in self._releases:
                release()
            with self._drawing:
                for child in _leaves(self):
                    child.close()
        super().close()

    def _ipython_display_(self) -> None:
        # Two outputs: once the kernel is gone, Jupyter shows nothing of the widget's own.
        display(self._repr_mimebundle_(), raw=True)
        source = self._source
        origin = f" of {source.context} at {stamp(source.now())}" if source else ""
        caption = h("p", h("em", f"A saved copy{origin}. Run the cell for the live view."))
        classes = "opskit-saved tex2jax_ignore mathjax_ignore"
        copy = f'<div class="{classes}">\n{self.saved()}{to_html(caption)}</div>'
        display({"text/html": copy, "text/plain": "(saved copy)"}, raw=True)

    @staticmethod
    @atexit.register
    def _stop_all() -> None:
        """A thread that is inside RE2 when Python shuts down aborts the process."""
        for panel in list(_all_panels):
            Panel._stop_drawing(panel)

    def _stop_drawing(self) -> None:
        self._closed.set()
        with self._drawing:
            pass

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def stack(*children: ipywidgets.Widget, style: str = "ok-stack") -> ipywidgets.Box:
    box = (ipywidgets.VBox if style == "ok-stack" else ipywidgets.HBox)(children)
    box.add_class(style)
    return box


def _leaves(box: ipywidgets.Box) -> Iterator[Any]:
    for child in box.children:
        if isinstance(child, ipywidgets.Box) and not isinstance(child, Panel):
            yield from _leaves(child)
        else:
            yield child


def _describe(error: Exception) -> str:
    if isinstance(error, OpskitError):
        return str(error)
    logging.getLogger("opskit").debug("A view failed", exc_info=error)
    return (
        f"Unexpected {error!r}. This is a bug in opskit; run the same call in a cell to see more."
    )


def _supersede(panel: Panel) -> None:
    """Running a cell again closes the views of its last run, so they neither watch nor act."""
    request = getattr(get_ipython(), "parent_header", None) or {}
    cell = request.get("metadata", {}).get("cellId")
    if cell and request.get("msg_type") == "execute_request":
        run, panels = _by_cell.get(cell, ("", []))
        if run != request["msg_id"]:
            for old in panels:
                old.close()
            panels = []
        _by_cell[cell] = request["msg_id"], [*panels, panel]
