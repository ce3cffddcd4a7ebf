"""The buttons by themselves, for nodes that are chosen elsewhere."""

from collections.abc import Iterable

from opskit.cluster.base import Cluster, names_another
from opskit.support.text import name_list
from opskit.widgets.actions.bar import ActionBar
from opskit.widgets.kit.elements import Child
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import Host, Section

_CLOSED = "The table that chose its nodes is closed. Run this cell again."


class ActPage(Page):
    title = "Act"
    leads = False
    loading = ""
    cluster: Cluster

    def __init__(self, host: Host, cluster: Cluster) -> None:
        super().__init__(host)
        self.cluster = cluster
        self._bar = ActionBar(
            host, cluster, "Select a node, or several for a rollout.", titled=False
        )

    def aim(self, nodes: Iterable[str] | None, clusters: Iterable[str] = ()) -> bool:
        """None means that whatever chose them has gone. `clusters` are those of their rows."""
        if others := [name for name in clusters if names_another(self.cluster, name)]:
            why = (
                f"The selection is in {name_list(others)}, and these buttons act on another "
                "cluster."
            )
            return self._bar.aim((), why_none=why)
        return self._bar.aim(nodes or (), why_none=_CLOSED if nodes is None else "")

    def parts(self) -> Iterable[Section]:
        return [self._bar]

    def draw(self) -> Iterable[Child]:
        return [self._bar.view()]
