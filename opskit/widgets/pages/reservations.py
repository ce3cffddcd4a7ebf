"""Koordinator's holds and migrations."""

from collections.abc import Iterable

import pandas as pd

from opskit.cluster.base import Change, Cluster
from opskit.model.kinds import MIGRATION_JOBS, RESERVATIONS
from opskit.reservations import holds, migration_jobs
from opskit.support.frames import texts
from opskit.widgets.kit.elements import Child, Tone, at_most, h, notice, tone_of, worst_first
from opskit.widgets.kit.grid import Column, Grid, node_column
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host

_HOLDS = (
    "phase",
    Column("made_for", "old pod"),
    Column("used_by", "new pod"),
    node_column(),
    Column("expires", "expires (UTC)"),
    "reservation",
)
_JOBS = ("phase", Column("pod", "old pod"), Column("new_pod", "new pod"), node_column("to"), "job")


def _by_phase(table: pd.DataFrame) -> pd.DataFrame:
    def place(phase: str) -> int:
        return worst_first(tone_of(phase) or Tone.BAD)

    return table.sort_values("phase", key=lambda phases: phases.map(place), kind="stable")


class ReservationsPage(Page):
    title = "Koordinator"
    period = 10
    leads = False
    cluster: Cluster

    def __init__(self, host: Host, cluster: Cluster) -> None:
        super().__init__(host)
        self.cluster = cluster
        self._holds = Grid(
            "Reservations",
            _HOLDS,
            many=False,
            height=6,
            empty="Nothing is reserved.",
            searched=("gpus", "for", "why"),
        )
        self._jobs = Grid(
            "PodMigrationJobs",
            _JOBS,
            many=False,
            height=6,
            empty="No pod is being migrated.",
            searched=("why",),
        )
        self._stuck: list[Child] = []

    def concerns(self, change: Change) -> bool:
        return change.kind in (RESERVATIONS, MIGRATION_JOBS)

    def load(self) -> None:
        held = _by_phase(holds(self.cluster))
        moving = _by_phase(migration_jobs(self.cluster))
        reasons = [(each["reservation"], each["why"]) for each in texts(held)]
        reasons += [(each["job"], each["why"]) for each in texts(moving)]
        stuck = [notice(Tone.WARN, h("strong", f"{name}: "), why) for name, why in reasons if why]
        with SCREEN:
            self._stuck = at_most(3, stuck, "reason")
            self._holds.show(held)
            self._jobs.show(moving)

    def draw(self) -> Iterable[Child]:
        yield from self._stuck
        yield self._holds.draw()
        for hold in texts(self._holds.selected):
            yield h("p", f"It holds {hold['gpus']} GPUs for {hold['for']}. {hold['why']}")
            name = hold["reservation"]
            yield h("pre", f"opskit.reservations.Koordinator(cluster).delete({name!r})")
        yield self._jobs.draw()
        yield from (h("p", why) for why in self._jobs.values_of("why"))
