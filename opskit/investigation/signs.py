"""What each node has shown, and when: from rules, events and the journals of past repairs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from opskit.cluster.base import Cluster
from opskit.cluster.reader import read_journals
from opskit.detection.beyond_node import events_about_nodes
from opskit.detection.findings import Finding, findings
from opskit.detection.gpu_faults import read_fault
from opskit.errors import Unavailable
from opskit.model.journal import Journal
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.model.objects import Event

_FATAL_EVENTS = ("NodeNotReady", "KernelOops", "MemoryReadError")
_NOTICES = re.compile(
    r"SpotInterrupt\w+|ScheduledEvent|(Reboot|Redeploy|Terminate|Preempt)Scheduled|ASGLifecycle"
)
# The journal tells of our own actions better than their events do.
_ROUTINE = re.compile(r"RegisteredNode|NodeHas(Sufficient|No)\w+|NodeAllocatableEnforced|Opskit\w+")
_REMOVAL_TAINTS = ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler")


class Meaning(Enum):
    FAULT = auto()
    APPLICATION = auto()
    """An XID that the job's own code causes."""
    NOTICE = auto()
    """Someone announced that they would take the machine away."""
    RETURN = auto()
    """It became Ready, so it had been down."""
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Sign:
    node: str
    time: datetime | None
    meaning: Meaning
    text: str
    action: str = ""


@dataclass(frozen=True)
class Scene:
    nodes: dict[str, Node] | None
    """None if nodes could not be read."""
    signs: dict[str, list[Sign]]
    journals: list[Journal]
    gaps: tuple[str, ...]
    """What could not be looked at."""


def survey(cluster: Cluster, only: Collection[str] | None = None) -> Scene:
    signs, gaps = list[Sign](), list[str]()
    nodes: dict[str, Node] | None = None
    try:
        nodes = {n.name: n for n in cluster.require(NODES).all() if only is None or n.name in only}
        found = findings(cluster, only=only).found
    except Unavailable as error:
        gaps.append(f"Nodes could not be examined. {error}")
    else:
        signs += [sign for finding in found for sign in _of_finding(finding)]
        signs += [sign for node in nodes.values() for sign in _of_node(node)]
        gaps += [f"{f.node}: {f.message}" for f in found if f.outcome == "error" and f.node != "*"]
    try:
        events = (e for e in events_about_nodes(cluster) if not _ROUTINE.fullmatch(e.reason))
        signs += [_of_event(e) for e in events if only is None or e.subject.name in only]
    except Unavailable as error:
        gaps.append(f"Node events could not be read. {error}")
    journals = [j for j in read_journals(cluster)[0] if only is None or j.node.name in only]
    # A repair clears the condition that called for it, so the journal keeps a copy.
    signs += [
        Sign(j.node.name, fault.since, Meaning.FAULT, fault.text)
        for j in journals
        for fault in j.faults
        if fault.since
    ]
    by_node: dict[str, dict[object, Sign]] = defaultdict(dict)
    for sign in signs:
        if only is None or sign.node in only:
            by_node[sign.node].setdefault((sign.time, sign.text), sign)
    return Scene(nodes, {n: list(s.values()) for n, s in by_node.items()}, journals, tuple(gaps))


def _of_finding(finding: Finding) -> Iterator[Sign]:
    if finding.outcome == "error" or finding.detector == "node-events":
        return
    meaning = Meaning.OTHER
    if finding.outcome == "failed":
        meaning = Meaning.FAULT
    elif finding.reason == "CloudMaintenance":
        meaning = Meaning.NOTICE
    elif any(fault.application for fault in finding.faults):
        meaning = Meaning.APPLICATION
    for text, since in finding.statements:
        yield Sign(finding.node, since, meaning, text, finding.action)


def _of_node(node: Node) -> Iterator[Sign]:
    if node.ready and (ready := node.condition("Ready")):
        yield Sign(node.name, ready.last_transition_time, Meaning.RETURN, "The node became Ready")
    for taint in node.spec.taints:
        if taint.key in _REMOVAL_TAINTS:
            yield Sign(node.name, taint.time_added, Meaning.NOTICE, "An autoscaler is removing it")


def _of_event(event: Event) -> Sign:
    fault, meaning = read_fault(f"{event.type} {event.reason}: {event.text}"), Meaning.OTHER
    grave = fault.xids and fault.hardware and fault.repair != "none"
    if event.reason in _FATAL_EVENTS or (grave and not event.reason.endswith("IsHealthy")):
        meaning = Meaning.FAULT
    elif fault.application:
        meaning = Meaning.APPLICATION
    elif _NOTICES.fullmatch(event.reason):
        meaning = Meaning.NOTICE
    elif event.reason in ("Rebooted", "NodeReady"):
        meaning = Meaning.RETURN
    text = f"Event {event.reason}: {fault.summary or event.text}".rstrip(": ")
    # A repeating event began with its first occurrence.
    return Sign(event.subject.name, event.first_seen, meaning, text)
