"""The series of the GPUs that an attempt held, and the stretch of time that matters for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property

from opskit.cluster.reader import Reader
from opskit.cluster.selectors import named
from opskit.discovery.attempts import Attempt, Member, ended
from opskit.evidence.observations import Window
from opskit.evidence.sources.nodes import gpus_held
from opskit.metrics.activity import Activity, Gpu
from opskit.metrics.series import Ask, Metrics, Reading, Series, Topic, moment
from opskit.metrics.signals import Signal
from opskit.metrics.stalls import Stall, find_stall, may_be_stalled_throughout
from opskit.model.gaps import Gap
from opskit.model.kinds import NODES

# A little wider than the time in which a fault can count, and in which a machine can come back.
_BEFORE_A_FAILURE = timedelta(minutes=45)
AFTER_A_FAILURE = timedelta(minutes=35)
_WHILE_RUNNING = timedelta(hours=2)
_BEFORE_THE_END = timedelta(hours=1)
_AFTER_THE_END = timedelta(minutes=5)
_AN_AVERAGE = timedelta(minutes=1)
"""An earlier value would be partly that of the GPU's last holder."""
_FINE_STEP = 60
"""Seconds. A fault is matched with an onset that is known this well."""
_AROUND_AN_ONSET = 600
_NODES_FOR_AN_ONSET = 4
"""All ranks stop within moments, so a few tell the time."""
_USE = (Signal.UTILISATION, Signal.HOLDER)


class GpuSeries:
    """Each part is read when it is first needed. `gaps` has what could not be."""

    def __init__(self, reader: Reader, metrics: Metrics, attempt: Attempt, window: Window) -> None:
        self.attempt = attempt
        self.now = reader.now()
        self.gaps: list[Gap] = []
        self.lookback = timedelta(days=reader.config.evidence.lookback_days)
        present = reader.read(NODES, only=named(attempt.nodes))
        self.nodes = list(filter(None, map(present.get, attempt.nodes)))
        self._metrics = metrics
        self.has_failed = window.failed_at is not None
        self.is_running = window.failed_at is None and attempt.state == "Running"
        ends = (ended(member.pod) for member in attempt.members)
        last = window.failed_at or max(filter(None, ends), default=None)
        self.end = window.end if self.is_running or last is None else last
        """Its failure, or else the last that is known of it."""

    def read(self, topic: Topic, nodes: Iterable[str], start: datetime, end: datetime) -> Reading:
        ask = Ask(topic, tuple(sorted(nodes)), start, min(end, self.now))
        if ask.end <= ask.start:
            return Reading()
        found = self._metrics.read(ask, self.nodes)
        self.gaps += found.gaps
        return found

    @property
    def is_too_young(self) -> bool:
        """To have any series of its own."""
        began = self.attempt.started
        return began is not None and self.end - began < 2 * _AN_AVERAGE

    def around(self, anchor: datetime) -> tuple[datetime, Reading]:
        """Its nodes' troubles around that time, and from when."""
        is_now = anchor == self.end and self.is_running
        start = anchor - (_WHILE_RUNNING if is_now else _BEFORE_A_FAILURE)
        return start, self.read(Topic.TROUBLE, self.attempt.nodes, start, anchor + AFTER_A_FAILURE)

    @cached_property
    def recent(self) -> Reading:
        """What every GPU of its nodes did before the end, whoever held it."""
        if self.is_running:
            return self._activity_since(self.end - _WHILE_RUNNING, self.end)
        return self._activity_since(self.end - _BEFORE_THE_END, self.end + _AFTER_THE_END)

    def _activity_since(self, start: datetime, end: datetime, nodes: Iterable[str] = ()) -> Reading:
        if began := self.attempt.started:
            start = max(start, began + _AN_AVERAGE)
        return self.read(Topic.ACTIVITY, nodes or self.attempt.nodes, start, end)

    @cached_property
    def gpus(self) -> list[Gpu]:
        """Those that it is known to have held, in order of rank."""
        by_node: dict[str, list[Series]] = defaultdict(list)
        for each in self.recent.series:
            by_node[each.node].append(each)
        members: dict[str, list[Member]] = defaultdict(list)
        for member in self.attempt.members:
            if not (self.is_running and (member.gone or member.pod.finished)):
                members[member.pod.node_name].append(member)
        found = [gpu for node, own in by_node.items() for gpu in _held(members[node], own)]
        return sorted(found, key=lambda g: (g.rank is None, g.rank or 0, g.pod, _number(g.index)))

    @cached_property
    def others(self) -> set[tuple[str, str]]:
        """By node and UUID, the GPUs that it is known not to have held."""
        ours = {(gpu.node, gpu.uuid) for gpu in self.gpus}
        nodes = {node for node, _ in ours}
        return {(s.node, s.gpu) for s in self.recent.series if s.gpu and s.node in nodes} - ours

    @cached_property
    def pace(self) -> tuple[Activity, Stall | None]:
        """Its activity, and the pause that it was in at the end."""
        activity = Activity.of(self.gpus, self.recent.series)
        if not activity.gpus:
            return activity, None
        if not self.is_running:
            return activity, find_stall(activity.until(self.end.timestamp()))
        stall = find_stall(activity)
        is_older = (self.attempt.started or self.end) < self.end - _WHILE_RUNNING
        if is_older and not (stall and stall.worked) and may_be_stalled_throughout(activity):
            reading = self._activity_since(self.end - self.lookback, self.end)
            whole = Activity.of(self.gpus, reading.series)
            if earlier := find_stall(whole, at_least=_WHILE_RUNNING.total_seconds()):
                return whole, replace(earlier, since=self._onset(earlier.since, whole.step))
        return activity, stall

    def _onset(self, since: float, step: float) -> float:
        """A week is read in steps of over an hour, so look closer at where the work ended."""
        nodes = list(dict.fromkeys(gpu.node for gpu in self.gpus))[:_NODES_FOR_AN_ONSET]
        gpus = [gpu for gpu in self.gpus if gpu.node in nodes]
        while step > _FINE_STEP:
            # The first step without work may have caught a checkpoint, and not yet the hang.
            start = since - step - _AROUND_AN_ONSET
            end = since + 2 * step + _AROUND_AN_ONSET
            reading = self._activity_since(moment(start), moment(end), nodes)
            closer = Activity.of(gpus, reading.series)
            stall = find_stall(closer) if closer.gpus else None
            if stall is None or closer.step >= step:
                break
            since = stall.since
            step = closer.step
        return since


def _held(members: list[Member], series: list[Series]) -> Iterator[Gpu]:
    """By the pods that dcgm-exporter names. Without those, only a whole node's GPUs are known."""
    by_pod: dict[str, dict[tuple[str, str, str], Series]] = defaultdict(dict)
    for each in series:
        if each.signal in _USE:
            by_pod[each.pod][each.device] = each
    holders = [member for member in members if member.pod.key in by_pod]
    if not holders and members:
        every = {each.device: each for each in series}
        with_gpus = [member for member in members if member.pod.gpus] or members
        is_named = any(by_pod.keys() - {""})
        if len(with_gpus) == 1 and (gpus_held(members) >= len(every) and not is_named):
            holders = with_gpus
            by_pod[with_gpus[0].pod.key] = dict(every)
    taken: set[object] = set()
    for member in reversed(holders):  # Of a pod and its replacement, the later has the GPU.
        own = sorted(by_pod[member.pod.key].values(), key=lambda each: _number(each.index))
        first = None if member.rank is None else member.rank * max(member.pod.gpus, len(own))
        for place, each in enumerate(own):
            rank = None if first is None else first + place
            if each.device not in taken:
                taken.add(each.device)
                yield Gpu(each.node, each.index, each.gpu, each.model, member.pod.name, rank)


def _number(index: str) -> int:
    return int(index) if index.isdecimal() else -1
