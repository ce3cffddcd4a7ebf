"""A plan is data: what would happen, and what stands in the way. Making one writes nothing."""

import threading
from collections.abc import Callable, Iterable

import pandas as pd
from msgspec.structs import replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.detection.findings import faults_of
from opskit.discovery.attempts import Attempt
from opskit.errors import ActionRefused, InvalidInput, NotFound, OpskitError
from opskit.model.base import Condition, Reference
from opskit.model.journal import FORMAT, Fault, Journal, Machine, Options, State, Step
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.model.pod import ContainerState, Pod, PodSpec
from opskit.remediation.assessment import Assessment, assess, lock_namespace, past_actions
from opskit.remediation.checks.pods import workload
from opskit.remediation.engine.blocker import Blocker, refuse, standing, waiving
from opskit.remediation.engine.context import Context, Stop
from opskit.remediation.engine.owned import Lost, Owned, may_pass, new_id, through_outage
from opskit.remediation.engine.runner import drive
from opskit.remediation.engine.running import Running
from opskit.remediation.recipes import evicts, recipe
from opskit.remediation.request import ROUTE_REASONS, justified, options_for
from opskit.remediation.routes import karpenter
from opskit.remediation.steps import locking
from opskit.support.frames import frame
from opskit.support.text import count, some, utcnow

_MOST_PODS = 400  # A ConfigMap holds 1 MiB.
_CONDITIONS = {"reboot": ("SignalSent", "NodeReady"), "terminate": ("SignalSent", "NodeTerminated")}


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
) -> "Plan":
    """Work out what an action on one node would do. Nothing is written until the plan is run."""
    found = fresh_node(cluster, node)
    options = options_for(
        cluster, kind, found, route=route, gpus=gpus, drain_timeout=drain_timeout, reserve=reserve
    )
    options = justified(options, reason, overrides)
    seen = assess(cluster, kind, found, options)
    return Plan(cluster, kind, waiving(options, seen.objections), seen)


def fresh_node(cluster: Cluster, name: str) -> Node:
    if not isinstance(name, str):
        raise InvalidInput(f"Give one node's name, not {name!r}. For several, use plan_rollout.")
    if found := live(cluster).api.get(NODES, name):
        return found
    cluster.node(name)  # Raises, with the names that are close.
    raise NotFound(f"{name} has just been deleted from {cluster.context}.")


def machine_of(cluster: Cluster, seen: Assessment) -> Machine:
    node, claim = seen.node, seen.claim
    owner = Reference(claim.api_version, claim.kind, claim.name, claim.uid) if claim else None
    gpus = max(node.gpu_capacity, node.gpus)
    rack = cluster.config.topology.rack(node)
    return Machine(
        node.name,
        node.uid,
        node.boot_id,
        node.provider_id,
        rack,
        gpus,
        node.ready,
        node.cordoned,
        owner,
    )


def cost_of(jobs: Iterable[Attempt], leaving: Iterable[Pod]) -> str:
    """A job that loses one pod usually loses them all, so its whole size is the price."""
    jobs, leaving = list(jobs), list(leaving)
    lost = {pod.uid: pod for job in jobs for pod in job.pods if not pod.finished}
    gpus = sum(pod.gpus for pod in (lost | {pod.uid: pod for pod in leaving}).values())
    if not leaving:
        return "No pod is evicted and no job is lost."
    stops = (
        f" and stops {count(len(jobs), 'job')} ({some(job.key for job in jobs)})" if jobs else ""
    )
    return f"Evicts {count(len(leaving), 'pod')}{stops}: work on {count(gpus, 'GPU')} in all."


class Plan:
    """Bound to one machine and one boot, and good for one run."""

    def __init__(
        self, cluster: Cluster, kind: str, options: Options, seen: Assessment, rollout: str = ""
    ) -> None:
        self.kind, self.node, self.route = kind, seen.node.name, options.route
        self.route_reason, self.notes = ROUTE_REASONS.get(self.route, ""), seen.notes
        self.id = new_id(kind)
        self._cluster, self._options, self._seen, self._rollout = cluster, options, seen, rollout
        self._unused = threading.Lock()

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        """Why the plan cannot run. Empty when it can."""
        return tuple(standing(self._seen.objections, self._options))

    @property
    def overridden(self) -> tuple[Blocker, ...]:
        return tuple(b for b in self._seen.objections if b not in self.blockers)

    @property
    def steps(self) -> tuple[str, ...]:
        return tuple(step.title for step in self._steps())

    @property
    def pods(self) -> pd.DataFrame:
        """Each pod on the node, with its fate (blocked, evict, move or stay) and why."""
        rows = []
        for fate in self._seen.fates if evicts(self.kind) else ():
            blocked = standing(fate.objections, self._options)
            going = "move" if fate.moves else "evict"
            rows.append(
                {
                    "pod": fate.pod.key,
                    "fate": "stay" if fate.stays else "blocked" if blocked else going,
                    "gpus": fate.pod.gpus,
                    "why": " ".join(b.message for b in fate.objections) or "; ".join(fate.notes),
                }
            )
        rows.sort(key=lambda row: ("blocked", "evict", "move", "stay").index(str(row["fate"])))
        return frame(rows, "pod fate gpus why")

    @property
    def cost(self) -> str:
        """The whole jobs and the GPUs that are lost."""
        return cost_of(self._seen.jobs, self._leaving)

    def confirmed(self, reason: str, overrides: Iterable[str] = ()) -> "Plan":
        """This same plan, still bound to what it showed, with a reason and overrides added."""
        options = waiving(justified(self._options, reason, overrides), self._seen.objections)
        twin = Plan(self._cluster, self.kind, options, self._seen, self._rollout)
        twin.id, twin._unused = self.id, self._unused
        return twin

    def run(self, on_change: Callable[[Journal], None] | None = None) -> Journal:
        """Act and wait. Raises `ActionRefused` or `ActionFailed` unless it succeeded."""
        return self.start(on_change).result()

    def start(self, on_change: Callable[[Journal], None] | None = None) -> Running[Journal]:
        """Check again, take the lock, then go on in the background. Raises `ActionRefused`."""
        what = f"{self.kind} {self.node}"
        refuse(what, self.blockers)
        if not self._options.reason:
            raise ActionRefused(f"Will not {what} without a reason. Give one for the journal.")
        if not self._unused.acquire(blocking=False):
            raise ActionRefused("This plan has been used. Make a new one.", ["used"])
        cluster, timeouts = self._cluster, self._cluster.config.timeouts
        now = assess(cluster, self.kind, fresh_node(cluster, self.node), self._options)
        refuse(what, self._changes(now))
        owned = Owned.create(
            live(cluster).api, timeouts, lock_namespace(cluster), self._journal(now)
        )
        context = Context(cluster, owned)
        try:
            through_outage(timeouts, lambda: locking.take(context))
            ran = {journal.id for journal in past_actions(cluster, now.node.uid)}
            refuse(what, self._overtaken(ran))
        except (OpskitError, Stop) as error:
            if not (isinstance(error, Lost) or may_pass(error)):
                context.lock.release()
                owned.delete()  # It never held the node, so it is no part of the audit trail.
            raise ActionRefused(str(error)) if isinstance(error, Stop) else error from None
        return Running(owned, lambda: drive(context), context.cancelled, on_change)

    @property
    def _leaving(self) -> list[Pod]:
        return [f.pod for f in self._seen.fates if not f.stays] if evicts(self.kind) else []

    def _changes(self, now: Assessment) -> list[Blocker]:
        """What has changed since the user looked, in a way that they did not agree to."""
        was, stale = self._seen, []
        if (now.node.uid, now.node.boot_id) != (was.node.uid, was.node.boot_id):
            stale.append("it has been rebooted or replaced")
        if self.route == "karpenter" and (now.claim and now.claim.uid) != (
            was.claim and was.claim.uid
        ):
            stale.append("its claim has changed")
        known = {fate.pod.uid for fate in was.fates}
        new = [f for f in now.fates if not f.stays and f.pod.uid not in known]
        costly = [f.pod.key for f in new if f.objections or workload(self._cluster.config, f.pod)]
        if evicts(self.kind) and costly:
            stale.append(f"{some(costly)} arrived")
        return [
            *standing(now.objections, self._options),
            *(Blocker("stale", f"Since the plan was made, {why}. Plan again.") for why in stale),
        ]

    def _overtaken(self, ran: set[str]) -> list[Blocker]:
        message = f"Since the plan was made, {some(sorted(ran - self._seen.history))} ran on it."
        return [Blocker("stale", f"{message} Plan again.")] if ran - self._seen.history else []

    def _steps(self) -> tuple[Step, ...]:
        tasks = recipe(self.kind, self._options, protect=karpenter.manages(self._seen.node))
        return tuple(Step(task.name, task.title) for task in tasks)

    def _journal(self, now: Assessment) -> Journal:
        pods = sorted((fate for fate in now.fates), key=lambda f: (f.stays, f.pod.finished))
        started = utcnow()
        return Journal(
            format=FORMAT,
            id=self.id,
            kind=self.kind,
            user=self._cluster.identity,
            options=self._options,
            start_time=started,
            state=State.RUNNING,
            node=machine_of(self._cluster, now),
            steps=self._steps(),
            pods=tuple(_slim(fate.pod) for fate in pods[:_MOST_PODS]) if evicts(self.kind) else (),
            moving=tuple(fate.pod.uid for fate in now.fates if fate.moves),
            faults=tuple(
                Fault(statement.text, statement.since)
                for finding in faults_of(self._cluster.config, now.node)
                if finding.outcome == "failed"
                for statement in finding.statements
            ),
            conditions=tuple(
                Condition(name, "Unknown", "Initializing", "", started)
                for name in _CONDITIONS.get(self.kind, ())
            ),
            rollout=self._rollout,
        )

    def __repr__(self) -> str:
        node = self._seen.node
        lines = [f"Plan: {self.kind} {self.node} ({node.state}) in {self._cluster.context}"]
        if self.route:
            lines.append(f"Route: {self.route} ({self.route_reason})")
        if evicts(self.kind):
            lines.append(f"Cost: {self.cost}")
            lines += [f"  {r.fate:<7} {r.pod}: {r.why}" for r in self.pods.itertuples()]
        lines += [f"Step {number}: {title}" for number, title in enumerate(self.steps, start=1)]
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Overridden: {blocker}" for blocker in self.overridden]
        lines += [f"Blocked: {blocker}" for blocker in self.blockers]
        return "\n".join(lines)


def _unworded(state: ContainerState) -> ContainerState:
    """Messages run to 4 kB each, and a journal has to fit in a ConfigMap."""
    return ContainerState(
        state.waiting and replace(state.waiting, message=""),
        state.terminated and replace(state.terminated, message=""),
    )


def _slim(pod: Pod) -> Pod:
    """Enough to place the pod in its job later."""
    short = {key: value for key, value in pod.annotations.items() if len(value) < 128}
    spec = PodSpec(
        pod.node_name, containers=pod.spec.containers, node_selector=pod.spec.node_selector
    )
    containers = tuple(
        replace(each, state=_unworded(each.state), last_state=_unworded(each.last_state))
        for each in pod.status.container_statuses
    )
    status = replace(
        pod.status,
        conditions=(),
        message="",
        container_statuses=containers,
        init_container_statuses=(),
    )
    return Pod(replace(pod.metadata, annotations=short), spec, status)
