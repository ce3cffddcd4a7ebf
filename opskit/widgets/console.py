"""Everything in one cell."""

from collections.abc import Callable

from opskit.cluster.base import Cluster
from opskit.widgets.addons import NodeClaims, Reservations
from opskit.widgets.elements import button, h
from opskit.widgets.fleet import FleetHealth
from opskit.widgets.header import Header
from opskit.widgets.history import ActionLog
from opskit.widgets.node import NodeDetail
from opskit.widgets.panel import Panel, stack
from opskit.widgets.scheduler import SchedulerCache
from opskit.widgets.triage import JobTriage
from opskit.widgets.view import Gesture
from opskit.widgets.workbench import RuleWorkbench

_TABS: dict[str, Callable[[Cluster], Panel]] = {
    "Jobs": JobTriage,
    "Fleet": FleetHealth,
    "Node": NodeDetail,
    "Actions": ActionLog,
    "Rules": RuleWorkbench,
    "NodeClaims": NodeClaims,
    "Reservations": Reservations,
    "Scheduler": SchedulerCache,
}


class _Console(Panel):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__("", None)
        self._cluster, self._current = cluster, "Jobs"
        self._tabs, self._pages = self._view(), stack()
        self._made: dict[str, Panel] = {}
        self.add_class("ok-bare")
        self._open(Header(cluster), self._tabs, self._pages)

    def _on_tab(self, gesture: Gesture) -> None:
        self._current = gesture.argument
        self._redraw()

    def _draw(self) -> None:
        current = self._current
        tabs = [button(name, "tab", name, on=name == current) for name in _TABS]
        if current not in self._made:  # A view reads nothing until it is first opened.
            # On a line of its own, this would move the tabs from under the pointer.
            self._tabs.show(h(".row", *tabs, h("span.busy.muted", "Loading…", role="status")))
            self._made[current] = _TABS[current](self._cluster)
            self._pages.children = list(self._made.values())
        self._tabs.show(h(".row", *tabs))
        for name, page in self._made.items():
            page.layout.display = None if name == current else "none"


def console(cluster: Cluster) -> Panel:
    """The header, and every view as a tab. It also serves under Voilà."""
    return _Console(cluster)
