"""Why a pod is Pending while GPUs are free, and whether the scheduler's cache is the cause."""

from opskit.cachedebug import Cache, CacheDebugger, Dump, SchedulerLog, explain_pending, parse_dump
from opskit.cluster.base import Cluster
from opskit.discovery.labels import frameworks
from opskit.errors import OpskitError
from opskit.support.frames import frame
from opskit.support.text import stamp
from opskit.widgets import plots
from opskit.widgets.elements import Child, button, h, listing, notice
from opskit.widgets.grid import Grid
from opskit.widgets.panel import Panel, stack
from opskit.widgets.view import Gesture


class SchedulerCache(Panel):
    """`cache` is a dump or a scheduler's log. By default, the leading scheduler's log is tried."""

    def __init__(self, cluster: Cluster, cache: Cache | None = None) -> None:
        super().__init__("Scheduler cache", cluster)
        self._cluster, self._dump = cluster, Dump(incomplete="There is none yet.")
        self._debugger = CacheDebugger(cluster, self)
        self._log = cache or SchedulerLog(cluster)
        self._checked, self._summary = self._view(), self._view()
        self._said: list[Child] = []
        self._waiting = Grid(
            "Pending GPU pods", many=False, height=4, empty="No GPU pod is waiting for a node."
        )
        self._waiting.on_select(self._wake)
        self._nodes, self._racks = (
            Grid("Nodes", height=6),
            plots.Plot("Free GPUs, and what keeps the pod off them"),
        )
        self._explanation = stack(self._summary, self._racks.widget, self._nodes)
        self._check(self._log)
        self._open(self._checked, self._waiting, self._explanation)

    def dump(self) -> Dump:
        """The dump that was last read or pasted."""
        return self._dump

    def _on_read(self, _: Gesture) -> None:
        self._working("Reading the log")
        self._check(self._log)

    def _on_paste(self, gesture: Gesture) -> None:
        self._working("Comparing")
        self._check(parse_dump(gesture.values["log"] + "\n"))

    def _check(self, cache: Cache) -> None:
        try:
            self._dump = cache.dump()
            found = self._debugger.differences()
        except OpskitError as error:
            self._dump = Dump(incomplete="There is none yet.")
            self._said = [notice("idle", f"No dump to check. {error}")]
            return
        confirmed, taken = (
            found[found["status"] == "confirmed"],
            f"The dump of {stamp(self._dump.time)}",
        )
        if len(confirmed):
            headline = h("p.notice.headline.bad", confirmed["harm"].iloc[0])
        elif self._dump.incomplete or (found["status"] == "transient").any():
            headline = h("p.notice.warn", f"{taken} settles nothing. Take another, and read again.")
        else:
            headline = h("p.notice.good", f"{taken} matches the cluster.")
        self._said = [headline, listing(found[["status", "problem", "name", "harm"]], most=12)]

    def _draw(self) -> None:
        editor = h("textarea", name="log", rows="5", aria_label="Scheduler log", spellcheck="false")
        paste = h(
            "details",
            h("summary", "Paste a dump"),
            editor,
            button("Check this dump", "paste"),
            data_key="paste",
        )
        self._checked.show(
            *self._said, h(".row", button("Read the log again", "read"), data_key="read"), paste
        )
        pods = sorted(
            (
                pod
                for pod in self._cluster.pods()
                if not (pod.node_name or pod.finished) and pod.gpus
            ),
            key=lambda pod: pod.key,
        )
        rows = (
            {
                "pod": p.key,
                "gpus": p.gpus,
                "scheduler": p.spec.scheduler_name,
                "uid": p.uid or p.key,
            }
            for p in pods
        )
        self._waiting.show(frame(rows, "pod gpus scheduler uid"))
        self._explanation.layout.display = None if pods else "none"
        if pods and self._waiting.selected.empty:
            self._waiting.select("pod", [pods[0].key])
        chosen = self._waiting.values_of("pod")
        for pod in (pod for pod in pods if pod.key in chosen):
            gang = frameworks(self._cluster.config.jobs).labels_of(pod)
            name = gang.job if gang and gang.job in pod.labels.values() else pod.name
            why = explain_pending(self._cluster, pod.namespace, name, self._dump)
            self._summary.show(h("p", why.summary))
            self._nodes.show(
                why.nodes.sort_values("cause", key=lambda cause: cause == "selector", kind="stable")
            )
            series = {
                str(cause): dict(part[["rack", "free"]].values)
                for cause, part in why.racks.groupby("cause")
            }
            self._racks.draw(*plots.bars(series, "GPUs"))
