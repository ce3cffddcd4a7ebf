"""Karpenter's claims: what is wrong, what to do about it, and how long each took to start."""

import shlex
from collections.abc import Callable, Iterable, Iterator

from opskit.cluster.base import Change, Cluster
from opskit.model.kinds import MACHINES, NODE_CLAIMS, NODE_POOLS, NODES, PROVISIONERS
from opskit.model.node import last_heartbeat
from opskit.nodeclaims import (
    LifecycleCounters,
    affected_claims,
    audit,
    list_claims,
    owner_key,
    stages,
)
from opskit.support.frames import texts
from opskit.support.text import count, stamp
from opskit.widgets.actions.bar import ActionBar
from opskit.widgets.kit.elements import Child, Tone, fold, h, listing, notice, state, worst_first
from opskit.widgets.kit.figures import Figure, bars
from opskit.widgets.kit.grid import Column, Grid, node_column
from opskit.widgets.kit.links import node_link
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host, Section

_MOST_BARS = 15
_STUCK_MINUTES = 15
# By problem, from the worst.
_ADVICE = {
    "no node": "Its machine may be running and billed. Look it up by provider ID in your cloud's "
    "console, then press End claim.",
    "stuck": "Karpenter gives up on a launch or a registration, but waits for ever on a Node "
    "that has joined. ResourceNotRegistered means that the device plugin never reported the GPUs.",
    "duplicate nodes": "One machine has registered twice. The real Node is the one whose "
    "kubelet still reports, and usually the one that the claim names. "
    "Karpenter ends the machine when a Node with its finalizer is deleted, so remove "
    "that from the other Node before you delete it.",
    "duplicate claims": "Ending either claim ends the machine.",
    "no claim": "To be rid of it, end the machine with your cloud.",
    "being removed": "Leave it to Karpenter.",
    "drifted": "Move long jobs off it first.",
    "near expiry": "Move long jobs off it first.",
}
# By what blocks Karpenter, for a claim that has no worse problem.
_UNBLOCKING = {
    "budget": "Wait for the pool's budget, or change it. It does not hold up Terminate.",
    "do-not-disrupt": "Ask whoever set the annotation whether it is still needed.",
    "PDB": "Give the workload a spare replica, or ask its owner to loosen the PodDisruptionBudget.",
    "pool": "Mend the NodePool or its NodeClass first.",
    "limits": "Raise the pool's limit by one machine, or free one.",
    "start-up": "Wait for it to finish starting.",
    "volumes": "See the node's VolumeAttachments, and the log of their CSI driver.",
    "Karpenter": "Its event says what it waits for, and its log has the rest.",
}
_DELETE = (
    """patch node OTHER --type=merge -p '{"metadata":{"finalizers":null}}'""",
    "delete node OTHER",
)
_MILD = ("being removed", "drifted", "near expiry", "nodes not captured")


def _tone(problem: str) -> Tone | None:
    if not problem:
        return None
    return Tone.WARN if set(problem.split(", ")) <= set(_MILD) else Tone.BAD


def _advice(claim: dict[str, str]) -> str:
    causes = claim["blocked_by"].split(", ")
    if claim["blocked_by"] and _tone(claim["problem"]) is Tone.WARN:
        return " ".join(text for cause, text in _UNBLOCKING.items() if cause in causes)
    problems = claim["problem"].split(", ")
    return next((text for name, text in _ADVICE.items() if name in problems), "")


_COLUMNS = (
    "claim",
    Column("problem", tone=_tone),
    Column("blocked_by", "blocked by"),
    node_column(),
    "pool",
    "stage",
    "detail",
)


class ClaimsPage(Page):
    title = "NodeClaims"
    period = 10
    cluster: Cluster

    def __init__(self, host: Host, cluster: Cluster, counters: LifecycleCounters) -> None:
        super().__init__(host)
        self.cluster = cluster
        self._counters = counters
        self._stop_counting: Callable[[], None] | None = None
        self._closed = False
        self._grid = Grid(
            "Claims",
            _COLUMNS,
            many=False,
            height=8,
            empty="Karpenter has no claims.",
            searched=("provider_id",),
            on_select=self._selected,
        )
        self._bar = ActionBar(host, cluster, "Select a claim.")
        self._twins: list[Child] = []
        """Of a selected claim with several Nodes: what to tell the real one by."""
        self._figure: Figure | None = None

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def figure(self) -> Figure | None:
        return self._figure

    def close(self) -> None:
        self._closed = True
        if self._stop_counting:
            self._stop_counting()

    def parts(self) -> Iterable[Section]:
        return [self._bar]

    def concerns(self, change: Change) -> bool:
        item = change.new or change.old
        if item is None or change.kind in (NODE_CLAIMS, MACHINES) or owner_key(item).name:
            return True
        related = self._stop_counting and change.kind in (NODES, NODE_POOLS, PROVISIONERS)
        return bool(related and affected_claims(self.cluster, item))

    def load(self) -> None:
        cluster = self.cluster
        claims = audit(cluster).sort_values(
            "problem",
            key=lambda each: each.map(lambda text: worst_first(_tone(text))),
            kind="stable",
        )
        if self._stop_counting is None:
            self._stop_counting = self._counters.follow(cluster)
        figure = self._stages()
        with SCREEN:
            if self._closed:
                self.close()
            self._figure = figure
            self._grid.show(claims)
            self._aim()
            names = self.nodes
        twins = list(_twins(cluster, names)) if len(names) > 1 else []
        with SCREEN:
            self._twins = twins if names == self.nodes else []

    def _stages(self) -> Figure | None:
        times = stages(self.cluster)
        slowest = times.groupby("claim")["seconds"].sum().astype(float).nlargest(_MOST_BARS).index
        series: dict[str, dict[str, float]] = {}
        for claim, stage, seconds, finished in times[times["claim"].isin(slowest)].values:
            # One stuck claim would flatten all the others.
            minutes = seconds / 60 if finished else min(seconds / 60, _STUCK_MINUTES)
            name = stage if finished else f"Still waiting (cut at {_STUCK_MINUTES})"
            series.setdefault(name, {})[claim] = round(minutes, 1)
        return bars("Time to reach each stage, the slowest claims first", series, "minutes")

    def _selected(self) -> None:
        self._twins = []
        self._aim()
        self.reload()

    def _aim(self) -> None:
        nodes = self.nodes
        claims = self._grid.values_of("claim")
        if len(nodes) > 1:
            self._bar.aim((), why_none="Its Nodes are one machine. Open the real one to act on it.")
        elif nodes:
            self._bar.aim(nodes)
        else:
            self._bar.aim(claims, are_claims=bool(claims))

    def draw(self) -> Iterator[Child]:
        yield self._grid.draw()
        for claim in texts(self._grid.selected):
            yield notice(_tone(claim["problem"]) or Tone.IDLE, _advice(claim))
            expiry = claim["expires"] and f" · Expires {claim['expires']} UTC"
            yield h("p", "Provider ID ", h("code", claim["provider_id"] or "none yet"), expiry)
        yield from self._twins
        yield self._bar.view()
        counted = (
            (c["counter"], c["pool"], c["why"], c["count"]) for c in texts(self._counters.table())
        )
        if table := listing(("Counter", "Pool", "Why", "Count"), counted):
            yield fold("counters", "Transitions seen while this view was open", table, is_open=True)


def _twins(cluster: Cluster, names: list[str]) -> Iterator[Child]:
    named = {claim.status.node_name for claim in list_claims(cluster)}
    rows = (
        (
            node_link(node.name),
            state(node.state),
            "yes" if node.name in named else "no",
            stamp(last_heartbeat(node)),
            stamp(node.metadata.creation_timestamp),
            count(sum(not pod.finished for pod in cluster.pods_on(node.name)), "pod"),
        )
        for node in cluster.get_nodes(names).nodes
    )
    yield listing(("Node", "State", "Claim names it", "Last report", "Created", "Runs"), rows)
    yield h("p", "With the name of the Node that is not real in place of OTHER:")
    kubectl = f"kubectl --context {shlex.quote(cluster.context)}"
    yield h("pre", "\n".join(f"{kubectl} {command}" for command in _DELETE))
