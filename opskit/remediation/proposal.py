"""An assessment with the user's consent, and the journal that begins from them."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Self

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.detection.findings import faults_of
from opskit.detection.monitors import gpu_conditions
from opskit.errors import ActionRefused
from opskit.model.base import Condition
from opskit.model.journal import (
    DETAILS_FORMAT,
    FORMAT,
    Details,
    Fault,
    Journal,
    Options,
    State,
    StepRecord,
)
from opskit.model.pod import ContainerState, Pod, PodSpec
from opskit.remediation.assessment import Assessment, assess
from opskit.remediation.checks.pods import workload
from opskit.remediation.engine.blocker import Blocker, Code, Consent, refuse
from opskit.remediation.engine.ending import INITIALIZING
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.runner import every_step
from opskit.remediation.engine.spec import clean_up_after
from opskit.remediation.engine.submission import submit
from opskit.remediation.request import justified, subject_of
from opskit.support.text import some

_MOST_PODS = 400  # A ConfigMap holds 1 MiB.


def require_a_reason(what: str, options: Options) -> None:
    if not options.reason:
        raise ActionRefused(f"Will not {what} without a reason. Give one for the journal.")


@dataclasses.dataclass(frozen=True)
class Proposal:
    cluster: LiveCluster
    id: str
    options: Options
    seen: Assessment
    consent: Consent

    @classmethod
    def shown(cls, cluster: LiveCluster, id: str, options: Options, seen: Assessment) -> Self:
        """The user's overrides lift what this assessment shows, and nothing later."""
        consent = Consent.given(options.overrides, seen.objections)
        waived = tuple(each.message for each in seen.objections if consent.lifts(each))
        return cls(cluster, id, replace(options, waived=waived), seen, consent)

    def confirmed(self, reason: str, overrides: Iterable[str]) -> Self:
        options = justified(self.options, reason, overrides)
        return self.shown(self.cluster, self.id, options, self.seen)

    @property
    def what(self) -> str:
        return f"{self.seen.spec.name} {self.seen.node.name}"

    @property
    def blockers(self) -> list[Blocker]:
        return self.consent.standing(self.seen.objections)

    @property
    def overridden(self) -> list[Blocker]:
        return [each for each in self.seen.objections if self.consent.lifts(each)]

    @property
    def workloads(self) -> set[str]:
        return {workload(self.cluster.config, pod) for pod in self.seen.leaving} - {""}

    def renewed(self) -> Self:
        """Assessed again. Raises if anything has changed that the user did not agree to."""
        was = self.seen
        spec, node = subject_of(self.cluster, was.spec, was.node.name)
        if (node.uid, node.boot_id) != (was.node.uid, was.node.boot_id):
            refuse(self.what, [_stale("it has been rebooted or replaced")])
        now = assess(self.cluster, spec, node, self.options)
        refuse(self.what, [*self.consent.standing(now.objections), *self._changes(now)])
        return dataclasses.replace(self, seen=dataclasses.replace(now, history=was.history))

    def submit(self, rollout: str = "") -> Run:
        refuse(self.what, self.blockers)
        self.cluster.binding.bind()
        return submit(self.cluster, self._journal(rollout), self.seen.spec, self.seen.route)

    def _changes(self, now: Assessment) -> Iterator[Blocker]:
        was, config = self.seen, self.cluster.config
        if now.machine.claim != was.machine.claim:
            yield _stale("its claim has changed")
        known = {fate.pod.uid for fate in was.fates}
        new = [fate for fate in now.fates if not fate.stays and fate.pod.uid not in known]
        costly = [fate.pod.key for fate in new if fate.objections or workload(config, fate.pod)]
        if now.evicts and costly:
            yield _stale(f"{some(costly)} arrived")

    def _journal(self, rollout: str) -> Journal:
        cluster, seen, started = self.cluster, self.seen, self.cluster.now()
        fates = sorted(seen.fates, key=lambda fate: (fate.stays, fate.pod.finished))
        remembered = fates[:_MOST_PODS] if seen.evicts or seen.spec.repair else []
        return Journal(
            format=FORMAT,
            id=self.id,
            kind=seen.spec.name,
            user=cluster.identity,
            options=self.options,
            start_time=started,
            state=State.RUNNING,
            node=seen.machine,
            steps=tuple(StepRecord(step.name, step.title) for step in every_step(seen.steps)),
            pods=tuple(_slim(fate.pod) for fate in remembered),
            moving=tuple(fate.pod.uid for fate in seen.fates if fate.moves),
            faults=tuple(
                Fault(statement.text, statement.since)
                for finding in faults_of(cluster.config, seen.node)
                if finding.outcome == "failed" and seen.spec.subject.is_node
                for statement in finding.statements
            ),
            conditions=tuple(
                Condition(name, "Unknown", INITIALIZING, "", started)
                for name in seen.spec.conditions
            ),
            rollout=rollout,
            details=Details(
                DETAILS_FORMAT,
                waivers=self.consent.waivers if not self.consent.wordings else None,
                known_actions=seen.history,
                monitors=tuple(gpu_conditions(seen.node)),
                clean_up=tuple(step.name for step in clean_up_after(seen.steps)),
            ),
        )


def _stale(why: str) -> Blocker:
    return Blocker(Code.STALE, f"Since the plan was made, {why}. Plan again.")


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
