"""What each node has shown, and when: by its rules, events, marks and earlier states."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from opskit.cluster.reader import Reader
from opskit.cluster.selectors import named
from opskit.detection.detector import Detector
from opskit.detection.findings import apply_detector, default_detectors, findings
from opskit.detection.gpu_faults import read_fault
from opskit.detection.results import Finding
from opskit.detection.unknown_conditions import UNKNOWN_CONDITION
from opskit.errors import Unavailable
from opskit.evidence.observations import Meaning, Observation
from opskit.evidence.repairs import removal_times, repairs
from opskit.evidence.signatures import Signatures, Vocabulary, Where
from opskit.evidence.xids import gpu_of, xid_meaning
from opskit.model.gaps import Cause, Gap, gap_from
from opskit.model.kinds import NODE_EVENTS, NODES
from opskit.model.node import Node
from opskit.model.objects import Event

RULES = "rules"
EVENTS = "node events"
_QUARANTINE = "k8saas.nvidia.com/"


@dataclass
class NodeHistory:
    nodes: dict[str, Node] | None = None
    """None if nodes could not be read."""
    seen: dict[str, list[Observation]] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    errors: dict[str, list[Gap]] = field(default_factory=dict)
    """By node, the rules that could not judge it."""
    not_monitored: set[str] = field(default_factory=set)

    def gaps_of(self, node: str) -> list[Gap]:
        return self.errors.get(node, [])


def node_history(
    reader: Reader,
    vocabulary: Vocabulary,
    only: Collection[str] | None,
    detectors: Sequence[Detector] = (),
) -> NodeHistory:
    history = NodeHistory()
    signatures = vocabulary[Where.NODE]
    seen = list(_of_nodes(reader, history, signatures, only, detectors))
    events = reader.read(NODE_EVENTS)
    history.gaps += events.gaps
    for event in events.all():
        if event.subject.kind == "Node" and (only is None or event.subject.name in only):
            seen += _of_event(event, signatures)
    for each in repairs(reader, signatures, only):
        if isinstance(each, Gap):
            history.gaps.append(each)
        else:
            seen.append(each)
    # A journal and an earlier state repeat what a condition says. The condition comes first.
    by_node: dict[str, dict[object, Observation]] = defaultdict(dict)
    for each in seen:
        if only is None or each.node in only:
            by_node[each.node].setdefault((each.time, each.text), each)
    history.seen = {name: list(distinct.values()) for name, distinct in by_node.items()}
    return history


def _of_nodes(
    reader: Reader,
    history: NodeHistory,
    signatures: Signatures,
    only: Collection[str] | None,
    detectors: Sequence[Detector],
) -> Iterator[Observation]:
    try:
        store = reader.require(NODES, only=None if only is None else named(only))
        result = findings(reader, only=only, also=detectors, exporters=False)
    except Unavailable as error:
        detail = f"Nodes could not be examined. {error}"
        history.gaps.append(gap_from(NODES.title, error)._replace(detail=detail))
        return
    nodes = store.all() if only is None else list(filter(None, map(store.get, only)))
    history.nodes = {node.name: node for node in nodes}
    history.gaps += result.gaps
    history.not_monitored = set(result.not_monitored)
    for finding in result.found:
        if finding.outcome != "error":
            yield from _of_finding(finding, signatures, reader.now())
        elif finding.node != "*":
            gap = Gap(finding.detector, Cause.UNREADABLE, f"{finding.node}: {finding.message}")
            history.errors.setdefault(finding.node, []).append(gap)
    removals = removal_times(reader, nodes, signatures)
    for node in nodes:
        yield from _of_node(node, signatures, removals.get(node.name))
    past = [node for node in reader.past(NODES).all() if only is None or node.name in only]
    rules = [*default_detectors(reader.config)[0], *detectors] if past else []
    for earlier in past:
        yield from _of_earlier_state(earlier, store.get(earlier.name), rules, signatures)


def _of_finding(
    finding: Finding, signatures: Signatures, until: datetime | None
) -> Iterator[Observation]:
    if finding.detector == "node-events":  # The events themselves are read, with more care.
        return
    for statement in finding.statements:
        # Whatever its message says, nobody knows whether an unknown condition is good or bad.
        words = "" if finding.reason == UNKNOWN_CONDITION else statement.raw
        fault = read_fault(words)
        match = signatures.match(f"Finding {words}")
        meaning = Meaning.NOTE
        if match:
            meaning = match.signature.meaning
        elif finding.outcome == "failed":
            meaning = Meaning.FAULT
        elif finding.reason == "CloudMaintenance":
            meaning = Meaning.NOTICE
        elif fault.xids:
            meaning = xid_meaning(fault, statement.raw)
        yield Observation(
            RULES,
            finding.reason or finding.detector,
            meaning,
            statement.text,
            time=statement.since,
            until=until if finding.outcome == "failed" else None,
            node=finding.node,
            gpu=gpu_of(fault),
            quote=statement.raw,
            action="" if finding.action == "none" else finding.action,
            widespread=match.signature.widespread if match else None,
        )


def _of_node(node: Node, signatures: Signatures, removed: datetime | None) -> Iterator[Observation]:
    if node.ready and (ready := node.condition("Ready")):
        time = ready.last_transition_time
        yield Observation(
            RULES, "ready", Meaning.RETURN, "The node became Ready", time=time, node=node.name
        )
    for taint in node.spec.taints:
        if match := signatures.match(f"Taint {taint.key}={taint.value}"):
            # Karpenter dates no taint, and the Cluster Autoscaler puts the time in its value.
            time = taint.time_added or _time_in(taint.value) or removed
            yield replace(match.signature.observed(RULES), time=time, node=node.name)
    for key, value in node.annotations.items():
        if (time := _time_in(value)) and (match := signatures.match(f"Annotation {key}={value}")):
            yield replace(
                match.signature.observed(RULES, f"{key}={value}"), time=time, node=node.name
            )
    if node.labels.get(f"{_QUARANTINE}cordon-by") == "NVSentinel":
        day, _, clock = node.labels.get(f"{_QUARANTINE}cordon-timestamp", "").partition("T")
        if time := _time_in(f"{day}T{clock.replace('-', ':')}"):
            why = node.labels.get(f"{_QUARANTINE}cordon-reason", "a fault")
            text = f"NVSentinel quarantined it for {why}"
            yield Observation(RULES, "quarantined", Meaning.REPAIR, text, time=time, node=node.name)


def _time_in(value: str) -> datetime | None:
    """Unix seconds, or RFC 3339."""
    if len(value) == 10 and value.isdecimal():
        return datetime.fromtimestamp(int(value), UTC)
    try:
        time = datetime.fromisoformat(value)
    except ValueError:
        return None
    return time if time.tzinfo else None


def _of_earlier_state(
    earlier: Node, now: Node | None, rules: list[Detector], signatures: Signatures
) -> Iterator[Observation]:
    """A repair clears the condition that called for it, and a replacement takes the whole Node."""
    times = (condition.last_transition_time for condition in earlier.status.conditions)
    last = max(filter(None, times), default=None)
    for finding in filter(None, (apply_detector(rule, earlier) for rule in rules)):
        if finding.outcome != "error":
            seen = _of_finding(finding, signatures, last)
            yield from (replace(each, action="") for each in seen if each.time)
    marks = _of_node(earlier, signatures, earlier.metadata.deletion_timestamp)
    yield from (each for each in marks if each.time)
    ready = now.condition("Ready") if now and now.ready else None
    if now and ready and now.uid == earlier.uid and earlier.boot_id not in ("", now.boot_id):
        time = ready.last_transition_time
        text = "The node's boot ID changed"
        yield Observation(RULES, "rebooted", Meaning.REBOOT, text, time=time, node=now.name)


def _of_event(event: Event, signatures: Signatures) -> Iterator[Observation]:
    line = f"{event.type} {event.reason}: {event.text}"
    fault = read_fault(line)
    match = signatures.match(f"Event {line}")
    meaning = match.signature.meaning if match else Meaning.NOTE
    if meaning is Meaning.PROGRESS:
        return
    if not match and fault.xids and not event.reason.endswith("IsHealthy"):
        meaning = xid_meaning(fault, line)
    seen = Observation(
        EVENTS,
        match.signature.code if match else event.reason,
        meaning,
        f"Event {event.reason}: {fault.summary or event.text}".rstrip(": "),
        node=event.subject.name,
        gpu=gpu_of(fault),
        quote=event.text,
        widespread=match.signature.widespread if match else None,
    )
    yield replace(seen, time=event.first_seen)
    if meaning is not Meaning.NOTE:  # An event that repeats is kept as its first time and its last.
        yield replace(seen, time=event.last_seen)
