"""Open and past actions. The selected one shows its progress and its buttons."""

from collections.abc import Iterable, Iterator

import pandas as pd

from opskit.cluster.base import Change, Cluster
from opskit.remediation import Status, statuses
from opskit.support.frames import Row, frame
from opskit.support.text import count
from opskit.widgets.actions import runs
from opskit.widgets.actions.progress import ProgressCard
from opskit.widgets.actions.titles import is_a_journal
from opskit.widgets.kit.controls import checkbox
from opskit.widgets.kit.elements import Child, h, row
from opskit.widgets.kit.grid import Column, Grid, node_column
from opskit.widgets.kit.links import Place, Target
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host, Section

_COLUMNS = (Column("started", "started (UTC)"), "kind", node_column(), "state", "user", "reason")
_NONE = "No action is on record."


def _row(status: Status) -> Row:
    names = " ".join(status.nodes)
    return {
        "started": status.started,
        "kind": status.kind,
        "node": count(len(status.nodes), "node") if status.is_rollout else names,
        "state": status.state,
        "user": status.requester,
        "reason": status.reason,
        "message": status.message,
        "id": status.id,
        "nodes": names,
        "rollout": status.rollout,
    }


def _standing_alone(rows: pd.DataFrame) -> "pd.Series[bool]":
    """A rollout's own actions are on its board, unless they have outlived it."""
    return ~rows["rollout"].isin(rows["id"])


class JournalPage(Page):
    title = "Actions"
    leads = False
    cluster: Cluster

    def __init__(self, host: Host, cluster: Cluster, id: str = "") -> None:
        super().__init__(host)
        self.cluster = cluster
        self._grid = Grid(
            "Journal",
            _COLUMNS,
            key="id",
            many=False,
            height=7,
            empty=_NONE,
            searched=("nodes", "id", "message"),
            on_select=self._selected,
        )
        self._grid.restrict(_standing_alone)
        self._unfolded = self._has_rollouts = False
        self._card = ProgressCard(host, cluster, id) if id else None
        self._wanted = id
        """The action to select, once it has been loaded."""

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def nodes(self) -> list[str]:
        return " ".join(self._grid.values_of("nodes")).split()

    def open(self, target: Target) -> bool:
        if target.place is Place.ACTION:
            self._grid.select("id", ())
            self._wanted = target.name
            self._card = ProgressCard(self.host, self.cluster, target.name)
            self.reload()
        return target.place is Place.ACTION

    def concerns(self, change: Change) -> bool:
        return is_a_journal(change)

    def parts(self) -> Iterable[Section]:
        return [self._card] if self._card else []

    def load(self) -> None:
        found = list(map(runs.as_known_here, statuses(self.cluster, finished=True)))
        columns = "started kind node state user reason message id nodes rollout"
        table = frame(map(_row, found), columns, times="started")
        with SCREEN:
            # Only time tells that a runner has died.
            self.period = 2 if any(each.open for each in found) else None
            self._has_rollouts = any(each.rollout for each in found)
            self._grid.show(table)
            wanted = self._wanted
            self._wanted = ""
            for each in (each for each in found if each.id == wanted):
                self._unfold(bool(each.rollout) or self._unfolded)
                self._grid.select("id", [wanted])

    def _selected(self) -> None:
        ids = self._grid.values_of("id")
        self._card = ProgressCard(self.host, self.cluster, ids[0]) if ids else None
        self.host.wake()

    def _unfold(self, on: object) -> None:
        self._unfolded = bool(on)
        self._grid.restrict(None if on else _standing_alone)

    def draw(self) -> Iterator[Child]:
        yield self._grid.draw()
        if self._has_rollouts:
            label = "Also list each node of a rollout"
            yield row(checkbox(label, "unfold", checked=self._unfolded, on_change=self._unfold))
        if self._card:
            yield self._card.view()
        elif self.period:
            yield h(
                "p.muted", "Select an action to see its steps, or to pause, resume or abort it."
            )
