"""Karpenter's claims, and Koordinator's holds and migrations."""

import pandas as pd

from opskit.cluster.base import Change, Cluster
from opskit.model.kinds import MACHINES, NODE_CLAIMS, NODE_POOLS, NODES, PROVISIONERS
from opskit.nodeclaims import LifecycleCounters, affected_claims, audit, owner_key, stages
from opskit.reservations import holds, migration_jobs
from opskit.widgets import plots
from opskit.widgets.acting import ClaimActions
from opskit.widgets.elements import h, listing
from opskit.widgets.grid import Grid
from opskit.widgets.panel import Panel
from opskit.widgets.table import Selecting

_CLAIM_COLUMNS = ["claim", "pool", "node", "stage", "problem", "detail", "uid"]


class NodeClaims(Selecting):
    """`counters` counts the transitions seen while the view is open."""

    _ages = True

    def __init__(self, cluster: Cluster) -> None:
        super().__init__("NodeClaims", cluster)
        self._cluster, self.counters = cluster, LifecycleCounters()
        self._counting = False
        self._grid = Grid("Claims", many=False, empty="Karpenter has no claims.")
        self._grid.show(pd.DataFrame(columns=_CLAIM_COLUMNS))
        self._grid.on_select(self._wake)
        self._detail, self._stages = self._view(), plots.Plot("Time to reach each stage")
        self._open(self._grid, self._detail, ClaimActions(cluster, self), self._stages.widget)

    def _concerns(self, change: Change) -> bool:
        item = change.new or change.old
        if item is None or change.kind in (NODE_CLAIMS, MACHINES) or owner_key(item).name:
            return True
        related = self._counting and change.kind in (NODES, NODE_POOLS, PROVISIONERS)
        return related and bool(affected_claims(self._cluster, item))

    def _draw(self) -> None:
        self._grid.show(audit(self._cluster)[_CLAIM_COLUMNS])
        if not self._counting:
            self._counting = True
            self._releases.append(self.counters.follow(self._cluster))
        self._detail.show(
            *(h("p", detail) for detail in self._grid.values_of("detail")),
            listing(self.counters.table()),
        )
        times = stages(self._cluster)
        slowest = times.groupby("claim")["seconds"].sum().astype(float).nlargest(30).index
        series: dict[str, dict[str, float]] = {}
        for claim, stage, seconds, finished in times[times["claim"].isin(slowest)].values:
            # One stuck claim would flatten all the others.
            name, minutes = (
                (stage, seconds / 60) if finished else ("stuck (15 or more)", min(seconds / 60, 15))
            )
            series.setdefault(name, {})[claim] = round(minutes, 1)
        self._stages.draw(*plots.bars(series, "minutes"))


class Reservations(Panel):
    _ages = True

    def __init__(self, cluster: Cluster) -> None:
        super().__init__("Koordinator", cluster)
        self._cluster, self._detail = cluster, self._view()
        self._holds = Grid("Reservations", many=False, height=6, empty="Nothing is reserved.")
        self._jobs = Grid(
            "PodMigrationJobs", many=False, height=6, empty="No pod is being migrated."
        )
        for grid in (self._holds, self._jobs):
            grid.on_select(self._wake)
        self._open(self._holds, self._jobs, self._detail)

    def _draw(self) -> None:
        self._holds.show(holds(self._cluster).drop(columns=["expires", "used_by"]))
        self._jobs.show(migration_jobs(self._cluster))
        reasons = (*self._holds.values_of("why"), *self._jobs.values_of("why"))
        self._detail.show(*(h("p", why) for why in reasons))
