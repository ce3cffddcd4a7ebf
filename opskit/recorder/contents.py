"""What goes into a case file: all that a verdict on one attempt reads, and little else."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from opskit.cluster.contents import Contents
from opskit.cluster.importers.capture import SNAPSHOT_FORMAT, Coverage, SnapshotHeader
from opskit.cluster.importers.logs import SavedLog
from opskit.cluster.reader import Found, Reader
from opskit.discovery.attempts import Attempt, KnownFrom, Member
from opskit.discovery.catalog import by_subject
from opskit.errors import NotInstalled, Unavailable
from opskit.metrics.saved import Section
from opskit.model import kinds
from opskit.model.base import Resource
from opskit.model.journal_encoding import readable_journal
from opskit.model.kinds import Kind
from opskit.model.objects import Event
from opskit.model.pod import Pod

_NOT_KEPT = "A case file holds only what a verdict reads."
_REMEMBERED = (KnownFrom.WATCH, KnownFrom.RECORDER)


def case_contents(
    reader: Reader,
    attempts: Sequence[Attempt],
    logs: Sequence[SavedLog],
    metrics: Section | None,
    origin: tuple[str, str],
) -> Contents:
    """`attempts` are the one that failed and any next. `origin` is the server and cluster UID."""
    attempt = attempts[0]
    names = set(attempts[0].nodes)
    members = [member for each in attempts for member in each.members]
    bystanders = _bystanders(reader, attempt, members)
    nodes = list(filter(None, map(reader.read(kinds.NODES).get, sorted(names))))
    objects: dict[Kind[Any], Sequence[Resource]] = {kind: [] for kind in kinds.WORKLOADS}
    for kind, workload in attempt.owners:
        if workload.metadata.resource_version:  # Others were pieced together from events or series.
            objects[kind] = [*objects[kind], workload]
    objects[kinds.PODS] = [*(member.pod for member in members if not member.gone), *bystanders]
    coverage = {kind.key: Coverage(missing=_NOT_KEPT) for kind in kinds.RECORDED}
    coverage |= {kind.key: Coverage() for kind in objects}

    def include(kind: Kind[Any], chosen: Callable[[Found[Any]], Iterable[Resource]]) -> None:
        try:
            space = reader.lock_namespace if kind is kinds.JOURNALS else None
            found = reader.require(kind, space)
        except Unavailable as error:
            installed = not isinstance(error, NotInstalled)
            coverage[kind.key] = Coverage(missing=str(error), installed=installed)
        else:
            objects[kind] = list(chosen(found))
            coverage[kind.key] = Coverage()

    def on_its_nodes(found: Found[Any]) -> Iterable[Resource]:
        return (each for each in found.all() if each.spec.node_name in names)

    machines = {node.provider_id for node in nodes} - {""}
    include(kinds.NODES, lambda _: nodes)
    include(kinds.EVENTS, lambda _: _events(reader, attempt, members))
    include(kinds.JOURNALS, lambda maps: (m for m in maps.all() if _node_of(m) in names))
    include(
        kinds.NODE_CLAIMS, lambda claims: (c for c in claims.all() if c.provider_id in machines)
    )
    include(kinds.NVCRE_JOBS, lambda jobs: (job for job in jobs.all() if job.key == attempt.key))
    include(kinds.DEVICE_TAINT_RULES, lambda rules: rules.all())
    for of_a_node in (kinds.RESOURCE_SLICES, *kinds.JANITOR_REQUESTS):
        include(of_a_node, on_its_nodes)
    header = SnapshotHeader(
        SNAPSHOT_FORMAT,
        reader.now(),
        reader.context,
        origin[0],
        reader.lock_namespace or "",
        coverage,
        cluster_uid=origin[1],
        job=attempt.key,
        bystanders=tuple(pod.key for pod in bystanders),
    )
    past_pods = [member.pod for member in members if member.known_from in _REMEMBERED]
    earlier = (node for node in reader.past(kinds.NODES).all() if node.name in names)
    current = {(node.uid, node.metadata.resource_version) for node in nodes}
    past_nodes = [n for n in earlier if (n.uid, n.metadata.resource_version) not in current]
    return Contents(header, objects, past_pods, past_nodes, logs, metrics)


def _node_of(config_map: Any) -> str:
    journal = readable_journal(config_map)
    return journal.node.name if journal else ""


def _bystanders(reader: Reader, attempt: Attempt, members: list[Member]) -> list[Pod]:
    """Other jobs' pods that failed on its nodes meanwhile, which show whose GPU a fault was on."""
    ours = {member.pod.key for member in members}
    since = attempt.started

    def failed_meanwhile(pod: Pod) -> bool:
        when = (pod.exit.finished_at if pod.exit else None) or pod.status.start_time
        return pod.phase == "Failed" and not (when and since and when < since)

    there = (pod for node in attempt.nodes for pod in reader.pods_on(node))
    return [pod for pod in there if pod.key not in ours and pod.gpus and failed_meanwhile(pod)]


def _events(reader: Reader, attempt: Attempt, members: list[Member]) -> list[Event]:
    space = attempt.namespace
    subjects = {("Pod", member.pod.name) for member in members}
    subjects |= {(owner.kind.name, owner.workload.name) for owner in attempt.owners}
    controllers = filter(None, (member.pod.controller for member in members))
    subjects |= {(each.kind, each.name) for each in controllers}
    in_its_namespace = reader.read(kinds.EVENTS, space)
    of_nodes = reader.read(kinds.NODE_EVENTS)
    events = [e for s in sorted(subjects) for e in in_its_namespace.lookup(by_subject, (space, *s))]
    for node in attempt.nodes:
        events += of_nodes.lookup(by_subject, (kinds.NODE_EVENTS.home, "Node", node))
    return events
