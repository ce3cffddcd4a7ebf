"""What an attempt's machines have shown, and which of that could have touched the attempt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from opskit.cluster.reader import Reader
from opskit.detection.detector import Detector
from opskit.discovery.attempts import Attempt, Member, one_pod_a_slot
from opskit.evidence.node_history import NodeHistory, node_history
from opskit.evidence.observations import NODE_REPLACED, NOT_MONITORED, Meaning, Observation, Window
from opskit.evidence.signatures import Vocabulary
from opskit.model.gaps import Cause, Gap
from opskit.support.text import count, name_list, stamp

NAME = "nodes"


class Nodes:
    """With `many`, the whole fleet is read once, for one attempt after another."""

    name = NAME

    def __init__(
        self, vocabulary: Vocabulary, detectors: Sequence[Detector] = (), *, many: bool = False
    ) -> None:
        self._vocabulary = vocabulary
        self._detectors = detectors
        self._many = many
        self._fleet: NodeHistory | None = None

    def observe(
        self, reader: Reader, attempt: Attempt, window: Window
    ) -> Iterator[Observation | Gap]:
        history = self._history(reader, attempt)
        members: dict[str, list[Member]] = defaultdict(list)
        for member in attempt.members:
            members[member.pod.node_name].append(member)
        yield from history.gaps
        yield from _missing(history, attempt)
        if not self._many:
            for name in history.not_monitored.intersection(attempt.nodes):
                yield Observation(NAME, NOT_MONITORED, Meaning.NOTE, NOT_MONITORED, node=name)
        for name in attempt.nodes:
            yield from history.gaps_of(name)
            yield from _of_own_node(history, name, members[name])
        if _may_have_run_elsewhere(attempt) and not self._many:
            for name in history.seen.keys() - set(attempt.nodes):
                yield from history.seen[name]

    def _history(self, reader: Reader, attempt: Attempt) -> NodeHistory:
        if not self._many:
            only = None if _may_have_run_elsewhere(attempt) else set(attempt.nodes)
            return node_history(reader, self._vocabulary, only, self._detectors)
        self._fleet = self._fleet or node_history(reader, self._vocabulary, None, self._detectors)
        return self._fleet


def _may_have_run_elsewhere(attempt: Attempt) -> bool:
    return bool(attempt.unplaced) and attempt.state != "Pending"


def _missing(history: NodeHistory, attempt: Attempt) -> Iterator[Observation | Gap]:
    if history.nodes is None:
        return
    absent = [name for name in attempt.nodes if name not in history.nodes]
    # A dump that lacks most of the job's nodes is more likely partial than apocalyptic.
    if 2 * len(absent) > max(len(attempt.nodes), 2):
        yield Gap(NAME, Cause.PARTIAL, f"There is no Node for {name_list(absent)}.")
        return
    for name in absent:
        yield Observation(NAME, "node-gone", Meaning.GONE, "Its Node is gone", node=name)


def _of_own_node(history: NodeHistory, name: str, members: list[Member]) -> Iterator[Observation]:
    node = (history.nodes or {}).get(name)
    seen = history.seen.get(name, [])
    made = node.metadata.creation_timestamp if node else None
    if made and _were_there_before(members, made):
        text = f"Its name has been another machine's since {stamp(made)}"
        yield Observation(NAME, NODE_REPLACED, Meaning.GONE, text, node=name, time=made)
        yield from (replace(each, action="") for each in seen if each.time and each.time < made)
        return
    for each in seen:
        undated_fault = each.meaning is Meaning.FAULT and not each.time
        if undated_fault and node and node.ready and (held := gpus_held(members)) > node.gpus:
            lost = f"The job held {count(held, 'GPU')} there, and only {node.gpus} are left"
            yield replace(each, meaning=Meaning.MISSING_GPU, text=f"{each.text}. {lost}")
        else:
            yield each


def gpus_held(members: list[Member]) -> int:
    pods = one_pod_a_slot(members)
    return sum(pod.gpus for pod in pods if pod.status.reason != "UnexpectedAdmissionError")


def _were_there_before(members: list[Member], made: datetime) -> bool:
    """Whether these pods ran on another machine than the Node that was `made` then.

    Neither of a pod's times will do alone: an autoscaler makes a Node for pods that already
    wait, and a start is stamped by the kubelet's clock, which may be behind the API server's.
    """
    times = [
        time
        for member in members
        for time in (member.pod.metadata.creation_timestamp, member.pod.status.start_time)
        if time
    ]
    return bool(times) and made > max(times) and all(m.gone or m.pod.finished for m in members)
