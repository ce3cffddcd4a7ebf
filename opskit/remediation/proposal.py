"""An assessment with the user's consent, and the journal that begins from them."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Self

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.detection.findings import faults_of
from opskit.detection.monitors import gpu_conditions
from opskit.errors import ActionRefused, InvalidInput
from opskit.model.base import Condition
from opskit.model.journal import (
    DETAILS_FORMAT,
    FORMAT,
    Details,
    Fault,
    Journal,
    Options,
    Person,
    State,
    StepRecord,
)
from opskit.model.pod import ContainerState, Pod, PodSpec
from opskit.remediation.assessment import Assessment, assess
from opskit.remediation.custody import Custody
from opskit.remediation.engine.blocker import Blocker, Code, Consent, FinalBlocker, refuse
from opskit.remediation.engine.caller import caller
from opskit.remediation.engine.driver import every_step
from opskit.remediation.engine.final_message import INITIALIZING
from opskit.remediation.engine.gates import APPROVAL_RECORD, RECHECK_RECORD
from opskit.remediation.engine.occupancy import workload
from opskit.remediation.engine.run import Parent, Recipe, Run
from opskit.remediation.engine.spec import clean_up_after
from opskit.remediation.engine.submission import submit
from opskit.remediation.rechecks import recheck
from opskit.remediation.request import justified, subject_of
from opskit.support.redaction import redact
from opskit.support.text import name_list

_MOST_PODS = 400  # A ConfigMap holds 1 MiB.
_LONGEST_MESSAGE = 1000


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
    custody: Custody = dataclasses.field(default_factory=Custody)

    @classmethod
    def shown(cls, cluster: LiveCluster, id: str, options: Options, seen: Assessment) -> Self:
        """The user's overrides lift what this assessment shows, and nothing later."""
        consent = Consent.given(options.overrides, seen.objections)
        waived = tuple(each.message for each in seen.objections if consent.lifts(each))
        return cls(cluster, id, replace(options, waived=waived), seen, consent)

    def confirmed(self, reason: str, overrides: str | Iterable[str]) -> Self:
        options = justified(self.options, reason, overrides)
        return self.shown(self.cluster, self.id, options, self.seen).in_custody(self.custody)

    def in_custody(self, custody: Custody) -> Self:
        if custody.detach and Code.BUDGET in self.options.overrides:
            raise InvalidInput("A runner never exceeds a budget. Leave out one of the two.")
        return dataclasses.replace(self, custody=custody)

    @property
    def what(self) -> str:
        return f"{self.seen.spec.name} {self.seen.node.name}"

    @property
    def blockers(self) -> list[Blocker]:
        found = self.consent.not_waived(self.seen.objections)
        return list(map(without_the_budgets_override, found)) if self.custody.detach else found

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
        now = assess(self.cluster, spec, node, self.options, for_a_runner=self.custody.detach)
        refuse(self.what, [*self.consent.not_waived(now.objections), *self._changes(now)])
        return dataclasses.replace(self, seen=dataclasses.replace(now, history=was.history))

    def submit(
        self, parent: Parent | None = None, person: Person | None = None, shown: str = ""
    ) -> Run:
        """`shown` is the plan in words, for an approver."""
        cluster = self.cluster
        custody = self.custody
        refuse(self.what, self.blockers)
        cluster.binding.bind()
        journal = self._journal(parent.owned.record.id if parent else "", person or caller(cluster))
        recipe = Recipe(self.seen.spec, self.seen.route, recheck if custody.waits else None)
        return submit(cluster, custody.applied_to(cluster, journal, shown), recipe, parent)

    @property
    def gates(self) -> list[StepRecord]:
        approval = [APPROVAL_RECORD] if self.custody.approval else []
        return [*approval, RECHECK_RECORD] if self.custody.waits else []

    def _changes(self, now: Assessment) -> Iterator[Blocker]:
        was = self.seen
        config = self.cluster.config
        if now.target.claim != was.target.claim:
            yield _stale("its claim has changed")
        known = {fate.pod.uid for fate in was.fates}
        new = [fate for fate in now.fates if not fate.stays and fate.pod.uid not in known]
        costly = [fate.pod.key for fate in new if fate.objections or workload(config, fate.pod)]
        if now.evicts and costly:
            yield _stale(f"{name_list(costly)} arrived")

    def _journal(self, rollout: str, person: Person) -> Journal:
        cluster = self.cluster
        seen = self.seen
        started = self.cluster.now()
        fates = sorted(seen.fates, key=lambda fate: (fate.stays, fate.pod.finished))
        remembered = fates[:_MOST_PODS] if seen.evicts or seen.spec.repair else []
        faults = [
            statement
            for finding in faults_of(cluster.config, seen.node)
            if finding.outcome == "failed" and seen.spec.subject.is_node
            for statement in finding.statements
        ]
        return Journal(
            format=FORMAT,
            id=self.id,
            kind=seen.spec.name,
            user=person.user,
            options=self.options,
            start_time=started,
            state=State.RUNNING,
            node=seen.target,
            steps=(*self.gates, *(StepRecord(s.name, s.title) for s in every_step(seen.steps))),
            pods=tuple(_slim(fate.pod) for fate in remembered),
            moving=tuple(fate.pod.uid for fate in seen.fates if fate.moves),
            faults=tuple(Fault(each.text, each.since) for each in faults),
            conditions=tuple(
                Condition(name, "Unknown", INITIALIZING, "", started)
                for name in seen.spec.conditions
            ),
            rollout=rollout,
            details=Details(
                DETAILS_FORMAT,
                waivers=self.consent.waivers,
                fault_messages={each.text: redact(each.raw)[:_LONGEST_MESSAGE] for each in faults},
                known_actions=seen.history,
                monitors=tuple(gpu_conditions(seen.node)),
                clean_up=tuple(step.name for step in clean_up_after(seen.steps)),
                unverified_user=person.unverified_user,
            ),
        )


def without_the_budgets_override(blocker: Blocker) -> Blocker:
    if blocker.code != Code.BUDGET:
        return blocker
    why = "A rollout never exceeds a budget, nor does a runner; opskit.toml sets them."
    message = f"{blocker.message} {why}"
    return FinalBlocker(blocker.code, message, blocker.subject)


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
