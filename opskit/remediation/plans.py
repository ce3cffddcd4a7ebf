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
from opskit.remediation.engine.draft import PodFate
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

    Print the plan to read it. `plan.run()` then carries it out, unless it has `blockers`.

    Args:
        cluster: From `connect`. A read-only one gives a plan that is blocked.
        kind: "cordon", "uncordon", "drain", "migrate", "gpu-reset", "reboot", "terminate",
            "burn-in", or a kind of your own.
        node: Its name. To terminate a NodeClaim that has no Node, give the claim's.
        reason: Why, for the journal. A plan cannot be run without one.
        gpus: For gpu-reset, which needs it: UUIDs or PCI ids, or "all".
        route: How the hardware step is done: "csp", "janitor", "karpenter", "job" or "manual".
            For migrate it is "holds" or "koordinator". By default opskit chooses, and says why.
        overrides: The codes of the blockers to lift, such as "local-data".
        drain_timeout: The seconds that evictions may take. By default, `timeouts.drain`.
        reserve: Whether to reserve room on other nodes, through Koordinator, before evicting.
        jobs: With "wait", the node is cordoned until its jobs have finished, and none is evicted.
        deadline: How long to wait for them: seconds, a timedelta, or text such as "6h".
        burn_in: The name of a test under `[burn_in]` in the settings. A node must pass it before
            it is uncordoned.
        peer: A node that is known to be good, to run that test together with.
        detach: Running the plan then only submits it, and `opskit runner` carries it out.
        **others: None is taken. `window` and `max_failures` are for `plan_rollout`.

    Returns:
        A `Plan`, with its `cost`, `pods`, `steps`, `notes` and `blockers`.

    Raises:
        InvalidInput: An argument makes no sense, or none for this kind.
        NotFound: There is no such node.
        ReadOnly: The cluster is a recording.

    Example:
        >>> plan = opskit.plan(cluster, "drain", "gpu-033", reason="INC-4211")
        >>> plan.cost
        'Evicts 1 pod and stops 1 job (research/bert-finetune): work on 32 GPUs in all.'
        >>> plan.steps
        ('Take the lock', 'Keep autoscalers off it', 'Cordon', 'Evict pods', 'Release the lock')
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
    """What one action would do to one node, as `plan` gives it.

    It is good for one run. It is refused if the node has since been rebooted, replaced or acted
    on, or has gained a job that would be evicted.

    Attributes:
        id: The id that its action will have.
        cluster: The one cluster that it acts on, as `Cluster.name` gives it.
        kind: What it does, such as "reboot".
        node: The node's name.
        route: How its hardware step or its migration is done. Empty if it has neither.
        route_reason: What that route does, in words.
        notes: What is worth knowing, and stops nothing.
    """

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
        """What would become of each pod on the node. It is empty for a kind that evicts nothing.

        The columns are `pod` (namespace/name), `fate`, `gpus` and `why`. A fate is "blocked",
        "evict", "move" (once room is reserved for it), "wait" (until it finishes) or "stay".
        """
        fates = self._seen.fates if self._seen.evicts else ()
        rows = [
            {
                "pod": fate.pod.key,
                "fate": self._name_of(fate),
                "gpus": fate.pod.gpus,
                "why": " ".join(b.message for b in fate.objections) or "; ".join(fate.notes),
            }
            for fate in fates
        ]
        rows.sort(key=lambda row: _FATES.index(str(row["fate"])))
        return frame(rows, "pod fate gpus why")

    @property
    def cost(self) -> str:
        """The pods, the whole jobs and the GPUs that are lost, in words."""
        return str(Cost.of(self._proposal.cluster.config, [self._seen]))

    def confirmed(self, reason: str, overrides: str | Iterable[str] = ()) -> "Plan":
        """This same plan, still bound to what it showed, with a reason and overrides added.

        Args:
            reason: Why, for the journal.
            overrides: The codes of the blockers to lift.

        Returns:
            A copy. Only one of the two can be run.

        Raises:
            InvalidInput: There is no such override.
        """
        return Plan(self._proposal.confirmed(reason, overrides), self._unused)

    def run(self, on_change: Callable[[Journal], None] | None = None) -> Journal:
        """Carry it out, and wait for the end. An interrupt cancels it.

        Args:
            on_change: Called with the journal whenever that is stored.

        Returns:
            The final `Journal`. A detached plan is only submitted, and gives its first.

        Raises:
            ActionRefused: It is blocked, lacks a reason or is out of date. Nothing was changed.
            ActionFailed: It began, and did not succeed. The message says how it left the node.
        """
        return self.start(on_change).result()

    def start(self, on_change: Callable[[Journal], None] | None = None) -> Running[Journal]:
        """Check again and take the lock, then go on in the background.

        One that is detached or needs approval takes no lock yet.

        Args:
            on_change: Called with the journal whenever that is stored, from another thread.

        Returns:
            A `Running`, to follow it or cancel it.

        Raises:
            ActionRefused: It is blocked, lacks a reason or is out of date. Nothing was changed.
        """
        run = self._submit()
        if self._proposal.custody.detach:
            leave_for_another(run.cluster, run.owned)
            return Running(run.clock, run.owned, None, run.cancelled, on_change)
        return Running(run.clock, run.owned, lambda: carry(run), run.cancelled, on_change)

    def submit(self) -> Journal:
        """Check again and take the lock, and do no more.

        The node stays locked until some process calls `resume` or `abort` with the journal's id.
        One that is detached or needs approval takes no lock yet.

        Returns:
            Its `Journal`.

        Raises:
            ActionRefused: It is blocked, lacks a reason or is out of date. Nothing was changed.
        """
        run = self._submit()
        return leave_for_another(run.cluster, run.owned)

    def _name_of(self, fate: PodFate) -> str:
        if fate.stays:
            return "wait" if fate.awaited else "stay"
        if self._proposal.consent.not_waived(fate.objections):
            return "blocked"
        return "move" if fate.moves else "evict"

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
