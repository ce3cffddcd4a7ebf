"""Which cluster this is, who you are in it, and how far the data can be trusted."""

from pathlib import Path

import pandas as pd

from opskit.cachedebug import CacheDebugger, OwnCache
from opskit.cluster.base import Cluster
from opskit.investigation.snapshots import snapshot
from opskit.support.text import count, some, span, stamp, utcnow
from opskit.widgets.elements import Child, button, h, listing, notice
from opskit.widgets.panel import Panel
from opskit.widgets.view import Gesture


def mode_chip(cluster: Cluster) -> Child:
    if cluster.writable:
        return h("span.chip.warn", "writable", title="Confirmed buttons change this cluster")
    return h("span.chip.good", "read-only" if cluster.live else "recording, read-only")


class Header(Panel):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.context, cluster)
        self._cluster = cluster
        self._said: list[Child] = []
        self._notes = self._view()
        self._open(self._notes)

    def _heading(self) -> list[Child]:
        cluster, freshness = self._cluster, self._cluster.freshness()
        if not cluster.live:
            age = h("span.chip", f"captured {stamp(freshness.as_of)}")
        elif freshness.stale:
            age = h(
                "span.chip.bad", f"{span((cluster.now() - freshness.as_of).total_seconds())} old"
            )
        else:
            age = h("span.chip.good", f"live, as of {stamp(freshness.as_of)}")
        why_not = "" if cluster.live else "This is a recording."
        return [
            mode_chip(cluster),
            age,
            h("span.muted.grow", " at ".join(filter(None, (cluster.identity, cluster.server)))),
            button("Save snapshot", "snapshot", why_not=why_not),
            button("Save with logs", "snapshot", "logs", why_not=why_not),
            button("Check cache", "check", why_not=why_not),
        ]

    def _draw(self) -> None:
        self._notes.show(*(notice("warn", note) for note in self._cluster.notes[:8]), *self._said)

    def _on_snapshot(self, gesture: Gesture) -> None:
        self._working("Saving")
        path = Path("snapshots", f"{utcnow():%Y%m%dT%H%M%SZ}.json.gz")
        path.parent.mkdir(exist_ok=True)
        missing = snapshot(self._cluster, path, logs=gesture.argument == "logs")
        lacks = f" It lacks some or all {some(missing)}." if missing else ""
        self._said = [notice("warn" if missing else "good", f"Saved {path}.{lacks}")]

    def _on_check(self, _: Gesture) -> None:
        self._working("Comparing with the API server")
        found = CacheDebugger(self._cluster).differences()
        self._said = _verdict(found[found["status"] == "confirmed"])

    def _on_resync(self, gesture: Gesture) -> None:
        self._working("Listing afresh")
        OwnCache(self._cluster).resync()
        self._on_check(gesture)


def _verdict(wrong: pd.DataFrame) -> list[Child]:
    if wrong.empty:
        return [notice("good", f"At {stamp(utcnow())}, the tables matched the API server.")]
    return [
        notice("bad", f"The tables are wrong in {count(len(wrong), 'place')}."),
        listing(wrong[["problem", "name", "harm"]], most=8),
        h(".row", button("Resync", "resync", style="primary")),
    ]
