"""Everything that a plan says, gathered with reads alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.detection.findings import faults_of
from opskit.discovery.attempts import Attempt
from opskit.discovery.labels import frameworks
from opskit.discovery.lookup import discover
from opskit.errors import Forbidden, OpskitError
from opskit.kube.api import read_only_advice
from opskit.model.claims import NodeClaim
from opskit.model.journal import Journal, Options
from opskit.model.kinds import BATCH_JOBS, MIGRATION_JOBS, NODES, PODS, RESERVATIONS
from opskit.model.node import Node
from opskit.nodeclaims.storage import kind_of
from opskit.remediation.checks import addons, guards, permissions
from opskit.remediation.checks.actors import other_actors
from opskit.remediation.checks.pods import Fate, read_fates
from opskit.remediation.engine import admission
from opskit.remediation.engine.blocker import Blocker
from opskit.remediation.engine.owned import NODE_UID, list_stored
from opskit.remediation.recipes import HARDWARE, evicts
from opskit.remediation.routes import janitor, karpenter
from opskit.remediation.routes.job import job_spec
from opskit.remediation.steps import cordon
from opskit.remediation.steps.drain import kubelet_is_gone
from opskit.remediation.steps.signal import provider
from opskit.support.text import count, some, stamp

Remarks = Iterator[Blocker | str]


@dataclass(frozen=True)
class Assessment:
    node: Node
    claim: NodeClaim | None
    fates: tuple[Fate, ...]
    jobs: tuple[Attempt, ...]
    """The unfinished jobs that have a pod here."""
    history: frozenset[str]
    """The ids of the actions that had already run on this node."""
    objections: tuple[Blocker, ...]
    notes: tuple[str, ...]


def past_actions(cluster: Cluster, node_uid: str) -> list[Journal]:
    found = list_stored(
        live(cluster).api, Journal, lock_namespace(cluster), f",{NODE_UID}={node_uid}"
    )
    return sorted((j for j in found if j.done("lock")), key=lambda journal: journal.start_time)


def lock_namespace(cluster: Cluster) -> str:
    return cluster.lock_namespace or ""


def assess(cluster: Cluster, kind: str, node: Node, options: Options) -> Assessment:
    api, remarks = live(cluster).api, list[Blocker | str]()
    fates, jobs, history = list[Fate](), list[Attempt](), list[Journal]()
    if not cluster.writable:
        remarks.append(Blocker("read-only", read_only_advice(cluster.context)))
    remarks += guards.off_limits(cluster.config, node)
    try:
        fates = read_fates(api, node.name, one_by_one=kind == "migrate")
        if evicts(kind):
            fates, about_holds = addons.with_migrations(cluster, kind, options, fates)
            remarks += about_holds
        jobs = _jobs(cluster, fates)
    except Forbidden as error:
        remarks.append(Blocker("rbac", f"What runs on {node.name} is unknown. {error}"))
    try:
        history = past_actions(cluster, node.uid)
        fleet = None if kind == "uncordon" else cluster.nodes
        remarks += admission.preview(api, cluster.config, lock_namespace(cluster), node, fleet)
    except Forbidden as error:
        remarks.append(Blocker("rbac", f"Locks and budgets are unknown. {error}"))
    leaving = [fate for fate in fates if not fate.stays] if evicts(kind) else []
    claim, about_claim = addons.about_karpenter(cluster, kind, node, options)
    needs = _needs(cluster, kind, options, leaving, claim)
    remarks += [*permissions.missing_permissions(api, cluster.identity, needs), *about_claim]
    remarks += other_actors(api, node)
    if kind == "uncordon":
        remarks += _about_uncordon(cluster, node)
    else:
        remarks += guards.circuit_breaker(api)
        remarks += _about_cordon(cluster, kind, node, jobs)
        remarks += _about_drain(kind, node, leaving)
    if kind in HARDWARE:
        remarks += _about_hardware(cluster, kind, node, options, history)
    return Assessment(
        node,
        claim,
        tuple(fates),
        tuple(jobs),
        frozenset(journal.id for journal in history),
        tuple(dict.fromkeys(remark for remark in remarks if isinstance(remark, Blocker))),
        tuple(dict.fromkeys(remark for remark in remarks if isinstance(remark, str))),
    )


def _jobs(cluster: Cluster, fates: Iterable[Fate]) -> list[Attempt]:
    marks = frameworks(cluster.config.jobs)
    pods = [fate.pod for fate in fates if not fate.stays]
    here = {pod.uid for pod in pods}
    names = {(pod.namespace, found.job) for pod in pods if (found := marks.labels_of(pod))}
    return [
        attempt
        for namespace, name in sorted(names)
        for attempt in discover(cluster, namespace, name, events=False).attempts
        if any(pod.uid in here for pod in attempt.pods)
    ]


def _needs(
    cluster: Cluster, kind: str, options: Options, leaving: list[Fate], claim: NodeClaim | None
) -> list[permissions.Need]:
    namespace = lock_namespace(cluster)
    wanted = permissions.to_lock_and_cordon(namespace)
    if evicts(kind):
        wanted += permissions.to_evict(sorted({fate.pod.namespace for fate in leaving}))
    if options.route == "karpenter" and claim:
        wanted += permissions.needs("get delete", kind_of(claim.is_machine))
    elif kind == "terminate":
        wanted += permissions.needs("delete", NODES)
    if any(fate.moves for fate in leaving):
        holder = MIGRATION_JOBS if options.route == "koordinator" else RESERVATIONS
        wanted += permissions.needs("get list create delete", holder) + permissions.needs(
            "get", PODS
        )
    if options.route == "janitor":
        wanted += permissions.needs("get create delete", janitor.KINDS[kind])
    if options.route == "job":
        wanted += permissions.needs("get create delete", BATCH_JOBS, namespace)
    return wanted


def _about_uncordon(cluster: Cluster, node: Node) -> Remarks:
    if not node.cordoned:
        yield f"{node.name} is not cordoned, so nothing will change."
    if cordon.is_foreign(node, cluster.identity):
        message = f"{node.name} was cordoned by {cordon.cordoned_by(node)}. Ask them first."
        yield Blocker("foreign-cordon", message)
    if node.cordoned and cordon.quarantined(node):
        yield "Uncordoning cancels NVSentinel's repair of this node."
    for found in faults_of(cluster.config, node):
        yield f"New work may land on a node that is still faulty: {found.message}."


def _about_cordon(cluster: Cluster, kind: str, node: Node, jobs: list[Attempt]) -> Remarks:
    if not node.cordoned and (certifying := [job.key for job in jobs if job.framework == "NVCRE"]):
        yield f"NVCRE records a cordon as a hardware failure, which fails {some(certifying)}."
    if node.cordoned:
        mark = cordon.mark_of(node)
        lifts = kind in HARDWARE and mark and mark.left_over_by(cluster.identity)
        then = (
            "Success lifts that cordon" if lifts and not cordon.quarantined(node) else "It stays so"
        )
        yield f"{node.name} is already cordoned, by {cordon.cordoned_by(node)}. {then}."
    elif kind not in HARDWARE and karpenter.manages(node):
        yield "It stays cordoned, and safe from Karpenter's consolidation, until you uncordon it."
    elif kind in ("drain", "migrate"):
        yield "It stays cordoned afterwards. An autoscaler may remove it, and its evidence with it."


def _about_drain(kind: str, node: Node, leaving: list[Fate]) -> Remarks:
    for fate in leaving:
        yield from fate.objections
    if leaving and not node.ready:
        state = "is gone" if kubelet_is_gone(node) else "is unhealthy"
        message = (
            f"The kubelet of {node.name} {state} and cannot confirm a drain: "
            f"{count(len(leaving), 'pod')} may keep running."
        )
        yield Blocker("unconfirmed-drain", message) if kind in ("reboot", "terminate") else message


def _about_hardware(
    cluster: Cluster, kind: str, node: Node, options: Options, history: list[Journal]
) -> Remarks:
    try:
        if options.route == "csp":
            with provider(cluster, cluster.config.timeouts.request) as client:
                client.check()
        elif options.route == "janitor":
            live(cluster).api.version_of(janitor.KINDS[kind])
        elif options.route == "job":
            job_spec(cluster.config.gpu_reset, node.name, options)
    except OpskitError as error:
        yield Blocker("route", str(error))
    if kind == "reboot" and not node.boot_id:
        yield Blocker(
            "unverifiable", f"{node.name} reports no boot ID, so no reboot can be proved."
        )
    if kind == "terminate":
        yield "This destroys the machine, its disks and its pods' logs. No replacement is promised."
        if not node.ready:
            yield "It is NotReady already, so the cluster cannot confirm that it has stopped."
    if kind == "gpu-reset":
        yield f"Resets {'every GPU' if options.all_gpus else ', '.join(options.gpus)}."
        yield "Where NVSentinel watches the syslog, it reboots the node if the reset fails."
        if not node.ready:
            yield Blocker(
                "not-ready", f"{node.name} is not Ready and cannot run a reset. Reboot it."
            )
        for label in cluster.config.gpu_reset.services:
            if (value := node.labels.get(label, "true")) not in ("true", "false"):
                yield Blocker("other-actor", f"The GPU Operator is at work ({label}={value}).")
    for journal in [j for j in history if j.signal and not j.open][-1:]:
        when = stamp(journal.start_time)
        yield f"The last {journal.kind}, at {when}: {journal.state}. {journal.message}"
