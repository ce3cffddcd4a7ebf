"""Everything that a plan says, gathered with reads and dry runs alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from opskit.cluster.live import LiveCluster
from opskit.discovery.attempts import Attempt
from opskit.discovery.labels import frameworks
from opskit.discovery.lookup import discover
from opskit.errors import Forbidden, InvalidInput, NotInstalled
from opskit.kube.transport import without_advice
from opskit.model.base import Reference
from opskit.model.journal import Options, PlannedNode
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.nodeclaims.relations import claims_for
from opskit.remediation.checks import connection, guards, karpenter, permissions
from opskit.remediation.checks.actors import other_actors
from opskit.remediation.checks.pods import read_fates
from opskit.remediation.engine import admission
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Check, Draft, Need, PodFate, Remark
from opskit.remediation.engine.records import past_actions
from opskit.remediation.engine.spec import NO_ROUTE, ActionSpec, Route, Step
from opskit.remediation.steps.health import gpus_it_should_have

T = TypeVar("T")


@dataclass(frozen=True)
class Assessment:
    spec: ActionSpec
    route: Route
    steps: tuple[Step, ...]
    node: Node
    target: PlannedNode
    fates: tuple[PodFate, ...]
    jobs: tuple[Attempt, ...]
    """The unfinished jobs that lose a pod."""
    history: tuple[str, ...]
    """The ids of the actions that had already run on this node."""
    objections: tuple[Blocker, ...]
    notes: tuple[str, ...]

    @property
    def evicts(self) -> bool:
        return any(step.fates for step in self.steps)

    @property
    def leaving(self) -> list[Pod]:
        return [fate.pod for fate in self.fates if not fate.stays] if self.evicts else []

    @property
    def awaited(self) -> list[Pod]:
        return [fate.pod for fate in self.fates if fate.awaited]


def assess(
    cluster: LiveCluster,
    spec: ActionSpec,
    node: Node,
    options: Options,
    *,
    user: str = "",
    for_a_runner: bool = False,
) -> Assessment:
    draft = Draft(cluster, node, spec, options, user or cluster.identity, for_a_runner)
    route = spec.route(options.route) or NO_ROUTE
    steps = [step for step in spec.steps_by(route) if step.when is None or step.when(draft)]
    remarks: list[Remark] = [
        *connection.may_write(cluster),
        *connection.is_the_right_cluster(cluster),
        *guards.off_limits(cluster.config, options.policy, node),
        *_read_pods(draft, steps),
        *_read_locks(draft),
        *_read_claims(draft),
        *permissions.to_lock_and_cordon(cluster.lock_namespace),
        *other_actors(cluster.api, node, (fate.pod for fate in draft.fates)),
        *karpenter.is_not_being_removed(draft),
        *(guards.circuit_breaker(cluster) if spec.budgeted else ()),
    ]
    for check in filter(None, (*(step.check for step in steps), *spec.checks)):
        remarks += _remarks_of(check, draft)
    rights = _only(Need, remarks)
    remarks += permissions.missing_permissions(cluster.api, cluster.identity, rights)
    return Assessment(
        spec,
        route,
        tuple(steps),
        node,
        _target(draft),
        tuple(draft.fates),
        tuple(draft.jobs),
        tuple(journal.id for journal in draft.history),
        _only(Blocker, remarks),
        tuple(note.text for note in _only(Note, remarks)),
    )


def _only(sort: type[T], remarks: Iterable[Remark]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(each for each in remarks if isinstance(each, sort)))


def _read_pods(draft: Draft, steps: Sequence[Step]) -> Iterator[Blocker]:
    decide = next((step.fates for step in steps if step.fates), None)
    try:
        if decide is None:
            draft.fates = read_fates(draft.api, draft.api.pods_on(draft.node.name))
            return
        draft.fates = decide(draft)
        draft.jobs = _jobs(draft.cluster, [fate.pod for fate in draft.leaving])
    except Forbidden as error:
        yield Blocker(Code.RBAC, f"What runs on {draft.node.name} is unknown. {error}")


def _jobs(cluster: LiveCluster, pods: list[Pod]) -> list[Attempt]:
    known = frameworks(cluster.config.jobs)
    here = {pod.uid for pod in pods}
    labelled = ((pod, known.labels_of(pod)) for pod in pods)
    names = {(pod.namespace, labels.job) for pod, labels in labelled if labels}
    return [
        attempt
        for namespace, name in sorted(names)
        for attempt in discover(cluster, namespace, name, events=False).attempts
        if any(pod.uid in here for pod in attempt.pods)
    ]


def _read_locks(draft: Draft) -> Iterator[Blocker]:
    try:
        draft.history = past_actions(draft.cluster, draft.node.uid)
        policy = draft.options.policy
        yield from admission.preview(draft.cluster, draft.node, policy, draft.spec.budgeted)
    except Forbidden as error:
        yield Blocker(Code.RBAC, f"Locks and budgets are unknown. {error}")


def _read_claims(draft: Draft) -> Iterator[Blocker]:
    cluster = draft.cluster
    node = draft.node
    try:
        if draft.spec.subject.claim:
            draft.claims = list(filter(None, [draft.spec.subject.claim(draft.api, node.name)]))
        elif karpenter.manages(node):
            draft.claims = claims_for(cluster, node)
    except NotInstalled:
        pass
    except Forbidden as error:
        yield Blocker(Code.RBAC, f"Karpenter's plans for {node.name} are unknown. {error}")


def _remarks_of(check: Check, draft: Draft) -> Iterator[Remark]:
    """A role that was enough before a check was added must stay enough."""
    try:
        found = check(draft) or ()
        for remark in [found] if isinstance(found, Remark | str) else found:
            if not isinstance(remark, Remark):
                raise InvalidInput(
                    f"A check of {draft.spec.name} gave {remark!r}. Yield a Blocker or a Note."
                )
            yield remark
    except Forbidden as error:
        yield Note(f"One check was left out: {without_advice(error)}")


def _target(draft: Draft) -> PlannedNode:
    node = draft.node
    claim = draft.claim
    return PlannedNode(
        node.name,
        node.uid,
        node.boot_id,
        node.provider_id,
        draft.config.topology.rack(node),
        gpus_it_should_have(draft.cluster, node),
        node.ready,
        node.cordoned,
        Reference(claim.api_version, claim.kind, claim.name, claim.uid) if claim else None,
    )
