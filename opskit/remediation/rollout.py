"""One action over many nodes, previewed as a whole."""

import threading
from collections.abc import Callable, Iterable

import pandas as pd
from msgspec.structs import replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import ActionRefused, InvalidInput, NotFound
from opskit.model.journal import FORMAT, Rollout, State
from opskit.model.kinds import NODES
from opskit.model.selectors import parse_selector
from opskit.remediation.assessment import lock_namespace
from opskit.remediation.checks.pods import workload
from opskit.remediation.engine.blocker import Blocker, refuse
from opskit.remediation.engine.owned import Owned, new_id
from opskit.remediation.engine.running import Running
from opskit.remediation.planning import Plan, cost_of, machine_of, plan
from opskit.remediation.rollout_runner import run_rollout
from opskit.support.frames import frame
from opskit.support.text import count, utcnow


def plan_rollout(
    cluster: Cluster,
    kind: str,
    nodes: Iterable[str] | None = None,
    *,
    selector: str | None = None,
    reason: str = "",
    gpus: str | None = None,
    route: str | None = None,
    overrides: str | Iterable[str] = (),
    drain_timeout: float | None = None,
    reserve: bool = False,
) -> "RolloutPlan":
    """Plan one canary and then waves, over a list of nodes or a label selector."""
    if (nodes is None) == (selector is None) or isinstance(nodes, str):
        raise InvalidInput("Give either a list of nodes or selector='key=value', but not both.")
    if selector is not None:
        wanted = parse_selector(selector)
        nodes = sorted(n.name for n in live(cluster).api.all(NODES) if wanted.matches(n.labels))
    if not (names := list(dict.fromkeys(() if nodes is None else nodes))):
        raise NotFound(f"No node matches {selector or 'an empty list'!r}. Check the labels.")
    overrides = (overrides,) if isinstance(overrides, str) else tuple(overrides or ())
    if "budget" in overrides:
        raise InvalidInput("A rollout's waves are sized by the budget. Raise it in opskit.toml.")
    if gpus not in (None, "all"):
        raise InvalidInput('A GPU id names a GPU of one node. For several nodes, say "all".')
    each = [
        plan(
            cluster,
            kind,
            name,
            reason=reason,
            gpus=gpus,
            route=route,
            overrides=overrides,
            drain_timeout=drain_timeout,
            reserve=reserve,
        )
        for name in names
    ]
    if len(routes := {one.route for one in each}) > 1:
        mixed = " and ".join(sorted(routes))
        raise InvalidInput(f"These nodes need different routes ({mixed}). Plan a rollout for each.")
    return RolloutPlan(cluster, each)


class RolloutPlan:
    """The nodes are frozen by UID and boot ID. Each is planned afresh when its turn comes."""

    def __init__(self, cluster: Cluster, plans: list[Plan]) -> None:
        self.id, self.kind = new_id("rollout"), plans[0].kind
        self._cluster, self._plans = cluster, plans

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        """A full budget blocks only the canary; for the others it sizes the waves."""
        later = (b for each in self._plans[1:] for b in each.blockers if b.code != "budget")
        return tuple(dict.fromkeys((*self._plans[0].blockers, *later)))

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [note for each in self._plans for note in each.notes]
        if self.kind in ("cordon", "drain", "migrate"):
            notes.append("These nodes stay cordoned, so the rollout stops when the budget is full.")
        return tuple(dict.fromkeys(notes))

    @property
    def cost(self) -> str:
        jobs = {(j.key, j.number): j for each in self._plans for j in each._seen.jobs}
        return cost_of(jobs.values(), (pod for each in self._plans for pod in each._leaving))

    @property
    def nodes(self) -> pd.DataFrame:
        rows = [
            {
                "node": each.node,
                "turn": "in a wave" if position else "canary",
                "rack": self._cluster.config.topology.rack(each._seen.node),
                "state": each._seen.node.state,
                "cost": each.cost,
            }
            for position, each in enumerate(self._plans)
        ]
        return frame(rows, "node turn rack state cost")

    def confirmed(self, reason: str, overrides: Iterable[str] = ()) -> "RolloutPlan":
        if "budget" in (overrides := tuple(overrides)):
            raise InvalidInput(
                "A rollout's waves are sized by the budget. Raise it in opskit.toml."
            )
        twin = RolloutPlan(self._cluster, [p.confirmed(reason, overrides) for p in self._plans])
        twin.id = self.id
        return twin

    def run(self, on_change: Callable[[Rollout], None] | None = None) -> Rollout:
        return self.start(on_change).result()

    def start(self, on_change: Callable[[Rollout], None] | None = None) -> Running[Rollout]:
        waived = dict.fromkeys(message for each in self._plans for message in each._options.waived)
        cluster, options = self._cluster, replace(self._plans[0]._options, waived=tuple(waived))
        lost = {workload(cluster.config, pod) for each in self._plans for pod in each._leaving}
        what = f"{self.kind} {count(len(self._plans), 'node')}"
        refuse(what, self.blockers)
        if not options.reason:
            raise ActionRefused(f"Will not {what} without a reason. Give one for the journal.")
        record = Rollout(
            format=FORMAT,
            id=self.id,
            kind=self.kind,
            user=cluster.identity,
            options=options,
            start_time=utcnow(),
            state=State.RUNNING,
            nodes=tuple(machine_of(cluster, each._seen) for each in self._plans),
            workloads=tuple(sorted(lost - {""})),
            actions={each._seen.node.uid: each.id for each in self._plans},
        )
        owned = Owned.create(
            live(cluster).api, cluster.config.timeouts, lock_namespace(cluster), record
        )
        paused = threading.Event()
        return Running(owned, lambda: run_rollout(cluster, owned, paused), paused, on_change)

    def __repr__(self) -> str:
        lines = [
            f"Rollout: {self.kind} {count(len(self._plans), 'node')} in {self._cluster.context}",
            f"Cost: {self.cost}",
            *(f"  {r.node} ({r.turn}; {r.state}): {r.cost}" for r in self.nodes.itertuples()),
            *(f"Note: {note}" for note in self.notes),
            *dict.fromkeys(f"Overridden: {b}" for each in self._plans for b in each.overridden),
            *(f"Blocked: {blocker}" for blocker in self.blockers),
        ]
        return "\n".join(lines)
