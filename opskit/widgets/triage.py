"""From a failed job to the node that killed it, and to the button that repairs that node."""

from pathlib import Path

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.discovery import jobs, locate
from opskit.errors import Forbidden, Unavailable
from opskit.investigation import Investigation, Verdict, fleet, investigate
from opskit.support.text import count, utcnow
from opskit.widgets import plots
from opskit.widgets.acting import ActionPanel
from opskit.widgets.elements import Child, button, field, h, listing, notice
from opskit.widgets.grid import Grid
from opskit.widgets.panel import stack
from opskit.widgets.table import Selecting
from opskit.widgets.view import Gesture

_TONES = {Verdict.NODE: "bad", Verdict.NOT_FAILED: "good", Verdict.INCONCLUSIVE: "idle"}
_PLACEMENT = ["pod", "rank", "node", "rack", "phase", "exit", "health", "findings", "uid"]


class JobTriage(Selecting):
    """`job` is a job or pod as `namespace/name`. With none, it opens on the largest failed job."""

    def __init__(self, cluster: Cluster, job: str = "") -> None:
        super().__init__("Job triage", cluster)
        self._cluster, self._typed, self._live = cluster, job, False
        self._namespace = job.rpartition("/")[0] or None
        self._attempt: int | None = None
        self._shown: tuple[str, int] | None = None
        self._why: Investigation | None = None
        self._extra: list[Child] = []
        self._jobs = Grid("Jobs", many=False, height=4, empty="No job has pods here.")
        self._jobs.on_select(self._job_picked)
        self._grid = Grid("Placement", height=8, empty="No pod is Running or Pending.")
        self._grid.show(pd.DataFrame(columns=_PLACEMENT))
        self._grid.on_select(self._wake)
        self._verdict, self._tools = self._view(), self._view()
        self._racks = plots.Plot("Racks", self._node_clicked)
        self._times = plots.Plot("Timeline (UTC)", self._node_clicked)
        figures = stack(self._racks.widget, self._times.widget, style="ok-side-by-side")
        self._job = stack(figures, self._tools, self._grid, ActionPanel(cluster, self))
        self._open(self._jobs, self._verdict, self._job)

    def _controls(self) -> list[Child]:
        hint = "namespace/name of a job or of one of its pods, then Enter"
        return [
            h(".row", field("Find", "job", self._typed, action="find", hint=hint), data_key="find")
        ]

    def _on_find(self, gesture: Gesture) -> None:
        self._working("Loading")
        self._typed, self._attempt = gesture.values["job"].strip(), None
        self._namespace = self._namespace and (self._typed.rpartition("/")[0] or None)
        self._redraw()

    def _job_picked(self) -> None:
        for row in self._jobs.selected.to_dict("records"):
            picked = f"{row['namespace']}/{row['job']}", int(row["attempt"])
            if picked != self._shown:
                self._typed, self._attempt = picked
                self._wake()

    def _node_clicked(self, node: str) -> None:
        self._grid.select("node", [node])

    def _list_jobs(self) -> pd.DataFrame:
        try:
            table = jobs(self._cluster, self._namespace)
        except Forbidden:
            self._namespace = self._namespace or self._cluster.namespace
            table = jobs(self._cluster, self._namespace)
        table = table.sort_values(["failed", "started"], ascending=False, kind="stable")
        names = table[["namespace", "job", "attempt"]].values
        return table.assign(uid=[f"{space}/{job}#{attempt}" for space, job, attempt in names])

    def _draw(self) -> None:
        table = self._list_jobs()
        self._jobs.show(table)
        if not self._typed and len(table):
            self._typed = table["uid"].iloc[0].partition("#")[0]
        self._job.layout.display = None if self._typed else "none"
        if not self._typed:
            return
        namespace, _, name = self._typed.rpartition("/")
        namespace = namespace or next(
            iter(table.loc[table["job"] == name, "namespace"]), self._cluster.namespace
        )
        why = self._why = investigate(self._cluster, namespace, name, attempt=self._attempt)
        nodes = self._nodes()
        rows = why.placement.merge(nodes[["node", "health", "findings"]], how="left", on="node")
        rows = rows.fillna({"health": "unknown"})[_PLACEMENT]
        self._grid.show(rows[rows["phase"].isin(["Running", "Pending"])] if self._live else rows)
        if self._shown != (why.job, why.attempt):
            self._shown, self._extra = (why.job, why.attempt), []
            self._jobs.select("uid", [f"{why.job}#{why.attempt}"])
            self._grid.select("node", why.suspects.loc[why.suspects["blamed"], "node"].head(1))
        selected = self._grid.values_of("node")
        racks = nodes[nodes["rack"].isin(why.placement["rack"])] if len(nodes) > 256 else nodes
        self._racks.draw(*plots.rack_map(racks, selected, set(why.placement["node"])))
        self._times.draw(*plots.timeline(why.timeline, selected))
        self._verdict.show(*_verdict(why))
        self._tools.show(*self._toolbar(why), *self._extra)

    def _nodes(self) -> pd.DataFrame:
        try:
            return fleet(self._cluster, usage=False)
        except Unavailable:  # The investigation's notes say why.
            return pd.DataFrame(columns=["node", "rack", "state", "health", "findings"], dtype=str)

    def _toolbar(self, why: Investigation) -> list[Child]:
        recorded = "" if self._cluster.live else "A recording holds no logs."
        hint = "Paste an NCCL error with a rank or an IP address, then Enter"
        return [
            h(
                ".row",
                button("Placed", "scope", "placed", on=not self._live),
                button("Live", "scope", "live", on=self._live),
                field("Locate", "error", action="locate", hint=hint),
                button("First logs", "logs", why_not=recorded),
                button("Room to restart?", "room"),
                button("Save report", "report"),
                data_key="tools",
            ),
            h(
                "details",
                h("summary", f"Timeline: {count(len(why.timeline), 'row')}"),
                listing(why.timeline[["time", "kind", "node", "pod", "what"]], 100),
                data_key="timeline",
            ),
        ]

    def _on_scope(self, gesture: Gesture) -> None:
        self._live = gesture.argument == "live"

    def _on_locate(self, gesture: Gesture) -> None:
        self._extra = []
        if (why := self._why) and (text := gesture.values["error"].strip()):
            namespace, job = why.job.split("/", 1)
            found = locate(self._cluster, namespace, job, text, attempt=why.attempt)
            self._extra = [listing(found)]
            self._grid.select("pod", found["pod"].dropna().head(1))

    def _on_logs(self, _: Gesture) -> None:
        self._working("Fetching logs")
        tails = self._why.logs(lines=8) if self._why else {}
        shown = (
            h("details", h("summary", pod), h("pre", text), open=True)
            for pod, text in tails.items()
        )
        self._extra = list(shown) or [
            notice("idle", "No pod has failed, so there is no first log.")
        ]

    def _on_room(self, _: Gesture) -> None:
        self._working("Counting free GPUs")
        self._extra = [notice("idle", self._why.room_to_restart() if self._why else "")]

    def _on_report(self, _: Gesture) -> None:
        if why := self._why:
            path = why.report(Path(f"incident-{utcnow():%Y%m%dT%H%M%SZ}.html"))
            self._extra = [
                notice("good", f"Saved {path} and {why.report(path.with_suffix('.md'))}.")
            ]


def _verdict(why: Investigation) -> list[Child]:
    suspects = why.suspects
    finding = suspects["blamed"].map({True: "blamed", False: "not to blame"})
    return [
        h(f"p.notice.headline.{_TONES.get(why.verdict, 'warn')}", f"{why.job}: {why.summary}"),
        listing(suspects.assign(finding=finding)[["node", "finding", "evidence"]], most=6),
        h("p.muted", " ".join([f"Verdict: {why.verdict}.", *why.notes])),
    ]
