"""One action over many nodes, previewed as a whole."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable

import pandas as pd
from msgspec.structs import replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.errors import ActionRefused, InvalidInput, NotFound
from opskit.model.journal import DETAILS_FORMAT, FORMAT, Details, Machine, Rollout, State
from opskit.model.kinds import NODES
from opskit.model.selectors import parse_selector
from opskit.remediation.assessment import assess
from opskit.remediation.catalog import Catalog
from opskit.remediation.engine.blocker import Blocker, Code, Consent, FinalBlocker, refuse
from opskit.remediation.engine.owned import Owned
from opskit.remediation.engine.records import new_id
from opskit.remediation.engine.rollout import RolloutRunner
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.running import Running
from opskit.remediation.engine.submission import store
from opskit.remediation.forecast import Forecast, forecast
from opskit.remediation.planning import cost_of, propose
from opskit.remediation.proposal import Proposal, require_a_reason
from opskit.remediation.request import override_codes
from opskit.remediation.resuming import to_resume
from opskit.support.frames import frame
from opskit.support.text import count, some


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
    """Plan one canary and then waves, over a list of nodes or a label selector.

    The other arguments are as for `plan`. Nothing is written until the plan is run.
    """
    cluster = live(cluster)
    if isinstance(nodes, str):
        raise InvalidInput(f"Give a list of nodes, such as [{nodes!r}]. For one node, use plan.")
    if (nodes is None) == (selector is None):
        raise InvalidInput("Give either a list of nodes or selector='key=value', but not both.")
    if selector is not None:
        wanted = parse_selector(selector)
        nodes = sorted(n.name for n in cluster.api.all(NODES) if wanted.matches(n.labels))
    if not (names := list(dict.fromkeys(() if nodes is None else nodes))):
        why = f"No node matches {selector!r}. Check the labels."
        raise NotFound(why if selector else "The list of nodes is empty. Name at least one.")
    overrides = _without_the_budget(overrides)
    if gpus not in (None, "all"):
        raise InvalidInput('A GPU id names a GPU of one node. For several nodes, say "all".')
    each = [
        propose(cluster, kind, name, reason, gpus, route, overrides, drain_timeout, reserve)
        for name in names
    ]
    if len({one.seen.spec.name for one in each}) > 1:
        raise InvalidInput("Some of these are nodes and some are not. Plan a rollout for each.")
    if len(routes := {one.options.route for one in each}) > 1:
        mixed = " and ".join(sorted(routes))
        raise InvalidInput(f"These nodes need different routes ({mixed}). Plan a rollout for each.")
    expected = forecast(cluster, each[0].seen.spec, [one.seen.node for one in each])
    return RolloutPlan(cluster, new_id("rollout"), each, expected)


def _without_the_budget(overrides: str | Iterable[str]) -> tuple[str, ...]:
    named = override_codes(overrides)
    if Code.BUDGET in named:
        raise InvalidInput("A rollout's waves are sized by the budget. Raise it in opskit.toml.")
    return named


def _for_a_rollout(blocker: Blocker) -> Blocker:
    if blocker.code != Code.BUDGET:
        return blocker
    message = f"{blocker.message} A rollout never exceeds a budget; opskit.toml sets them."
    return FinalBlocker(blocker.code, message, blocker.subject)


class RolloutPlan:
    """The nodes are frozen by UID and boot ID. Each is planned afresh when its turn comes.

    `forecast` has its waves, its budgets and how long it would take.
    """

    def __init__(
        self, cluster: LiveCluster, id: str, proposals: list[Proposal], forecast: Forecast
    ) -> None:
        self.id = id
        self.forecast = forecast
        self.kind = proposals[0].seen.spec.name
        self.route = proposals[0].seen.route.name
        self.route_reason = proposals[0].seen.route.reason
        self._cluster = cluster
        self._proposals = proposals

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        """A full budget blocks only the canary; for the others it sizes the waves."""
        canary, *others = self._proposals
        later = (b for each in others for b in each.blockers if b.code != Code.BUDGET)
        return tuple(map(_for_a_rollout, dict.fromkeys((*canary.blockers, *later))))

    @property
    def notes(self) -> tuple[str, ...]:
        """What is worth knowing about any of its nodes, and stops nothing."""
        nodes_by_note = defaultdict(list)
        for each in self._proposals:
            for note in each.seen.notes:
                nodes_by_note[note].append(each.seen.node.name)
        notes = [
            note
            if len(names) == len(self._proposals) or note.startswith(names[0])
            else f"{some(names)}: {note}"
            for note, names in nodes_by_note.items()
        ]
        spec = self._proposals[0].seen.spec
        if spec.budgeted and not spec.repair and spec.subject.is_node:
            notes.append("These nodes stay cordoned, so the rollout stops when the budget is full.")
        return tuple(notes)

    @property
    def cost(self) -> str:
        """The whole jobs and the GPUs that are lost, over all of its nodes."""
        seen = [each.seen for each in self._proposals]
        jobs = {(job.key, job.number): job for each in seen for job in each.jobs}
        return cost_of(jobs.values(), (pod for each in seen for pod in each.leaving))

    @property
    def nodes(self) -> pd.DataFrame:
        """Each node in its turn, with its own cost and how many `pods` must leave it."""
        rows = [
            {
                "node": each.seen.node.name,
                "turn": "in a wave" if position else "canary",
                "rack": each.seen.machine.rack,
                "state": each.seen.node.state,
                "cost": cost_of(each.seen.jobs, each.seen.leaving),
                "pods": len(each.seen.leaving),
            }
            for position, each in enumerate(self._proposals)
        ]
        return frame(rows, "node turn rack state cost pods")

    def confirmed(self, reason: str, overrides: Iterable[str] = ()) -> "RolloutPlan":
        """This same plan, still bound to what it showed, with a reason and overrides added."""
        overrides = _without_the_budget(overrides)
        proposals = [each.confirmed(reason, overrides) for each in self._proposals]
        return RolloutPlan(self._cluster, self.id, proposals, self.forecast)

    def run(self, on_change: Callable[[Rollout], None] | None = None) -> Rollout:
        """Act and wait. Raises `ActionRefused` or `ActionFailed` unless every node succeeded."""
        return self.start(on_change).result()

    def start(self, on_change: Callable[[Rollout], None] | None = None) -> Running[Rollout]:
        """Store it, then go on in the background. Raises `ActionRefused`."""
        what = f"{self.kind} {count(len(self._proposals), 'node')}"
        refuse(what, self.blockers)
        require_a_reason(what, self._proposals[0].options)
        self._cluster.binding.bind()
        return drive(self._cluster, store(self._cluster, self._record()), on_change)

    def _record(self) -> Rollout:
        each = self._proposals
        waived = dict.fromkeys(message for one in each for message in one.options.waived)
        waivers = dict.fromkeys(waiver for one in each for waiver in one.consent.waivers)
        return Rollout(
            format=FORMAT,
            id=self.id,
            kind=self.kind,
            user=self._cluster.identity,
            options=replace(each[0].options, waived=tuple(waived)),
            start_time=self._cluster.now(),
            state=State.RUNNING,
            nodes=tuple(one.seen.machine for one in each),
            workloads=tuple(sorted({name for one in each for name in one.workloads})),
            actions={one.seen.node.uid: one.id for one in each},
            details=Details(DETAILS_FORMAT, waivers=tuple(waivers)),
        )

    def __repr__(self) -> str:
        each = self._proposals
        lines = [
            f"Rollout: {self.kind} {count(len(each), 'node')} in {self._cluster.context}",
            *([f"Route: {self.route} ({self.route_reason})"] if self.route else ()),
            f"Cost: {self.cost}",
            *(
                f"  {row.node} ({row.turn}; {row.state})" + (f": {row.cost}" if row.pods else "")
                for row in self.nodes.itertuples()
            ),
            f"Waves: {self.forecast.summary}",
            *(f"Budget: {budget}" for budget in self.forecast.budgets),
            f"Time: {self.forecast.duration}",
            *(f"Note: {note}" for note in self.notes),
            *dict.fromkeys(f"Overridden: {blocker}" for one in each for blocker in one.overridden),
            *(f"Blocked: {blocker}" for blocker in self.blockers),
        ]
        return "\n".join(lines)


def drive(
    cluster: LiveCluster, owned: Owned[Rollout], on_change: Callable[[Rollout], None] | None
) -> Running[Rollout]:
    catalog = Catalog(cluster.config)
    submit = functools.partial(_submit_one, cluster, catalog)
    runner = RolloutRunner(cluster, owned, submit, functools.partial(to_resume, cluster))
    return Running(cluster.api.clock, owned, runner.run, runner.paused, on_change)


def _submit_one(cluster: LiveCluster, catalog: Catalog, rollout: Rollout, machine: Machine) -> Run:
    spec = catalog.named(rollout.kind)
    node = spec.subject.read(cluster.api, machine.name)
    if node is None or (node.uid, node.boot_id) != (machine.uid, machine.boot_id):
        raise ActionRefused(
            f"{machine.name} was rebooted, replaced or deleted after the rollout was planned. "
            "Abort this rollout, and plan another for the nodes that are left."
        )
    id = rollout.actions[machine.uid]  # Fixed beforehand, so no node's action can run twice.
    seen = assess(cluster, spec, node, rollout.options)
    proposal = Proposal(cluster, id, rollout.options, seen, Consent.stored_in(rollout))
    if unseen := sorted(proposal.workloads - {*rollout.workloads}):
        raise ActionRefused(
            f"{some(unseen)} arrived on {machine.name} after the rollout was planned. Wait for "
            "that to end, or abort this rollout and plan another that shows its cost."
        )
    return proposal.submit(rollout.id)
