"""Every page as a tab, under the header."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from opskit.cluster.base import Cluster
from opskit.nodeclaims import LifecycleCounters
from opskit.widgets.kit.controls import button
from opskit.widgets.kit.elements import Child, h
from opskit.widgets.kit.figures import Figure
from opskit.widgets.kit.links import Place, Target
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import Host, Section
from opskit.widgets.pages.claims import ClaimsPage
from opskit.widgets.pages.fleet import FleetPage
from opskit.widgets.pages.header import HeaderPage
from opskit.widgets.pages.journal import JournalPage
from opskit.widgets.pages.node import NodePage
from opskit.widgets.pages.offenders import OffendersPage
from opskit.widgets.pages.reservations import ReservationsPage
from opskit.widgets.pages.scheduler import SchedulerPage
from opskit.widgets.pages.triage import TriagePage
from opskit.widgets.pages.workbench import WorkbenchPage

_TABS: dict[str, Callable[[Host, Cluster], Page]] = {
    "Jobs": TriagePage,
    "Fleet": FleetPage,
    "Node": NodePage,
    "Actions": JournalPage,
    "Offenders": OffendersPage,
    "Rules": WorkbenchPage,
    "NodeClaims": lambda host, cluster: ClaimsPage(host, cluster, LifecycleCounters()),
    "Reservations": ReservationsPage,
    "Scheduler": SchedulerPage,
}
_TAB_OF = {
    Place.JOB: "Jobs",
    Place.NODE: "Node",
    Place.ACTION: "Actions",
    Place.PENDING_POD: "Scheduler",
    Place.OFFENDERS: "Offenders",
    Place.FLEET: "Fleet",
}


class ConsolePage(Page):
    title = "Console"
    loading = ""
    cluster: Cluster

    def __init__(self, host: Host, cluster: Cluster) -> None:
        super().__init__(host)
        self.cluster = cluster
        self._header = HeaderPage(host, cluster)
        self._current = "Jobs"
        self._pages: dict[str, Page] = {"Jobs": TriagePage(host, cluster)}
        """A tab reads nothing until it is first opened."""
        self._node = ""
        """The one that was last chosen in any tab, which the Node tab opens on."""

    @property
    def figure(self) -> Figure | None:
        page = self._pages[self._current]
        return None if page.problem else page.figure

    def main_part(self) -> Section:
        return self._pages[self._current]

    def bar(self) -> Iterable[Child]:
        return self._header.bar()

    def open(self, target: Target) -> bool:
        self._switch(_TAB_OF[target.place])
        self._pages[self._current].open(target)
        return True

    def close(self) -> None:
        for page in self._pages.values():
            page.close()

    def parts(self) -> Iterable[Section]:
        return [self._header, *self._pages.values()]

    def _switch(self, tab: str) -> None:
        if tab == self._current:
            return
        left = self._pages[self._current]
        self._node = left.nodes[0] if len(left.nodes) == 1 else self._node
        left.hide()
        if tab not in self._pages:
            self._pages = self._pages | {tab: _TABS[tab](self.host, self.cluster)}
        self._current = tab
        self._pages[tab].reveal()
        if tab == "Node" and self._node:
            self._pages[tab].open(Target(Place.NODE, self._node))
        self.host.wake()

    def draw(self) -> Iterator[Child]:
        tabs = (
            button(tab, partial(self._switch, tab), pressed=tab == self._current, offline=True)
            for tab in _TABS
        )
        yield self._header.view()
        yield h(".row.tabs", *tabs, key="tabs")
        yield from (page.view() for page in self._pages.values())
