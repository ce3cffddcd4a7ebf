"""One attempt of one job: the verdict first, then its story, then its nodes and the buttons."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial

import pandas as pd

from opskit.cluster.base import Change, Cluster
from opskit.discovery import search
from opskit.errors import Unavailable
from opskit.investigation import Investigation, Verdict, fleet, investigate
from opskit.model.kinds import NODES
from opskit.support.text import count, utcnow
from opskit.widgets.actions.bar import ActionBar
from opskit.widgets.actions.locks import Locks
from opskit.widgets.actions.titles import action_link, titled
from opskit.widgets.kit.controls import button
from opskit.widgets.kit.elements import (
    Child,
    Tone,
    chip,
    h,
    heading,
    muted,
    notice,
    row,
    state,
    with_code,
)
from opskit.widgets.kit.grid import Column, Grid, node_column
from opskit.widgets.kit.links import Place, Target, link, linked, to_nodes
from opskit.widgets.kit.section import SCREEN, Host, Section, Slot
from opskit.widgets.pages.documents import saved
from opskit.widgets.pages.fleet import HEALTH, health_shown, tile_of
from opskit.widgets.pages.racks import RackMap, Tile
from opskit.widgets.pages.triage import story
from opskit.widgets.pages.triage.attachments import Attachments
from opskit.widgets.pages.verdicts import shelf_life, touches

_TONES = {Verdict.NODE: Tone.BAD, Verdict.NOT_FAILED: Tone.IDLE}
_WANTS_FILES = (Verdict.HUNG, Verdict.INCONCLUSIVE)
_ABOUT_PACE = (Verdict.HUNG, Verdict.SLOW, Verdict.NOT_FAILED)
_HELD_UP = {Verdict.HUNG: "The job stalled here", Verdict.SLOW: "It holds the job back"}
_SELECTED = ["pod", "rank", "node", "rack", "phase", "exit", "health", "findings", "source", "uid"]
_COLUMNS = (
    node_column(),
    HEALTH,
    "pod",
    Column("rank", "node rank"),
    "phase",
    "exit",
    Column("remarks", "findings"),
)
_NO_PODS = "Where it ran is not known."


def placement_grid(on_select: Callable[[], None] = lambda: None) -> Grid:
    grid = Grid(
        "Placement", _COLUMNS, height=6, empty=_NO_PODS, searched=("rack",), on_select=on_select
    )
    grid.show(pd.DataFrame(columns=[*_SELECTED, "remarks", HEALTH.name]))
    return grid


class Job(Section):
    """With a `pod`, that one is selected, and not the blamed node's."""

    def __init__(
        self,
        host: Host,
        cluster: Cluster,
        name: str,
        attempt: int | None,
        attach: str = "",
        *,
        pod: str = "",
        at: datetime | str | None = None,
    ) -> None:
        super().__init__(host)
        self.name = name
        self.loading = f"Investigating {name}…"
        self.why: Investigation | None = None
        self.grid = placement_grid(self._aim)
        self._cluster = cluster
        self._attempt = attempt
        self._pod = pod
        self._at = at
        self._reading = False
        self._files = Attachments(attach, self._evidence_changed)
        self._map = RackMap(self.grid.pick_nodes)
        self._bar = ActionBar(host, cluster, "Select a node above, or several for a rollout.")
        self._locks = Locks(host, cluster, self.reload)
        self._hand_off = Slot(host)
        self._tails = Slot(host)
        self._live = False
        self._chosen: set[str] = set()
        self._told: dict[str, list[Child]] = {}
        self._files_first = False
        self._near: set[str] = set()
        """Its nodes, and those that share their racks."""
        self._cordoned: set[str] = set()
        """Of its suspects, those that are cordoned though no monitor finds them failed."""
        self._later: Target | None = None
        self._advised = ""
        """The node that a verdict asked to have repaired, for as long as it is blamed."""
        self._judged_at = ""
        """Given only while time alone can change the verdict."""

    def close(self) -> None:
        self._files.close()

    def parts(self) -> Iterable[Section]:
        return [self._bar, self._locks]

    def concerns(self, change: Change) -> bool:
        return self.why is None or touches(change, self._near, [self.why.job.partition("/")[0]])

    def _evidence_changed(self) -> None:
        self._reading = True
        self.reload()

    def load(self) -> None:
        paths = self._files.paths
        why = investigate(
            self._cluster, *self._where(), attempt=self._attempt, at=self._at, attach=paths
        )
        if self.why and why.attempt != self.why.attempt:
            # The files, the selection and the plan here are for the attempt that is on screen.
            self._attempt = self.why.attempt
            self._later = Target(Place.JOB, why.job, why.attempt)
            return self.load()
        rows, tiles = self._placement(why)
        well = rows.loc[rows["health"].isin(["healthy", "warning"]), "node"]
        suspects = map(self._cluster.read(NODES).get, set(well) & set(why.suspects["node"][:1]))
        cordoned = {node.name for node in suspects if node and node.cordoned and node.ready}
        told = {
            "evidence": list(story.evidence(why)),
            "activity": list(story.activity(why)),
            "timeline": list(story.lanes(why)),
            "suspects": list(story.suspects(why)),
            "logs": list(story.log_groups(why)),
        }
        with SCREEN:
            before = self.why
            self.why = why
            self._told = told
            self._reading = self._files.paths is not paths
            self._cordoned = cordoned
            self.grid.show(rows)
            self._map.show(tiles)
            self._near = {tile.node for tile in tiles}.union(why.placement["node"].dropna())
            if before is None:
                self._files_first = why.verdict in _WANTS_FILES
            if before is None and self._pod:
                self.grid.select("pod", [self._pod])
            self._follow_the_blame(why)
            self._aim()
            self.period = shelf_life(why) if self._cluster.live else None
            self._judged_at = f" · judged at {utcnow():%H:%M:%S} UTC" if self.period else ""
        return None

    def _follow_the_blame(self, why: Investigation) -> None:
        """A selection that the verdict made goes, with its plan, once its node is cleared."""
        at_fault = why.evidence if why.verdict is Verdict.SLOW else why.suspects.query("blamed")
        if self._advised and self._advised not in set(at_fault["node"]):
            if self._chosen == {self._advised}:
                self.grid.select("node", ())
            self._advised = ""
        if why.next_action and not self._advised:
            self._advised = why.suspects["node"].iloc[0]
            if not self.grid.chosen:
                self.grid.select("node", [self._advised])

    def _where(self) -> tuple[str, str]:
        namespace, _, name = self.name.rpartition("/")
        if not namespace:
            jobs = [each.job for each in search(self._cluster, name) if each.job and not each.guess]
            self.name = jobs[0] if len(jobs) == 1 else f"{self._cluster.namespace}/{name}"
            return self._where()
        return namespace, name

    def _placement(self, why: Investigation) -> tuple[pd.DataFrame, list[Tile]]:
        ours = set(why.placement["node"].dropna())
        racks = set(why.placement["rack"]) - {""}
        rack_of = self._cluster.config.topology.rack
        try:
            near = [n.name for n in self._cluster.nodes() if n.name in ours or rack_of(n) in racks]
            nodes = fleet(self._cluster, near, usage=False)
        except Unavailable:  # The investigation's caveats say why.
            columns = ["node", "rack", "state", "health", "findings", "monitored"]
            nodes = pd.DataFrame(columns=columns, dtype=str)
        # No monitor may have seen what the job's own log says.
        suspects = why.suspects
        if why.next_action and why.verdict is Verdict.NODE:
            unnoticed = nodes["node"].isin(suspects["node"][:1]) & (nodes["health"] != "failed")
            said = ("Blamed for this job. " + nodes["findings"]).str.removesuffix(". ")
            nodes["findings"] = nodes["findings"].mask(unnoticed, said)
            nodes.loc[unnoticed, "health"] = "failed"
        elif why.verdict in _HELD_UP:
            stalled = nodes["node"].isin(why.evidence["node"][:1]) & (nodes["health"] == "healthy")
            nodes.loc[stalled, ["health", "findings"]] = ["warning", _HELD_UP[why.verdict]]
        nodes[HEALTH.name] = health_shown(nodes)
        held = self._locks.on(ours)
        tiles = [
            tile_of(node, rack, health, its_state, findings, held=node in held)
            if node in ours
            else Tile(node, rack, None, "not in this job")
            for node, rack, health, its_state, findings in nodes[
                ["node", "rack", HEALTH.name, "state", "findings"]
            ].values
        ]
        blank = {"health": "unknown", HEALTH.name: "unknown", "findings": ""}
        rows = why.placement.merge(nodes[["node", *blank]], how="left", on="node")
        rows = rows.fillna(blank)[[*_SELECTED, HEALTH.name]]
        rows["remarks"] = [
            ". ".join(
                filter(
                    None, (held.get(node), findings, source != "pod" and f"Known from: {source}")
                )
            )
            for node, findings, source in rows[["node", "findings", "source"]].values
        ]
        rows[HEALTH.name] = rows.pop(HEALTH.name)  # Last, as `selected` keeps its columns' places.
        order = {name: place for place, name in enumerate(suspects["node"])}
        places = [
            (order.get(n, len(order)), h == "healthy") for n, h in rows[["node", "health"]].values
        ]
        return rows.iloc[sorted(range(len(rows)), key=places.__getitem__)], tiles

    def _aim(self) -> None:
        self._chosen = set(self.grid.values_of("node"))
        why = self.why
        on_the_suspect = why and why.next_action and self._chosen == set(why.suspects["node"][:1])
        self._bar.aim(self._chosen, advice=why.next_action if why and on_the_suspect else "")

    def _plan(self, kind: str, node: str) -> None:
        self.grid.select("node", [node])
        if self._chosen == {node}:
            self._bar.plan(kind)

    def _scope(self, *, live: bool) -> None:
        def running(rows: pd.DataFrame) -> "pd.Series[bool]":
            return rows["phase"].isin(["Running", "Pending"])

        self._live = live
        self.grid.restrict(
            running if live else None, "No pod is Running or Pending." if live else _NO_PODS
        )

    def draw(self) -> Iterator[Child]:
        if (why := self.why) is None:
            return
        nodes = to_nodes(set(why.placement["node"].dropna()))
        yield row(
            h("span.headline", why.job),
            chip(f"Verdict: {why.verdict}"),
            muted(
                f"attempt {why.attempt}",
                bool(nodes) and f" · {count(len(nodes), 'node')}",
                h("span.live", self._judged_at),
            ),
        )
        yield h(
            f"p.notice.headline.{_TONES.get(why.verdict, Tone.WARN)}", *linked(why.summary, nodes)
        )
        if later := self._later:
            yield notice(
                Tone.WARN, link(later, f"Attempt {later.attempt}"), " has followed this one."
            )
        yield h("p", h("strong", "Next: "), *with_code(*linked(why.next_step, nodes)))
        yield row(*self._next_steps(why), key="next")
        yield from self._hand_off.draw()
        is_about_pace = why.verdict in _ABOUT_PACE
        yield from self._told["activity"] if is_about_pace else ()
        yield from self._attachments() if self._files_first else ()
        yield from self._told["evidence"]
        yield from self._told["timeline"]
        yield from self._told["suspects"]
        yield from () if is_about_pace else self._told["activity"]
        tails = partial(self._tails.run, "Fetching logs", partial(story.log_tails, why))
        yield heading("Logs", h("span.grow"), button("First logs", tails))
        yield from self._told["logs"]
        yield from self._tails.draw()
        yield from () if self._files_first else self._attachments()
        yield heading(
            "Where it ran",
            h("span.grow"),
            button(
                "Placed", partial(self._scope, live=False), pressed=not self._live, offline=True
            ),
            button("Live", partial(self._scope, live=True), pressed=self._live, offline=True),
        )
        yield self._map.draw(self._chosen)
        yield self.grid.draw()
        yield self._bar.view()

    def _attachments(self) -> Iterator[Child]:
        yield from self._files.draw()
        yield self._reading and h("p.busy.muted", "Reading the files…", role="status")

    def _next_steps(self, why: Investigation) -> Iterator[Child]:
        names_a_node = why.verdict in (Verdict.NODE, Verdict.SLOW)
        if names_a_node and len(why.suspects):
            node = why.suspects["node"].iloc[0]
            if under_way := self._bar.open_on(node):
                yield h("span", action_link(under_way[0]), " ", state(under_way[0].state))
            elif why.next_action:
                label = f"{titled(self._bar.catalog.label(why.next_action), node)}…"
                plan = partial(self._plan, why.next_action, node)
                yield button(label, plan, style="primary", why_not=self._bar.why_not)
            elif node in self._cordoned:
                yield muted(f"{node} is still cordoned.")
                plan = partial(self._plan, "uncordon", node)
                yield button(f"Uncordon {node}…", plan, why_not=self._bar.why_not)
        if why.verdict is not Verdict.NOT_FAILED:
            yield button("Room to restart?", partial(self._count_room, why))
        yield button("Save report", partial(self._save_report, why), offline=True)
        pods = why.placement
        for pod in pods.loc[(pods["phase"] == "Pending") & pods["node"].isna(), "pod"][:1]:
            key = f"{why.job.partition('/')[0]}/{pod}"
            yield link(Target(Place.PENDING_POD, key), "Why is it Pending?")
        if why.verdict is Verdict.INCONCLUSIVE:
            yield link(Target(Place.OFFENDERS), "Repeat offenders")

    def _count_room(self, why: Investigation) -> None:
        self._hand_off.run("Counting free GPUs", lambda: [notice(Tone.IDLE, why.room_to_restart())])

    def _save_report(self, why: Investigation) -> None:
        name = f"incident-{why.job}"
        self._hand_off.run("Writing the report", lambda: [saved(why.report, name)])
