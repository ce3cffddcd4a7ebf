"""A plan is data: what would happen, and what stands in the way. Making one writes nothing."""

import threading
from collections.abc import Callable, Iterable

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.discovery.attempts import Attempt
from opskit.model.journal import Journal
from opskit.model.pod import Pod
from opskit.remediation.assessment import assess
from opskit.remediation.catalog import Catalog
from opskit.remediation.engine.blocker import Blocker, refuse
from opskit.remediation.engine.owned import used
from opskit.remediation.engine.records import new_id
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.runner import carry, every_step
from opskit.remediation.engine.running import Running
from opskit.remediation.engine.submission import leave_for_another
from opskit.remediation.proposal import Proposal, require_a_reason
from opskit.remediation.request import justified, options_for, subject_of
from opskit.support.frames import frame
from opskit.support.text import count, some

_FATES = ("blocked", "evict", "move", "stay")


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
    """Work out what an action on one node would do. Nothing is written until the plan is run.

    `kind` is cordon, uncordon, drain, migrate, gpu-reset, reboot, terminate or one of your own.
    To terminate a NodeClaim that has no Node, give the claim's name as `node`. `overrides` are
    the codes of blockers to lift, and `reserve` holds room elsewhere before evicting.
    """
    return Plan(
        propose(live(cluster), kind, node, reason, gpus, route, overrides, drain_timeout, reserve)
    )


def propose(
    cluster: LiveCluster,
    kind: str,
    name: str,
    reason: str,
    gpus: str | Iterable[str] | None,
    route: str | None,
    overrides: str | Iterable[str],
    drain_timeout: float | None,
    reserve: bool,
) -> Proposal:
    spec, node = subject_of(cluster, Catalog(cluster.config).named(kind), name)
    options = options_for(
        cluster, spec, node, route=route, gpus=gpus, drain_timeout=drain_timeout, reserve=reserve
    )
    options = justified(options, reason, overrides)
    return Proposal.shown(cluster, new_id(spec.name), options, assess(cluster, spec, node, options))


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
    """Bound to one machine and one boot, and good for one run. `plan` makes one."""

    def __init__(self, proposal: Proposal, unused: "threading.Lock | None" = None) -> None:
        seen = proposal.seen
        self.id = proposal.id
        self.kind = seen.spec.name
        self.node = seen.node.name
        self.route = seen.route.name
        self.route_reason = seen.route.reason
        self.notes = seen.notes
        self._proposal = proposal
        self._seen = seen
        self._unused = unused or threading.Lock()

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
        return tuple(step.title for step in every_step(self._seen.steps) if step.name not in idle)

    @property
    def pods(self) -> pd.DataFrame:
        """Each pod on the node, with its fate (blocked, evict, move or stay) and why."""
        rows = []
        for fate in self._seen.fates if self._seen.evicts else ():
            blocked = self._proposal.consent.standing(fate.objections)
            going = "move" if fate.moves else "evict"
            rows.append(
                {
                    "pod": fate.pod.key,
                    "fate": "stay" if fate.stays else "blocked" if blocked else going,
                    "gpus": fate.pod.gpus,
                    "why": " ".join(b.message for b in fate.objections) or "; ".join(fate.notes),
                }
            )
        rows.sort(key=lambda row: _FATES.index(str(row["fate"])))
        return frame(rows, "pod fate gpus why")

    @property
    def cost(self) -> str:
        """The whole jobs and the GPUs that are lost."""
        return cost_of(self._seen.jobs, self._seen.leaving)

    def confirmed(self, reason: str, overrides: Iterable[str] = ()) -> "Plan":
        """This same plan, still bound to what it showed, with a reason and overrides added."""
        return Plan(self._proposal.confirmed(reason, overrides), self._unused)

    def run(self, on_change: Callable[[Journal], None] | None = None) -> Journal:
        """Act and wait. Raises `ActionRefused` or `ActionFailed` unless it succeeded."""
        return self.start(on_change).result()

    def start(self, on_change: Callable[[Journal], None] | None = None) -> Running[Journal]:
        """Check again, take the lock, then go on in the background. Raises `ActionRefused`."""
        run = self._submit()
        return Running(run.clock, run.owned, lambda: carry(run), run.cancelled, on_change)

    def submit(self) -> Journal:
        """Check again and take the lock, and do no more. Raises `ActionRefused`.

        The node stays locked until some process calls `resume` or `abort` with the journal's id.
        """
        return leave_for_another(self._submit())

    def _submit(self) -> Run:
        proposal = self._proposal
        refuse(proposal.what, proposal.blockers)
        require_a_reason(proposal.what, proposal.options)
        if not self._unused.acquire(blocking=False):
            raise used()
        return proposal.renewed().submit()

    def __repr__(self) -> str:
        seen, context = self._seen, self._proposal.cluster.context
        state = f" ({seen.node.state})" if seen.spec.subject.is_node else ""
        lines = [f"Plan: {self.kind} {self.node}{state} in {context}"]
        if self.route:
            lines.append(f"Route: {self.route} ({self.route_reason})")
        if seen.evicts:
            lines.append(f"Cost: {self.cost}")
            for row in self.pods.itertuples():
                why = "see below" if row.fate == "blocked" else str(row.why)
                lines.append(f"  {row.fate:<7} {row.pod}: {why}")
        lines += [f"Step {number}: {title}" for number, title in enumerate(self.steps, start=1)]
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Overridden: {blocker}" for blocker in self.overridden]
        lines += [f"Blocked: {blocker}" for blocker in self.blockers]
        return "\n".join(lines)
