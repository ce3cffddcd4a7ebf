"""From a failed job to the node that killed it, and to the button that repairs that node."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.discovery import jobs, locate
from opskit.errors import Forbidden, Unavailable
from opskit.investigation import Investigation, Verdict, fleet, investigate
from opskit.investigation.notes import about_the_gaps
from opskit.investigation.result import nodes_to_repair
from opskit.support.text import count, some, stamp, utcnow
from opskit.widgets import plots
from opskit.widgets.acting import ActionPanel
from opskit.widgets.elements import Child, button, field, h, listing, notice
from opskit.widgets.grid import Grid
from opskit.widgets.panel import stack
from opskit.widgets.table import Selecting
from opskit.widgets.view import Gesture

_TONES = {Verdict.NODE: "bad", Verdict.NOT_FAILED: "good", Verdict.INCONCLUSIVE: "idle"}
_PLACEMENT = ["pod", "rank", "node", "rack", "phase", "exit", "health", "findings", "source", "uid"]
_ATTACH_HINT = "A file or folder: NODE.dmesg, POD.log or flight-recorder dumps; then Enter"


class JobTriage(Selecting):
    """`job` is a job or pod as `namespace/name`. With none, it opens on the largest failed job.

    `attach` is a file or folder of evidence about that job, as `investigate` takes it.
    """

    def __init__(self, cluster: Cluster, job: str = "", *, attach: str = "") -> None:
        super().__init__("Job triage", cluster)
        self._cluster, self._typed, self._live = cluster, job, False
        self._namespace = job.rpartition("/")[0] or None
        self._attempt: int | None = None
        self._attached = [attach] if attach else []
        self._shown: tuple[str, int] | None = None
        self._why: Investigation | None = None
        self._extra: list[Child] = []
        self._jobs = Grid("Jobs", many=False, height=4, empty="There is no job here.")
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
        self._attached = []
        self._namespace = self._namespace and (self._typed.rpartition("/")[0] or None)
        self._redraw()

    def _job_picked(self) -> None:
        for row in self._jobs.selected.to_dict("records"):
            picked = f"{row['namespace']}/{row['job']}", int(row["attempt"])
            if picked != self._shown:
                self._typed, self._attempt = picked
                self._attached = []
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
        files = self._attached
        why = investigate(self._cluster, namespace, name, attempt=self._attempt, attach=files)
        self._why = why
        to_repair = nodes_to_repair(why)
        nodes = self._nodes()
        # No monitor may have seen what the job's own log says.
        unnoticed = nodes["node"].isin(to_repair) & (nodes["health"] == "healthy")
        nodes.loc[unnoticed, ["health", "findings"]] = ["failed", "Blamed for this job"]
        rows = why.placement.merge(nodes[["node", "health", "findings"]], how="left", on="node")
        rows = rows.fillna({"health": "unknown"})[_PLACEMENT]
        self._grid.show(rows[rows["phase"].isin(["Running", "Pending"])] if self._live else rows)
        if self._shown != (why.job, why.attempt):
            self._shown, self._extra = (why.job, why.attempt), []
            self._jobs.select("uid", [f"{why.job}#{why.attempt}"])
            self._grid.select("node", to_repair[:1])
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
        hint = "Paste an NCCL error with a rank or an IP address, then Enter"
        latest = self._attached[-1] if self._attached else ""
        return [
            h(
                ".row",
                button("Placed", "scope", "placed", on=not self._live),
                button("Live", "scope", "live", on=self._live),
                field("Locate", "error", action="locate", hint=hint),
                button("First logs", "logs"),
                button("Room to restart?", "room"),
                button("Save report", "report"),
                data_key="tools",
            ),
            h(
                ".row",
                field("Attach", "files", latest, action="attach", hint=_ATTACH_HINT),
                h("span.muted", f"Attached: {some(self._attached)}") if latest else None,
                button("Detach all", "detach") if latest else None,
                data_key=f"attach {why.job}",
            ),
            _log_groups(why),
            h(
                "details",
                h("summary", f"Timeline: {count(len(why.timeline), 'row')}"),
                listing(why.timeline[["time", "kind", "node", "pod", "what"]], 100),
                data_key="timeline",
            ),
        ]

    def _on_attach(self, gesture: Gesture) -> None:
        # Evidence adds up. Only a path that led nowhere gives way to the next.
        path = gesture.values["files"].strip()
        kept = [old for old in self._attached if old != path and Path(old).expanduser().exists()]
        self._attached = [*kept, path] if path else kept

    def _on_detach(self, _: Gesture) -> None:
        self._attached = []

    def _on_scope(self, gesture: Gesture) -> None:
        self._live = gesture.argument == "live"

    def _on_locate(self, gesture: Gesture) -> None:
        self._extra = []
        if (why := self._why) and (text := gesture.values["error"].strip()):
            namespace, job = why.job.split("/", 1)
            found = locate(self._cluster, namespace, job, text, attempt=why.attempt)
            self._extra = [listing(found)]
            # The rank that wrote a line is seldom the one that it is about.
            named_first = found.sort_values("reporter", kind="stable")
            self._grid.select("pod", named_first["pod"].dropna().head(1))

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
    finding = suspects["blamed"].map({True: "blamed", False: "not blamed"})
    gaps = list(about_the_gaps(why.gaps))
    facts = [note for note in why.notes if note not in gaps]
    return [
        h(f"p.notice.headline.{_TONES.get(why.verdict, 'warn')}", f"{why.job}: {why.summary}"),
        h("p", h("strong", "Next: "), why.next_step),
        *_quotes(why),
        listing(suspects.assign(finding=finding)[["node", "finding", "evidence"]], most=6),
        h("p.muted", " ".join([f"Verdict: {why.verdict}.", *facts])),
        notice("warn", "\n".join(gaps)),
    ]


def _quotes(why: Investigation) -> Iterator[Child]:
    quoted = why.evidence[why.evidence["quote"] != ""].head(2)
    for row in quoted.to_dict("records"):
        rank = "" if pd.isna(row["rank"]) else f"rank {row['rank']}"
        time = "" if pd.isna(row["time"]) else stamp(row["time"])
        about = ", ".join(filter(None, (row["pod"], rank, row["node"])))
        where = " · ".join(filter(None, (row["source"], about and f"about {about}", time)))
        yield h("", h("p.muted", where), h("pre", row["quote"]))


def _log_groups(why: Investigation) -> Child:
    groups = why.log_groups
    if groups.empty:
        return None
    pods = count(int(groups["pods"].sum()), "pod")
    odd = ", ".join(groups.loc[groups["differs"], "names"])
    title = f"Logs of {pods}, in {count(len(groups), 'group')}" + (
        f"; {odd} differs" if odd else ""
    )
    shown = (
        h(
            "",
            h("p", h("strong", f"{row['names']}: "), row["says"]),
            row["line"] and h("pre", row["line"]),
        )
        for row in groups.head(8).to_dict("records")
    )
    return h("details", h("summary", title), *shown, data_key="logs")
