"""A section that can fill a panel, or a tab of the console."""

from collections.abc import Iterable

from opskit.cluster.base import Cluster
from opskit.support.text import stamp
from opskit.widgets.kit.elements import Child, Tone, chip, h
from opskit.widgets.kit.figures import Figure
from opskit.widgets.kit.grid import Grid
from opskit.widgets.kit.links import Target
from opskit.widgets.kit.section import Section


class Page(Section):
    title = ""
    cluster: Cluster | None = None
    leads = True
    """The notebook scrolls to it when it appears, since Run All ends at the last cell."""

    def bar(self) -> Iterable[Child]:
        """The line at its top. Its own cluster is named, since a notebook may hold several."""
        yield h("h3", self.title)
        if self.cluster:
            yield h("span.muted", f"in {self.cluster.name}")
            yield from mode_chips(self.cluster)

    def open(self, target: Target) -> bool:
        """Show the target here, if it is this page's sort of thing."""
        return False

    def close(self) -> None:
        """Undo whatever it has subscribed to."""

    @property
    def grid(self) -> Grid | None:
        """The table whose selection can drive other views."""
        return None

    @property
    def nodes(self) -> list[str]:
        """The nodes that the user has chosen here."""
        cells = self.grid.values_of("node") if self.grid else []
        return sorted(set(" ".join(cells).replace(",", " ").split()))

    @property
    def figure(self) -> Figure | None:
        return None


def mode_chips(cluster: Cluster) -> list[Child]:
    if cluster.writable:
        return [chip("writable", Tone.WARN, "Confirmed buttons change this cluster")]
    if cluster.live:
        return [chip("read-only")]
    return [chip("recording, read-only"), chip(f"captured {stamp(cluster.now())}")]
