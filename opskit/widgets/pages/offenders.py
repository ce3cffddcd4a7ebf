"""The machines that fail more jobs than their share."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from opskit.cluster.base import Change, Cluster
from opskit.investigation import repeat_offenders
from opskit.model.kinds import NODES
from opskit.support.text import count, stamp
from opskit.widgets.actions.bar import ActionBar
from opskit.widgets.kit.controls import button
from opskit.widgets.kit.elements import Child, Tone, at_most, h, notice
from opskit.widgets.kit.grid import Column, Grid, node_column
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host, Section

_ABOVE = "above the fleet"
_WORSE = "worse than the fleet"
_UNPROVED = "may be chance"
_RISK = (
    "The risk is a machine's chance of failing its next attempt. It starts at the fleet's {usual}, "
    "and moves only as evidence mounts, since a job's machines share the blame for its failure."
)
_COLUMNS = (
    Column("name", "node", link=node_column().link),
    Column("finding", tone={_WORSE: Tone.BAD, _UNPROVED: Tone.IDLE}.get),
    Column("record", "attempts failed"),
    Column("chance", "estimated risk"),
    "repairs",
    Column("ran_with", "note"),
)


class OffendersPage(Page):
    title = "Repeat offenders"
    loading = "Judging every failed job…"
    leads = False
    cluster: Cluster

    def __init__(self, host: Host, cluster: Cluster, *history: str | os.PathLike[str]) -> None:
        super().__init__(host)
        self.cluster = cluster
        self._history = history
        self._bar = ActionBar(host, cluster, "Select a machine that is still in the cluster.")
        self._grid = Grid(
            "Machines",
            _COLUMNS,
            key="machine",
            height=6,
            empty="No machine has been in a failed job.",
            searched=("machine",),
            on_select=self._aim,
        )
        self._said: list[Child] = []
        self._names: set[str] = set()

    @property
    def grid(self) -> Grid:
        return self._grid

    def concerns(self, change: Change) -> bool:
        # It reads the logs of every failed job, so it is otherwise counted only on request.
        gone = change.old if change.kind is NODES and change.new is None else None
        return gone is not None and gone.name in self._names

    def parts(self) -> Iterable[Section]:
        return [self._bar]

    def load(self) -> None:
        found = repeat_offenders(self.cluster, *self._history)
        rows = found[found["failed"] > 0]
        words = list(map(in_words, rows.to_dict("records")))
        # A name may now be another machine's, which must not answer for this one.
        now = {n.name: n.provider_id or n.name for n in self.cluster.read(NODES).all()}
        same = rows["node"].map(now) == rows["machine"]
        is_here = rows["cluster"] == self.cluster.name
        same &= is_here
        elsewhere = (" (in " + rows["cluster"].astype(str) + ")").mask(
            is_here, " (gone or replaced)"
        )
        rows = rows.assign(
            name=rows["node"].where(same, rows["node"].astype(str) + elsewhere),
            node=rows["node"].where(same, ""),
            finding=[each.finding for each in words],
            record=[each.record for each in words],
            chance=[each.chance for each in words],
        ).sort_values("finding", ascending=False, kind="stable")
        usual = "".join(f"{rate:.0%}" for rate in found["fleet_rate"][:1])
        said: list[Child] = [
            h("p", f"As of {stamp(self.cluster.now())}: {found.attrs['coverage']}"),
            usual and h("p.muted", _RISK.format(usual=usual)),
            *at_most(3, [notice(Tone.WARN, gap.detail) for gap in found.attrs["gaps"]], "gap"),
        ]
        with SCREEN:
            self._said = said
            self._grid.show(rows)
            self._names = set(rows["node"])
            self._aim()

    def _aim(self) -> None:
        worse = self._grid.values_of("finding") == [_WORSE]
        self._bar.aim(self._grid.values_of("node"), advice="cordon" if worse else "")

    def bar(self) -> Iterator[Child]:
        yield from super().bar()
        yield h("span.grow")
        yield button("Count again", self.reload)

    def draw(self) -> Iterable[Child]:
        return [*self._said, self._grid.draw(), self._bar.view()]


class Words(NamedTuple):
    finding: str
    record: str
    chance: str


def in_words(offender: Mapping[Hashable, Any]) -> Words:
    """A row of `repeat_offenders`, as every view tells it."""
    return Words(
        _WORSE if offender["standing"] == _ABOVE else _UNPROVED,
        f"{offender['failed']} of {offender['attempts']}, in {count(offender['jobs'], 'job')}",
        f"{offender['rate']:.0%} ({offender['low']:.0%} to {offender['high']:.0%})",
    )
