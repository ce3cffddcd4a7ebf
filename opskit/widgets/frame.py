"""What is around a page: its bar, the way back from a link, and the warning that it is stale."""

from collections.abc import Iterable, Iterator
from functools import partial

from opskit.cluster.base import Change, Cluster, Freshness
from opskit.support.text import stamp
from opskit.widgets.kit.controls import button
from opskit.widgets.kit.elements import Element, Tone, disabled, h, notice, shows
from opskit.widgets.kit.figures import Figure
from opskit.widgets.kit.links import Place, Target
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import Host, Section, new_key
from opskit.widgets.pages.fleet import FleetPage
from opskit.widgets.pages.journal import JournalPage
from opskit.widgets.pages.node import NodePage
from opskit.widgets.pages.offenders import OffendersPage
from opskit.widgets.pages.scheduler import SchedulerPage
from opskit.widgets.pages.triage import TriagePage


def page_for(host: Host, cluster: Cluster, target: Target) -> Page:
    match target.place:
        case Place.JOB:
            return TriagePage(host, cluster, target.name, attempt=target.attempt)
        case Place.NODE:
            return NodePage(host, cluster, target.name)
        case Place.ACTION:
            return JournalPage(host, cluster, target.name)
        case Place.PENDING_POD:
            return SchedulerPage(host, cluster, pod=target.name)
        case Place.OFFENDERS:
            return OffendersPage(host, cluster)
        case Place.FLEET:
            return FleetPage(host, cluster)


class Frame(Section):
    """A link that the page cannot show itself opens another page over it."""

    def __init__(self, host: Host, home: Page) -> None:
        super().__init__(host)
        self.home = home
        self._trail = [home]
        self._drawn_as: Freshness | None = None
        self._arrival = ""
        """It changes with each link that is followed, which scrolls the bar into view."""
        self._alerts: dict[str, str] = {}
        """What went wrong for a part that had gone. It may name something that is left armed."""

    @property
    def cluster(self) -> Cluster | None:
        """That of the page on top. From a page of several clusters, a link leads into one."""
        return self._trail[-1].cluster

    @property
    def figure(self) -> Figure | None:
        page = self._trail[-1]
        return None if page.problem else page.figure

    def parts(self) -> Iterable[Section]:
        return list(self._trail)

    def concerns(self, change: Change) -> bool:
        return False

    def open(self, target: Target, *, scroll: bool = True) -> None:
        top = self._trail[-1]
        cluster = target.cluster or top.cluster
        if not top.open(target) and cluster:
            top.hide()
            self._trail.append(page_for(self.host, cluster, target))
            self.host.wake()
        self._arrival = new_key() if scroll else ""

    def alert(self, key: str, text: str) -> None:
        if not shows(self.view(), key):
            self._alerts[new_key()] = text

    def go_home(self) -> None:
        while len(self._trail) > 1:
            self._back()
        self._arrival = ""

    def close(self) -> None:
        for page in self._trail:
            page.close()

    def freshness_changed(self) -> bool:
        return self._staleness() != self._drawn_as

    def view(self) -> Element:
        stale = self._drawn_as = self._staleness()
        *behind, top = self._trail
        back = behind and button(f"← {behind[-1].title}", self._back, key=top.key, offline=True)
        bar = h(".row", back or None, *top.bar(), key="bar")
        pages = h(
            ".stack.stale" if stale else ".stack", *(p.view() for p in self._trail), key="pages"
        )
        warning = stale is not None and notice(
            Tone.WARN,
            f"Stale. This is how things stood at {stamp(stale.as_of)}, and its buttons are off "
            f"until the cluster answers again. {stale.stale}",
        )
        arrival = self._arrival and h(".live.arrival", key=self._arrival, data_reveal=True)
        drawn = h(".stack.frame", arrival, bar, *self._draw_alerts(), warning, pages, key="frame")
        return disabled(drawn, "The data is stale.") if stale else drawn

    def _draw_alerts(self) -> Iterator[Element]:
        for key, text in self._alerts.items():
            seen = button("Dismiss", partial(self._dismiss, key), offline=True)
            yield h("", notice(Tone.BAD, text, " ", seen), key=key, data_reveal=True)

    def _dismiss(self, key: str) -> None:
        del self._alerts[key]

    def _staleness(self) -> Freshness | None:
        freshness = self.cluster.freshness() if self.cluster else None
        return freshness if freshness and freshness.stale else None

    def _back(self) -> None:
        self._trail.pop().close()
        self._trail[-1].reveal()
        self._arrival = new_key()
