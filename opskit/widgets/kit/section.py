"""A part of the screen that has one subject, and all the state that belongs to that subject."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from opskit.cluster.base import Change
from opskit.errors import Forbidden, NotCaptured, NotInstalled, OpskitError
from opskit.widgets.kit.elements import Child, Element, Tone, disabled, h, notice

SCREEN = threading.RLock()
"""Held to draw, to handle a gesture, or to change what those read. Never held over a request."""
new_key = map(str, itertools.count()).__next__

_RETRY_SECONDS = 5
_EXPECTED = ((NotInstalled, Tone.IDLE), (NotCaptured, Tone.WARN), (Forbidden, Tone.WARN))


class Host(NamedTuple):
    """What a section may ask of the panel that shows it."""

    wake: Callable[[], None]
    """Load what is due, soon, on another thread."""
    redraw: Callable[[], None]
    alert: Callable[[str, str], None]
    """Given a section's key and its bad news: say it, if that section is no longer on screen."""


def describe(error: Exception) -> str:
    if isinstance(error, OpskitError):
        return str(error)
    logging.getLogger("opskit").debug("A view failed", exc_info=error)
    return (
        f"Unexpected {error!r}. This is a bug in opskit; run the same call in a cell to see more."
    )


def problem(error: Exception) -> Child:
    tone = next((tone for kind, tone in _EXPECTED if isinstance(error, kind)), Tone.BAD)
    return notice(tone, describe(error))


class Section:
    """`load` reads the cluster and may be slow. `draw` only arranges what is in memory.

    A section never changes its subject. Its parent makes a new one, so no plan, error, filter or
    typed word can outlive the job or node that it was for, and a slow answer lands on no other.
    """

    period: float | None = None
    """The seconds between loads, if it changes with time alone."""
    loading = "Loading…"
    """Shown until the first load. Empty if it can be drawn before that."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.key = new_key()
        self.problem: Child = None
        """Why the last load failed. What an earlier load found stays under it, in grey."""
        self._error: Exception | None = None
        self._has_data = False
        self._loaded_at: float | None = None
        self._due = True
        self._behind = False
        self._hidden: Element | None = None

    @property
    def is_loaded(self) -> bool:
        return self._loaded_at is not None

    def load(self) -> None:
        """Read, and then store the result while holding `SCREEN`."""

    def controls(self) -> Iterable[Child]:
        """What stays when a load fails, so that the user can ask for something else."""
        return ()

    def draw(self) -> Iterable[Child]:
        return ()

    def parts(self) -> Iterable["Section"]:
        return ()

    def main_part(self) -> "Section | None":
        """The part without which it has nothing to say."""
        return None

    def failure(self) -> Exception | None:
        """Why it cannot show its subject."""
        main = self.main_part()
        return self._error or (main.failure() if main else None)

    def follow_up(self) -> "Section | None":
        """Make a part that had to wait for the others to load. `SCREEN` is held."""
        return None

    def concerns(self, change: Change) -> bool:
        """Asked on a watch thread, for every change in the cluster."""
        return True

    def hear(self, change: Change) -> None:
        """It never clears the flag, which another thread may just have set."""
        if not self._due and self.concerns(change):
            self._due = True
        for part in self.parts():
            part.hear(change)

    def reload(self) -> None:
        self._due = True
        self.host.wake()

    def refresh(self) -> Iterator[None]:
        """Load whatever is due and on screen. It yields after each load."""
        if self._hidden:
            return
        if self._is_due():
            self._due = False
            try:
                self.load()
                self.problem = None
                self._error = None
                self._has_data = True
            except Exception as error:
                self.problem = problem(error)
                self._error = error.with_traceback(None)  # Its frames hold whole tables.
            self._loaded_at = time.monotonic()
            yield
        for part in self.parts():
            yield from part.refresh()
        with SCREEN:
            late = self.follow_up()
        if late:
            yield from late.refresh()
        if self._behind:
            self._behind = False
            yield

    def hide(self) -> None:
        """It keeps what was typed, reads nothing, and takes no click."""
        if not self._hidden:
            shown = self.view()
            self._hidden = replace(shown, attributes=shown.attributes | {"hidden": ""})

    def reveal(self) -> None:
        if self._hidden:
            self._hidden = None
            self._behind = True
            self.host.wake()

    def view(self) -> Element:
        if self._hidden:
            return self._hidden
        if self.problem:
            old = h(".stack.stale", *self.draw()) if self._has_data else None
            body: Iterable[Child] = [self.problem, old and disabled(old, "It could not be read.")]
        elif self._loaded_at is None and self.loading:
            body = [h("p.busy.muted", self.loading, role="status")]
        else:
            body = self.draw()
        drawn = h(
            ".section.stale" if self._behind else ".section", *self.controls(), *body, key=self.key
        )
        return disabled(drawn, "Catching up.") if self._behind else drawn

    def _is_due(self) -> bool:
        period = _RETRY_SECONDS if self.problem else self.period
        if self._due or self._loaded_at is None:
            return True
        return period is not None and time.monotonic() - self._loaded_at >= period


def in_background(host: Host, work: Callable[[], None]) -> None:
    """A slow cluster must not hold up the kernel, or the other buttons."""

    def run() -> None:
        try:
            work()
        finally:
            host.redraw()

    threading.Thread(target=run, name="opskit-click", daemon=True).start()


class Slot:
    """Beside a control: what it is doing, and then its answer or its error."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._shown: list[Child] = []
        self._turn = object()
        self.busy = False

    def show(self, *children: Child) -> None:
        """In place of anything that is still being worked out."""
        self._shown = list(children)
        self._turn = object()
        self.busy = False

    def run(self, doing: str, work: Callable[[], Iterable[Child] | None]) -> None:
        self.show(h("p.busy.muted", f"{doing}…", role="status"))
        self.busy = True
        turn = self._turn

        def finish() -> None:
            try:
                answer = list(work() or ())
            except Exception as error:
                answer = [problem(error)]
            with SCREEN:
                if self._turn is turn:
                    self.show(*answer)

        in_background(self._host, finish)

    def draw(self) -> list[Child]:
        return self._shown
