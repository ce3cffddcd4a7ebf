"""The widget that hosts a page: it follows the cluster, routes gestures and keeps a saved copy."""

import atexit
import dataclasses
import html
import logging
import secrets
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython
from IPython.display import display

from opskit.cluster.base import Change, Cluster
from opskit.support.text import stamp, utcnow
from opskit.widgets import cells
from opskit.widgets.frame import Frame
from opskit.widgets.kit.canvas import Canvas, close_whole
from opskit.widgets.kit.elements import Element, File, Gesture, control_at, h
from opskit.widgets.kit.figures import MEDIA_TYPE, Figure
from opskit.widgets.kit.links import Target
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.saved import to_html
from opskit.widgets.kit.section import SCREEN, Host, describe, problem

_BEAT_SECONDS = 1
_LEAST_REST = 0.1
_MISSED = "The screen had changed, so that did nothing."
# With no kernel, the widget's own output says only "Loading widget…".
_HIDE_DEAD_WIDGET = (
    "<style>.jp-OutputArea-child:has(+ * .opskit-saved):not(:has(.opskit)){display:none}</style>"
)
_open_panels: "weakref.WeakSet[Panel]" = weakref.WeakSet()


class Panel(ipywidgets.VBox):
    """Loads run on a thread of its own, so a slow cluster blocks neither a cell nor a click.

    Attributes:
        children: The widgets that it is drawn with, as for any box of ipywidgets.
    """

    def __init__(self, page: Callable[[Host], Page]) -> None:
        self._frame: Frame | None = None
        self._closed = threading.Event()
        self._changed = threading.Event()
        self._asked = threading.Event()
        self._loading = threading.RLock()
        host = Host(self._wake, self._redraw, self._alert)
        home = page(host)  # It may refuse its arguments, and then nothing is left open.
        self._origin = home.cluster.name if home.cluster else "this view"
        """Asked for now, since that may take a request and drawing must not."""
        super().__init__()
        self.add_class("opskit-panel")
        self._tree: Element = h("")
        self._html = ""
        self._mark = ""
        """The id of the saved copy, once it has been displayed."""
        self._figure: Figure | None = None
        self._plot: ipywidgets.Output | None = None
        self._canvas = Canvas(self._receive, home.leads)
        self.children = [self._canvas.widget]
        self._followed: Cluster | None = None
        self._unsubscribe: Callable[[], None] = lambda: None
        self._frame = Frame(host, home)
        self._cell = cells.enter(self, get_ipython())
        _open_panels.add(self)
        self._load()  # Here and now, so that the next line of the cell can use its rows.
        for work in (self._follow, self._beat):
            threading.Thread(target=work, name="opskit-panel", daemon=True).start()

    def saved(self) -> str:
        """What it shows, as plain HTML."""
        self._load()
        return self._html

    def raise_if_failed(self) -> None:
        """Raise the error that the view shows in place of its subject, if it shows one.

        A view never fails its cell, so that you can go on from the error. A runbook ends with this
        call, so that under papermill it fails when there was nothing to investigate.

        Raises:
            OpskitError: Such as `NotFound` for a job that does not exist.
        """
        with SCREEN:
            error = self._home.failure() if self._home else None
        if error:
            raise error

    def close(self) -> None:
        """Stop following the cluster, and let go of it. An action that it began goes on."""
        self._closed.set()
        self._wake()
        with SCREEN:
            frame = self._frame
            self._frame = None
            if frame is None:
                return
            frame.close()
            self._unsubscribe()
            self._unsubscribe = lambda: None
            self._followed = None
            self._tree = h("")
            self._cell = cells.Cell()
            self._canvas.close()
            if self._plot:
                close_whole(self._plot)
            self.layout.close()
            super().close()
        self._after_drawing()

    @property
    def _home(self) -> Page | None:
        return self._frame.home if self._frame else None

    def _wake(self) -> None:
        self._asked.set()
        self._changed.set()

    def _alert(self, key: str, text: str) -> None:
        with SCREEN:
            if self._frame:
                self._frame.alert(key, text)
            else:
                logging.getLogger("opskit").warning("%s", text)

    def _hear(self, change: Change) -> None:
        if frame := self._frame:
            frame.hear(change)
            self._changed.set()

    def _follow_the_page_on_top(self) -> None:
        """Before it loads, so that it misses no change."""
        with SCREEN:
            cluster = self._frame.cluster if self._frame else None
            if cluster is not self._followed:
                self._unsubscribe()
                self._unsubscribe = cluster.subscribe(self._hear) if cluster else lambda: None
                self._followed = cluster

    def _load(self, *, step_by_step: bool = False) -> None:
        with self._loading:
            frame = self._frame
            self._follow_the_page_on_top()
            loads = frame.refresh() if frame else ()
            for _ in loads:
                if self._closed.is_set():
                    return
                if step_by_step:
                    self._draw()
        if not step_by_step:
            self._draw()
        self._after_drawing()

    def _follow(self) -> None:
        while not self._closed.is_set():
            self._changed.wait(_BEAT_SECONDS)
            self._changed.clear()
            self._asked.clear()
            began = time.monotonic()
            try:
                self._load(step_by_step=True)
            except Exception as error:  # A view that stopped following would go on looking live.
                self._show_failure(error)
            # Resting as long as it worked leaves a churning cluster half a core at most.
            self._asked.wait(max(_LEAST_REST, time.monotonic() - began))

    def _beat(self) -> None:
        """Tell the browser that the kernel lives, even while a load takes long."""
        while not self._closed.wait(_BEAT_SECONDS):
            self._canvas.send({})
            self._redraw_if_freshness_changed()

    def _redraw_if_freshness_changed(self) -> None:
        if (frame := self._frame) and frame.freshness_changed():
            self._redraw()

    def _redraw(self) -> None:
        self._draw()
        self._after_drawing()

    def _draw(self) -> None:
        with SCREEN:
            try:
                if frame := self._frame:
                    self._show(frame.view(), frame.figure)
            except Exception as error:
                self._show_failure(error)

    def _show_failure(self, error: Exception) -> None:
        with SCREEN:
            if self._frame:
                self._show(h("", problem(error)), None)

    def _show(self, tree: Element, figure: Figure | None) -> None:
        self._tree = tree
        self._canvas.show(tree)
        self._show_figure(figure)
        before = self._html
        self._html = to_html(tree)
        if self._mark and self._html != before:
            self._display_copy(update=True)

    def _after_drawing(self) -> None:
        """For calling users' code, which must not run while a lock is held."""

    def _receive(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        self._redraw_if_freshness_changed()
        reply: dict[str, Any] = {"id": message["id"]}
        with SCREEN:
            control = control_at(self._tree, message["path"])
            if not (self._frame and control and control.handle):
                reply["refusal"] = _MISSED
            else:
                try:
                    answer = control.handle(Gesture(message["data"], b"".join(buffers)))
                    if isinstance(answer, Target):
                        self._frame.open(answer)
                        self._follow_the_page_on_top()
                    elif isinstance(answer, File):
                        reply["file"] = dataclasses.asdict(answer)
                except Exception as error:
                    reply["refusal"] = describe(error)
        self._redraw()
        self._canvas.send(reply)

    def _show_figure(self, figure: Figure | None) -> None:
        if figure == self._figure:
            return
        self._figure = figure
        if self._plot is None:
            self._plot = ipywidgets.Output().add_class("opskit-figure")
            self.children = [*self.children, self._plot]
        output = {"output_type": "display_data", "data": {MEDIA_TYPE: figure}, "metadata": {}}
        self._plot.outputs = (output,) if figure else ()

    def _ipython_display_(self) -> None:
        if self._closed.is_set():
            display({"text/plain": f"{self!r} is closed. Run the cell that made it."}, raw=True)
            return
        # Two outputs: once the kernel is gone, Jupyter shows nothing of the widget's own.
        display(self._repr_mimebundle_(), raw=True)
        with SCREEN:
            self._mark = self._mark or secrets.token_hex(8)
            self._display_copy(update=False)

    def _display_copy(self, *, update: bool) -> None:
        cluster = self._home.cluster if self._home else None
        when = stamp(cluster.freshness().as_of if cluster and not cluster.live else utcnow())
        origin = f"{self._origin} as of {when}"
        caption = f"A saved copy of {origin}. For the live view, choose Run > Run All Cells."
        copy = (
            f'<div class="opskit-saved tex2jax_ignore mathjax_ignore">{_HIDE_DEAD_WIDGET}\n'
            f"<p><em>{html.escape(caption)}</em></p>\n{self._html}</div>"
        )
        bundle = {"text/html": copy, "text/plain": "(saved copy)"}
        metadata = {"opskit": self._mark}
        display(bundle, raw=True, metadata=metadata, display_id=self._mark, update=update)
        if update:
            self._canvas.send({"copy": {"mark": self._mark, "html": copy}})

    @staticmethod
    @atexit.register
    def _stop_all() -> None:
        """A thread that is inside RE2 when Python shuts down aborts the process."""
        for panel in list(_open_panels):
            Panel._stop_loading(panel)

    def _stop_loading(self) -> None:
        self._closed.set()
        with self._loading:
            pass

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
