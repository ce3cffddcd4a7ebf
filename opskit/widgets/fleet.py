"""Every node, on a rack map and in a table."""

from collections import Counter

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.detection.findings import OUTCOMES
from opskit.errors import NotFound
from opskit.investigation import fleet
from opskit.model.selectors import parse_selector
from opskit.widgets import plots
from opskit.widgets.acting import ActionPanel
from opskit.widgets.elements import Child, button, field, h, notice, tone_of
from opskit.widgets.grid import Grid
from opskit.widgets.table import Selecting
from opskit.widgets.view import Gesture

_COLUMNS = ["node", "rack", "state", "health", "gpus", "used", "action", "findings", "uid"]
_ORDER = {health: place for place, health in enumerate((*OUTCOMES, "healthy"))}


class FleetHealth(Selecting):
    """`selector` narrows it to the nodes with certain labels, such as one rack's."""

    def __init__(self, cluster: Cluster, selector: str = "") -> None:
        super().__init__("Fleet health", cluster)
        self._cluster, self._selector = cluster, selector
        self._grid = Grid("Nodes", empty="The cluster has no nodes.")
        self._grid.show(pd.DataFrame(columns=_COLUMNS))
        self._grid.on_select(self._wake)
        self._tally = self._view()
        self._racks = plots.Plot("Racks", lambda node: self._grid.select("node", [node]))
        self._open(self._tally, self._racks.widget, self._grid, ActionPanel(cluster, self))

    def _controls(self) -> list[Child]:
        hint = "A label selector, such as topology.kubernetes.io/rack=rack-5; then Enter"
        only = field("Only", "selector", self._selector, action="narrow", hint=hint)
        why_not = "" if self._selector else "Give a selector first."
        return [
            h(".row", only, button("Select all of these", "all", why_not=why_not), data_key="only")
        ]

    def _on_narrow(self, gesture: Gesture) -> None:
        self._selector = gesture.values["selector"].strip()

    def _on_all(self, _: Gesture) -> None:
        self._redraw()
        self.select("node", self._names() or ())

    def _names(self) -> list[str] | None:
        if not self._selector:
            return None
        wanted = parse_selector(self._selector)
        if names := [node.name for node in self._cluster.nodes() if wanted.matches(node.labels)]:
            return names
        raise NotFound(f"No node matches {self._selector!r}. Check the labels.")

    def _draw(self) -> None:
        nodes = fleet(self._cluster, self._names())
        worst_first = nodes.sort_values(
            "health", key=lambda column: column.map(_ORDER), kind="stable"
        )
        self._grid.show(worst_first[_COLUMNS])
        counts = Counter(worst_first["health"].tolist())
        chips = (
            h(f"span.chip.{tone_of('health', name)}", f"{n:,} {name}") for name, n in counts.items()
        )
        used = "" if nodes["used"].isna().any() else f"{nodes['used'].sum():,} of "
        unchecked = nodes.attrs["unchecked"]
        self._tally.show(
            h(
                ".row",
                *chips,
                h("span.muted", f"{used}{nodes['gpus'].sum():,} GPUs{used and ' in use'}"),
            ),
            *(notice("warn", f"Not checked ({name}): {why}") for name, why in unchecked.items()),
        )
        self._racks.draw(*plots.rack_map(nodes, set(self._grid.values_of("node"))))
