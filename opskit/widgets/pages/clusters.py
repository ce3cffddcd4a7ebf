"""Several clusters at once. It has no buttons that act: each link leads into one cluster."""

from collections.abc import Iterable, Iterator

import pandas as pd

from opskit.cluster.base import Change
from opskit.model.gaps import Gap
from opskit.multicluster.clusters import Clusters
from opskit.support.frames import texts
from opskit.support.text import count, name_list, stamp, utcnow
from opskit.widgets.kit.controls import button, field
from opskit.widgets.kit.elements import (
    Child,
    Tone,
    at_most,
    chip,
    h,
    heading,
    listing,
    muted,
    notice,
    row,
    state,
    tone_of,
    worst_first,
)
from opskit.widgets.kit.grid import Column, Grid, Row
from opskit.widgets.kit.links import Place, Target, link
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host, Slot
from opskit.widgets.pages.fleet import HEALTH, STATE, health_shown
from opskit.widgets.pages.offenders import in_words

_HINT = "A job or a pod, in any cluster; then Enter"
_MOST_OFFENDERS = 10


class ClustersPage(Page):
    title = "All clusters"
    loading = "Asking each cluster…"
    period = 15  # It watches no one cluster's changes, and a cluster that is down tells nobody.

    def __init__(self, host: Host, clusters: Clusters) -> None:
        super().__init__(host)
        self._clusters = clusters
        self._grid = Grid(
            "Nodes that need a look",
            (
                "cluster",
                Column("node", link=self._to_node),
                HEALTH,
                STATE,
                Column("action", "needs"),
                "findings",
            ),
            many=False,
            height=8,
            empty="No node has a finding, is down or is cordoned.",
        )
        self._overview: list[Child] = []
        self._as_of = ""
        self._typed = ""
        self._found = Slot(host)
        self._offenders = Slot(host)

    @property
    def grid(self) -> Grid:
        return self._grid

    def concerns(self, change: Change) -> bool:
        return False

    def load(self) -> None:
        nodes = self._clusters.fleet(usage=False)
        gaps = nodes.attrs["gaps"]
        missing = nodes.attrs["missing"]
        nodes[HEALTH.name] = health_shown(nodes)
        rows = [self._summary(name, nodes) for name in nodes.attrs["answered"]]
        rows += ((name, "", "", row(chip("no answer", Tone.BAD))) for name in missing)
        overview = [
            listing(("Cluster", "Nodes", "GPUs", "Health, by its monitors"), rows),
            *_gaps(gaps, missing),
        ]
        unwell = nodes[(nodes["health"] != "healthy") | (nodes["state"] != "Ready")]
        order = unwell["health"].map(lambda health: worst_first(tone_of(health)))
        with SCREEN:
            self._overview = overview
            self._as_of = f"as of {stamp(utcnow())}"
            self._grid.show(unwell.loc[order.sort_values(kind="stable").index])

    def _summary(self, name: str, nodes: pd.DataFrame) -> tuple[Child, ...]:
        own = nodes[nodes["cluster"] == name]
        counts = own[HEALTH.name].value_counts().to_dict()
        tones = {health: tone_of(str(health)) or Tone.IDLE for health in counts}
        worst = sorted(counts, key=lambda health: worst_first(tones[health]))
        chips = (chip(f"{counts[health]:,} {health}", tones[health]) for health in worst)
        fleet = link(self._target(Place.FLEET, "", name), name)
        return fleet, f"{len(own):,}", f"{int(own['gpus'].sum()):,}", row(*chips)

    def _target(self, place: Place, name: str, cluster: str, attempt: int | None = None) -> Target:
        return Target(place, name, attempt, self._clusters.last_reached(cluster))

    def _to_node(self, cells: Row) -> Target:
        return self._target(Place.NODE, cells["node"], cells["cluster"])

    def _find(self, text: str) -> None:
        def find() -> Iterator[Child]:
            found = self._clusters.find(text)
            rows = []
            for each in texts(found):
                job = f"{each['namespace']}/{each['job']}"
                target = self._target(Place.JOB, job, each["cluster"], int(each["attempt"]))
                facts = (each["attempt"], each["nodes"], each["started"])
                rows.append((link(target), each["cluster"], state(each["state"]), *facts))
            yield listing(("Job", "Cluster", "State", "Attempt", "Nodes", "Started (UTC)"), rows)
            if not rows:
                asked = count(len(found.attrs["answered"]), "cluster")
                yield notice(Tone.IDLE, f"No job or pod is named {text.strip()!r} in {asked}.")
            if missing := found.attrs["missing"]:
                yield notice(Tone.WARN, f"Not searched: {name_list(missing)}.")

        self._typed = text
        if text.strip():
            self._found.run("Looking", find)
        else:
            self._found.show()

    def _rank(self) -> Iterator[Child]:
        found = self._clusters.repeat_offenders()
        failed = found[found["failed"] > 0].sort_values("standing", kind="stable")
        rows = []
        for each in failed.head(_MOST_OFFENDERS).to_dict("records"):
            # That page knows whether the name is still the same machine's.
            target = self._target(Place.OFFENDERS, each["node"], each["cluster"])
            rows.append((link(target), each["cluster"], *in_words(each)))
        yield listing(("Node", "Cluster", "Finding", "Attempts failed", "Estimated risk"), rows)
        yield h("p.muted.small", found.attrs["coverage"])
        yield from _gaps(found.attrs["gaps"], found.attrs["missing"])

    def bar(self) -> Iterator[Child]:
        yield from super().bar()
        yield h("span.live", muted(self._as_of))

    def controls(self) -> Iterator[Child]:
        yield row(field("Find", "find", self._typed, on_enter=self._find, hint=_HINT))
        yield from self._found.draw()

    def draw(self) -> Iterator[Child]:
        yield from self._overview
        yield self._grid.draw()
        rank = button("Rank them", lambda: self._offenders.run("Judging failed jobs", self._rank))
        yield heading("Repeat offenders", rank)
        yield from self._offenders.draw()


def _gaps(gaps: Iterable[Gap], missing: Iterable[str]) -> Iterator[Child]:
    absent = set(missing)
    yield from (notice(Tone.BAD, gap.detail) for gap in gaps if gap.source in absent)
    others = [notice(Tone.WARN, gap.detail) for gap in gaps if gap.source not in absent]
    yield from at_most(2, others, "gap")
