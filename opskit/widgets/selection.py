"""A view whose selection drives other views, also in cells that are not run again with it."""

import logging
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.errors import InvalidInput
from opskit.widgets.kit.grid import Grid
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host
from opskit.widgets.panel import Panel


class Selection(NamedTuple):
    nodes: list[str]
    clusters: list[str]
    """What the selected rows have in the column `cluster`, if there is one."""


Follower = Callable[[Selection | None], bool]
"""Told the selection, or None once the view is closed. It returns whether to go on."""


@dataclass
class _Feed:
    identity: object = None
    """By this, a view is known to stand in for one of its cell's last run."""
    live_server: str = ""
    selection: Selection | None = None
    followers: list[Follower] = field(default_factory=list)

    def tell(self, selection: Selection | None) -> None:
        self.selection = selection
        self.followers = [follower for follower in self.followers if follower(selection)]


_feeds: "weakref.WeakKeyDictionary[object, _Feed]" = weakref.WeakKeyDictionary()


class Selecting(Panel):
    """A view with a main table."""

    def __init__(self, page: Callable[[Host], Page]) -> None:
        self._listeners: list[Callable[[pd.DataFrame], None]] = []
        self._told: frozenset[str] = frozenset()
        feed = self._feed = _feeds[self] = _Feed()
        super().__init__(page)
        if home := self._home:
            server = home.cluster.server if home.cluster else ""
            feed.identity = type(self), home.title, server, self._cell.clusters
            feed.live_server = server if home.cluster and home.cluster.live else ""
        for old in filter(None, map(_feeds.get, self._cell.earlier)):
            if old.identity == feed.identity:
                feed.followers = old.followers
                old.followers = []
                old.identity = None
                feed.tell(feed.selection)
                break

    @property
    def selected(self) -> pd.DataFrame:
        """The selected rows, also those that a filter hides. They have the table's own columns."""
        with SCREEN:
            return self._grid.selected if self._grid else pd.DataFrame(columns=["node"])

    def select(self, column: str, values: Iterable[object]) -> None:
        """Select rows, in place of those that are selected.

        Args:
            column: The column to go by.
            values: The rows that have one of these there are selected.
        """
        with SCREEN:
            if self._grid:
                self._grid.select(column, [values] if isinstance(values, str) else values)
        self._redraw()

    def on_select(self, listener: Callable[[pd.DataFrame], None]) -> None:
        """Be told whenever other rows are selected.

        Args:
            listener: It is called with the selected rows.
        """
        self._listeners.append(listener)

    @property
    def _grid(self) -> Grid | None:
        return self._home.grid if self._home else None

    def _after_drawing(self) -> None:
        with SCREEN:
            chosen = self._grid.chosen if self._grid else frozenset()
            changed = chosen != self._told
            self._told = chosen
            clusters = self._grid.values_of("cluster") if self._grid else []
            selection = Selection(self._home.nodes, clusters) if self._home else None
            if selection != self._feed.selection:
                self._feed.tell(selection)
            if self._home is None:
                self._listeners = []
        if not changed:
            return
        for listener in self._listeners:
            try:
                listener(self.selected)
            except Exception:  # It must not end the thread that keeps this view current.
                logging.getLogger("opskit").exception("A selection listener failed")


def follow(view: Selecting, cluster: Cluster, follower: Follower) -> None:
    """Have the view's selection drive buttons that act on `cluster`."""
    feed = _feeds[view]
    if "node" not in view.selected:
        raise InvalidInput("The table has no `node` column to act on. Add or rename one.")
    if cluster.live and feed.live_server not in ("", cluster.server):
        raise InvalidInput(
            f"That view shows {feed.live_server}, and these buttons would act on {cluster.server}. "
            "Give both the same cluster."
        )
    with SCREEN:
        feed.followers.append(follower)
        follower(feed.selection)
