"""Which cluster this is, who you are in it, and how far the data can be trusted."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from opskit import snapshot
from opskit.cachedebug import CacheDebugger, OwnCache
from opskit.cluster.base import Change, Cluster
from opskit.model.kinds import NODES
from opskit.support.frames import texts
from opskit.support.text import count, name_list, stamp, utcnow
from opskit.widgets.kit.controls import button
from opskit.widgets.kit.elements import Child, Tone, at_most, chip, h, listing, notice, row
from opskit.widgets.kit.page import Page, mode_chips
from opskit.widgets.kit.section import Host, Slot
from opskit.widgets.pages.documents import handover_button

_MOST_NOTES = 4


class HeaderPage(Page):
    leads = False
    loading = ""
    cluster: Cluster

    def __init__(self, host: Host, cluster: Cluster) -> None:
        super().__init__(host)
        self.cluster = cluster
        self.title = cluster.name
        self._answer = Slot(host)

    def load(self) -> None:
        # With nothing watched, there would be no way to know that the server has gone.
        self.cluster.read(NODES)

    def concerns(self, change: Change) -> bool:
        return False

    def bar(self) -> Iterator[Child]:
        cluster = self.cluster
        freshness = self.cluster.freshness()
        yield h("h3", self.title, title=cluster.server)
        yield from mode_chips(cluster)
        if not cluster.live:
            yield h("span.muted.grow", cluster.server)
            yield handover_button(self._answer, cluster)
            return
        yield h(
            "span.live", chip("stale", Tone.BAD) if freshness.stale else chip("live", Tone.GOOD)
        )
        yield h("span.muted.grow.small", f"{cluster.identity} at {cluster.server}")
        yield row(  # Where they do not fit beside the name, they all go under it.
            button("Save snapshot", partial(save_snapshot, self._answer, cluster, logs=False)),
            button("Save with logs", partial(save_snapshot, self._answer, cluster, logs=True)),
            handover_button(self._answer, cluster),
            button("Check cache", self._check),
            key="buttons",
        )

    def draw(self) -> Iterator[Child]:
        notes = [notice(Tone.WARN, note) for note in self.cluster.notes]
        yield from at_most(_MOST_NOTES, notes, "note")
        yield from self._answer.draw()

    def _check(self, *, resync: bool = False) -> None:
        def check() -> Iterator[Child]:
            if resync:
                OwnCache(self.cluster).resync()
            found = CacheDebugger(self.cluster).differences()
            wrong = texts(found[found["status"] == "confirmed"])
            if not wrong:
                yield notice(Tone.GOOD, f"At {stamp(utcnow())}, the tables matched the API server.")
                return
            yield notice(Tone.BAD, f"The tables are wrong in {count(len(wrong), 'place')}.")
            yield listing(
                ("Name", "Harm"), ((each["name"], each["harm"]) for each in wrong), most=8
            )
            yield h(".row", button("Resync", partial(self._check, resync=True), style="primary"))

        self._answer.run("Comparing with the API server", check)


def save_snapshot(answer: Slot, cluster: Cluster, *, logs: bool) -> None:
    def save() -> Iterator[Child]:
        path = Path("snapshots", f"{utcnow():%Y%m%dT%H%M%SZ}.json.gz")
        path.parent.mkdir(exist_ok=True)
        missing = snapshot(cluster, path, logs=logs)
        lacks = f" It lacks some or all {name_list(missing)}." if missing else ""
        yield notice(Tone.WARN if missing else Tone.GOOD, f"Saved {path}.{lacks}")

    answer.run("Saving", save)
