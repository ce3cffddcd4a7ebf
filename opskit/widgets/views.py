"""The public views. Each is a `Panel` around one page."""

import os
from collections.abc import Iterable
from datetime import datetime

import pandas as pd

from opskit.cachedebug import Cache, Dump
from opskit.cluster.base import Cluster
from opskit.errors import InvalidInput
from opskit.multicluster.clusters import Clusters
from opskit.nodeclaims import LifecycleCounters
from opskit.support.times import past_moment
from opskit.widgets.kit.links import Place, Target
from opskit.widgets.kit.section import SCREEN, Host
from opskit.widgets.pages.act import ActPage
from opskit.widgets.pages.claims import ClaimsPage
from opskit.widgets.pages.clusters import ClustersPage
from opskit.widgets.pages.console import ConsolePage
from opskit.widgets.pages.fleet import FleetPage
from opskit.widgets.pages.header import HeaderPage
from opskit.widgets.pages.journal import JournalPage
from opskit.widgets.pages.node import NodePage
from opskit.widgets.pages.offenders import OffendersPage
from opskit.widgets.pages.reservations import ReservationsPage
from opskit.widgets.pages.scheduler import SchedulerPage
from opskit.widgets.pages.table import TablePage
from opskit.widgets.pages.triage import TriagePage
from opskit.widgets.pages.workbench import WorkbenchPage
from opskit.widgets.panel import Panel
from opskit.widgets.selection import Selecting, Selection, follow

FilePath = str | os.PathLike[str]


class Header(Panel):
    """Which cluster this is, who you are in it, and whether the data is current.

    Its buttons save a snapshot, write a handover, and check the tables against the API server.

    Args:
        cluster: A live cluster or a recording.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(lambda host: HeaderPage(host, cluster))


class JobTriage(Selecting):
    """Why a job failed, hangs or lags: the verdict, its evidence, its timeline and its nodes.

    `selected` has the chosen rows of its placement.

    Args:
        cluster: A live cluster or a recording.
        job: A job or pod, as `namespace/name`. By default, the largest job that has failed.
        attach: A file or folder of evidence about that job, as `investigate` takes it.
        at: When that job ran or failed, as `investigate` takes it.

    Raises:
        InvalidInput: `at` is no time in the past, or is given without `job`.

    Example:
        >>> triage = opskit.widgets.JobTriage(cluster, "research/llama-70b")
        >>> triage.selected["node"].tolist()
        ['gpu-017']
    """

    def __init__(
        self,
        cluster: Cluster,
        job: str = "",
        *,
        attach: FilePath = "",
        at: datetime | str | None = None,
    ) -> None:
        def page(host: Host) -> TriagePage:
            if at and not job.strip():
                raise InvalidInput("`at` says when one job ran. Give `job` too, as namespace/name.")
            when = past_moment(at, cluster.now()) if at else None
            return TriagePage(host, cluster, job, attach=os.fspath(attach), at=when)

        super().__init__(page)


class FleetHealth(Selecting):
    """Every node, on a rack map and in a table. Acting on several makes a rollout.

    Args:
        cluster: A live cluster or a recording.
        selector: A label selector that narrows it, such as to one rack.
    """

    def __init__(self, cluster: Cluster, selector: str = "") -> None:
        super().__init__(lambda host: FleetPage(host, cluster, selector))


class AllClusters(Selecting):
    """Several clusters' health, a search for a job among them, and their repeat offenders.

    It asks again every 15 s, and names each cluster that does not answer. A link opens a job, a
    node or a fleet in its own cluster, and the buttons there act on that one alone.

    Args:
        clusters: From `opskit.connect_all`, or the connections and recordings themselves.

    Raises:
        InvalidInput: `clusters` is something else.
    """

    def __init__(self, clusters: Clusters | Cluster | Iterable[Cluster]) -> None:
        def page(host: Host) -> ClustersPage:
            if isinstance(clusters, Clusters):
                return ClustersPage(host, clusters)
            listed = [clusters] if isinstance(clusters, Cluster) else clusters
            return ClustersPage(host, Clusters(listed))

        super().__init__(page)


class RepeatOffenders(Selecting):
    """The machines that fail more jobs than their share, with buttons to act on them.

    Args:
        cluster: A live cluster or a recording.
        *history: Snapshots or folders of them, as `repeat_offenders` takes them.
    """

    def __init__(self, cluster: Cluster, *history: FilePath) -> None:
        super().__init__(lambda host: OffendersPage(host, cluster, *filter(None, history)))


class NodeDetail(Panel):
    """One node: who has locked it, its findings, jobs, pods and history, and every action.

    A button writes its RMA packet.

    Args:
        cluster: A live cluster or a recording.
        node: Its name. By default, the node whose fault is newest.
    """

    def __init__(self, cluster: Cluster, node: str = "") -> None:
        super().__init__(lambda host: NodePage(host, cluster, node))

    def show(self, node: str) -> None:
        """Show another node. A plan that is on screen is discarded.

        Args:
            node: Its name.
        """
        with SCREEN:
            if self._frame:
                self._frame.go_home()
                self._frame.open(Target(Place.NODE, node), scroll=False)
        self._redraw()


class ActionPanel(Panel):
    """The buttons that act, for nodes that are chosen elsewhere.

    Rows of a table that are in another cluster are never acted on.

    Args:
        cluster: A live cluster or a recording.
        nodes: Their names, or another view, whose selected rows then give them in `node`.

    Raises:
        InvalidInput: That view has no column `node`, or shows another live cluster.
    """

    def __init__(self, cluster: Cluster, nodes: Selecting | Iterable[str] = ()) -> None:
        super().__init__(lambda host: ActPage(host, cluster))
        try:
            if isinstance(nodes, Selecting):
                follow(nodes, cluster, self._aim)
            else:
                self.target(nodes)
        except Exception:
            self.close()
            raise
        self._load()

    def target(self, nodes: Iterable[str]) -> None:
        """Aim at other nodes. A plan that is on screen is discarded, and a running action goes on.

        Args:
            nodes: Their names.
        """
        self._aim(Selection([nodes] if isinstance(nodes, str) else list(nodes), []))

    def _aim(self, selection: Selection | None) -> bool:
        nodes, clusters = selection or (None, [])
        with SCREEN:
            page = self._home
            if self._frame and isinstance(page, ActPage) and page.aim(nodes, clusters):
                self._frame.go_home()  # A linked page has buttons of its own.
                self._redraw()
            return page is not None


class ActionLog(Selecting):
    """Open and past actions and rollouts, with their progress, and the buttons that steer them.

    Args:
        cluster: A live cluster or a recording.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(lambda host: JournalPage(host, cluster))


class RuleWorkbench(Selecting):
    """What a CEL expression matches, as you type it.

    Args:
        cluster: A live cluster or a recording.
        expression: What the editor begins with.
    """

    def __init__(
        self, cluster: Cluster, expression: str = "node.spec.unschedulable == true"
    ) -> None:
        super().__init__(lambda host: WorkbenchPage(host, cluster, expression))

    @property
    def expression(self) -> str:
        """What is in the editor. It can be set."""
        return self._home.expression if isinstance(self._home, WorkbenchPage) else ""

    @expression.setter
    def expression(self, text: str) -> None:
        with SCREEN:
            if isinstance(self._home, WorkbenchPage):
                self._home.edit(text)
        self._redraw()


class NodeClaims(Selecting):
    """Karpenter's claims, their problems, and how long each took to start.

    Args:
        cluster: A live cluster or a recording.

    Attributes:
        counters: A `LifecycleCounters` of the transitions that are seen while the view is open.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.counters = LifecycleCounters()
        super().__init__(lambda host: ClaimsPage(host, cluster, self.counters))


class Reservations(Panel):
    """Koordinator's Reservations and migrations, and why any is stuck.

    Args:
        cluster: A live cluster or a recording.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(lambda host: ReservationsPage(host, cluster))


class SchedulerCache(Panel):
    """Why a pod is Pending while GPUs are free, and whether the scheduler's cache is the cause.

    Args:
        cluster: A live cluster or a recording.
        cache: A dump, a `SchedulerLog`, or the path of a log, which is read anew on request. By
            default, the leading scheduler's log is tried.
    """

    def __init__(self, cluster: Cluster, cache: Cache | FilePath | None = None) -> None:
        super().__init__(lambda host: SchedulerPage(host, cluster, cache))

    def dump(self) -> Dump:
        """The dump that was last read or pasted."""
        page = self._home
        return page.dump if isinstance(page, SchedulerPage) else Dump(incomplete="It is closed.")


class Table(Selecting):
    """Any DataFrame, as a table that sorts, filters, selects and exports.

    Args:
        data: The rows.
        title: What to call them.
        key: The column that a row is known by, so that a selection stays with it. By default
            `uid`, or else `node`.

    Raises:
        InvalidInput: `data` is no DataFrame, or has no column `key`.

    Example:
        >>> table = opskit.widgets.Table(opskit.scan(cluster), "Findings")
        >>> table.select("node", ["gpu-039"])
        >>> table.selected["action"].tolist()
        ['gpu-reset']
    """

    def __init__(self, data: pd.DataFrame, title: str = "Rows", *, key: str | None = None) -> None:
        super().__init__(lambda host: TablePage(host, data, title, key))

    def show(self, data: pd.DataFrame) -> None:
        """Replace the rows, and keep the selection, order, filter and scroll position.

        Args:
            data: The new rows.
        """
        with SCREEN:
            if self._grid:
                self._grid.show(data)
        self._redraw()


def console(cluster: Cluster) -> Panel:
    """The header, and every view of one cluster as a tab. It also serves under Voilà.

    It raises nothing: a tab shows its own errors.

    Args:
        cluster: A live cluster or a recording.

    Returns:
        The view, with `saved`, `raise_if_failed` and `close` as any other has them.
    """
    return Panel(lambda host: ConsolePage(host, cluster))
