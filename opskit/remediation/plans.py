"""A plan is data: what would happen, and what stands in the way. Making one writes nothing."""

import inspect
import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple, Never

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.errors import InvalidInput, did_you_mean
from opskit.model.journal import Journal
from opskit.model.policy import Policy
from opskit.remediation.assessment import assess
from opskit.remediation.catalog import Catalog
from opskit.remediation.cost import Cost
from opskit.remediation.custody import Custody
from opskit.remediation.engine.blocker import Blocker, refuse
from opskit.remediation.engine.driver import carry, every_step
from opskit.remediation.engine.handle import Running
from opskit.remediation.engine.owned import used
from opskit.remediation.engine.records import new_id
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import ActionSpec
from opskit.remediation.engine.submission import leave_for_another
from opskit.remediation.proposal import Proposal, require_a_reason
from opskit.remediation.request import justified, options_for, subject_of
from opskit.remediation.terms import Deadline, Terms, in_words, policy_for
from opskit.support.frames import frame

_FATES = ("blocked", "evict", "move", "wait", "stay")
_ONLY_FOR_ROLLOUTS = ("accept_reboots", "max_failures", "nodes", "selector", "window")


def plan(
    cluster: Cluster,
    kind: str,
    node: str,
    *,
    reason: str = "",
    gpus: str | Iterable[str] | None = None,
    route: str | None = None,
    overrides: str | Iterable[str] = (),
    drain_timeout: float | None = None,
    reserve: bool = False,
    jobs: str | None = None,
    deadline: Deadline = None,
    burn_in: str | None = None,
    peer: str | None = None,
    detach: bool = False,
    **others: Never,
) -> "Plan":
    """Work out what an action on one node would do. Nothing is written until the plan is run.

    Args:
        cluster: From `connect`.
        kind: cordon, uncordon, drain, migrate, gpu-reset, reboot, terminate, burn-in, or your own.
        node: Its name. To terminate a NodeClaim that has no Node, give the claim's.
        reason: Why, for the journal. A plan cannot be run without one.
        gpus: For gpu-reset: UUIDs or PCI ids, or "all".
        route: How the hardware step is done, such as "manual".
        overrides: The codes of the blockers to lift.
        drain_timeout: The seconds that evictions may take.
        reserve: Hold room elsewhere before evicting.
        jobs: With "wait", the node is cordoned until its jobs have finished, and none is evicted.
        deadline: How long to wait for them: seconds, a timedelta, or text such as "6h".
        burn_in: A test under `[burn_in]` in the settings, which the node must pass before it is
            uncordoned.
        peer: A known good node, to run that test together with.
        detach: Running the plan then only submits it, and `opskit runner` carries it out.

    Raises:
        InvalidInput: An argument makes no sense, or none for this kind.
        NotFound: There is no such node.
    """
    for name in others:
        raise InvalidInput(_why_not_taken(name))
    cluster = live(cluster)
    spec = Catalog(cluster.config).named(kind)
    terms = Terms(jobs=jobs, deadline=deadline, burn_in=burn_in, peer=peer, detach=detach)
    policy = policy_for(cluster, spec, terms)
    asked = Asked(reason, overrides, gpus, route, drain_timeout, reserve, policy, detach)
    proposal = propose(cluster, spec, node, asked)
    seen = proposal.seen
    lost = Cost.of(cluster.config, [seen]).gpus
    custody = Custody.of(cluster, seen.spec, [seen.target], lost, detach)
    return Plan(proposal.in_custody(custody))


def _why_not_taken(argument: str) -> str:
    if argument in _ONLY_FOR_ROLLOUTS:
        return (
            f"`{argument}` is for a rollout. Use opskit.plan_rollout, which also takes a list of "
            "one node."
        )
    hint = did_you_mean(argument, [*inspect.signature(plan).parameters, *_ONLY_FOR_ROLLOUTS])
    return f"`plan` takes no argument {argument!r}.{hint or ' See help(opskit.plan).'}"


class Asked(NamedTuple):
    reason: str
    overrides: str | Iterable[str]
    gpus: str | Iterable[str] | None
    route: str | None
    drain_timeout: float | None
    reserve: bool
    policy: Policy
    detach: bool


def propose(cluster: LiveCluster, spec: ActionSpec, name: str, asked: Asked) -> Proposal:
    spec, node = subject_of(cluster, spec, name)
    options = options_for(
        cluster,
        spec,
        node,
        route=asked.route,
        gpus=asked.gpus,
        drain_timeout=asked.drain_timeout,
        reserve=asked.reserve,
        policy=asked.policy,
    )
    options = justified(options, asked.reason, asked.overrides)
    seen = assess(cluster, spec, node, options, for_a_runner=asked.detach)
    return Proposal.shown(cluster, new_id(spec.name), options, seen)


class Plan:
    """Bound to one machine and one boot, and good for one run. `plan` makes one."""

    def __init__(self, proposal: Proposal, unused: "threading.Lock | None" = None) -> None:
        seen = proposal.seen
        self.id = proposal.id
        self.cluster = proposal.cluster.name
        self.kind = seen.spec.name
        self.node = seen.node.name
        self.route = seen.route.name
        self.route_reason = seen.route.reason
        self.notes = (*filter(None, [proposal.custody.warning]), *seen.notes)
        self._proposal = proposal
        self._seen = seen
        self._unused = unused or threading.Lock()

    @property
    def terms(self) -> tuple[str, ...]:
        """Its policy, whether it needs approval and who carries it out, in sentences."""
        proposal = self._proposal
        policy = in_words(proposal.options.policy, False, proposal.cluster.now())
        return (*policy, *proposal.custody.in_words())

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        """Why the plan cannot run. Empty when it can."""
        return tuple(self._proposal.blockers)

    @property
    def overridden(self) -> tuple[Blocker, ...]:
        """What would block it, but for its overrides."""
        return tuple(self._proposal.overridden)

    @property
    def steps(self) -> tuple[str, ...]:
        """The title of each step that a success takes, in order."""
        idle = self._seen.spec.idle_on_success
        steps = (step.title for step in every_step(self._seen.steps) if step.name not in idle)
        return (*(gate.title for gate in self._proposal.gates), *steps)

    @property
    def pods(self) -> pd.DataFrame:
        """Each pod on the node, with its fate (blocked, evict, move, wait or stay) and why."""
        rows = []
        for fate in self._seen.fates if self._seen.evicts else ():
            blocked = self._proposal.consent.not_waived(fate.objections)
            going = "move" if fate.moves else "evict"
            staying = "wait" if fate.awaited else "stay"
            rows.append(
                {
                    "pod": fate.pod.key,
                    "fate": staying if fate.stays else "blocked" if blocked else going,
                    "gpus": fate.pod.gpus,
                    "why": " ".join(b.message for b in fate.objections) or "; ".join(fate.notes),
                }
            )
        rows.sort(key=lambda row: _FATES.index(str(row["fate"])))
        return frame(rows, "pod fate gpus why")

    @property
    def cost(self) -> str:
        """The whole jobs and the GPUs that are lost."""
        return str(Cost.of(self._proposal.cluster.config, [self._seen]))

    def confirmed(self, reason: str, overrides: str | Iterable[str] = ()) -> "Plan":
        """This same plan, still bound to what it showed, with a reason and overrides added."""
        return Plan(self._proposal.confirmed(reason, overrides), self._unused)

    def run(self, on_change: Callable[[Journal], None] | None = None) -> Journal:
        """Act and wait. Raises `ActionRefused` or `ActionFailed` unless it succeeded.

        A plan that is detached is only submitted, and its journal is returned as it then stands.
        """
        return self.start(on_change).result()

    def start(self, on_change: Callable[[Journal], None] | None = None) -> Running[Journal]:
        """Check again, take the lock, then go on in the background. Raises `ActionRefused`."""
        run = self._submit()
        if self._proposal.custody.detach:
            leave_for_another(run.cluster, run.owned)
            return Running(run.clock, run.owned, None, run.cancelled, on_change)
        return Running(run.clock, run.owned, lambda: carry(run), run.cancelled, on_change)

    def submit(self) -> Journal:
        """Check again and take the lock, and do no more. Raises `ActionRefused`.

        The node stays locked until some process calls `resume` or `abort` with the journal's id.
        One that is detached or needs approval takes no lock yet.
        """
        run = self._submit()
        return leave_for_another(run.cluster, run.owned)

    def _submit(self) -> Run:
        proposal = self._proposal
        refuse(proposal.what, proposal.blockers)
        require_a_reason(proposal.what, proposal.options)
        if not self._unused.acquire(blocking=False):
            raise used()
        return proposal.renewed().submit(shown=repr(self))

    def __repr__(self) -> str:
        seen = self._seen
        state = f" ({seen.node.state})" if seen.spec.subject.is_node else ""
        lines = [f"Plan: {self.kind} {self.node}{state} in {self.cluster}"]
        if self.route:
            lines.append(f"Route: {self.route} ({self.route_reason})")
        if seen.evicts:
            lines.append(f"Cost: {self.cost}")
            for row in self.pods.itertuples():
                why = "see below" if row.fate == "blocked" else str(row.why)
                lines.append(f"  {row.fate:<7} {row.pod}: {why}")
        lines += [f"Terms: {sentence}" for sentence in self.terms]
        lines += [f"Step {number}: {title}" for number, title in enumerate(self.steps, start=1)]
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Overridden: {blocker}" for blocker in self.overridden]
        lines += [f"Blocked: {blocker}" for blocker in self.blockers]
        return "\n".join(lines)
