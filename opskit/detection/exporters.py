"""Faults that only dcgm-exporter and node_exporter show, and which nodes they watch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from opskit.cluster.journal_labels import journals_of_nodes
from opskit.cluster.reader import Reader
from opskit.detection.detector import DetectionResult, Evidence
from opskit.detection.gpu_faults import XidRole, read_fault, role_of
from opskit.metrics.series import SCANNED_SERIES, Ask, Series, Topic, moment
from opskit.metrics.signals import RISES, Grade, Signal
from opskit.metrics.troubles import Trouble, next_user, slowdown, troubles, was_replaced
from opskit.model.gaps import Gap
from opskit.model.journal import State
from opskit.model.node import Node

CHECK = "metrics"
_NEW = timedelta(days=1)
_LATELY = 3600
_A_BOOT = 300
"""Seconds in which links go down and come up by themselves."""


class Exported(NamedTuple):
    results: Sequence[DetectionResult] = ()
    watched: frozenset[str] = frozenset()
    gaps: tuple[Gap, ...] = ()


class _Since(NamedTuple):
    """What may have happened on a node since a fault."""

    series: Sequence[Series]
    repaired: float
    is_whole: bool


def exported(reader: Reader, nodes: Sequence[Node], *, is_all: bool) -> Exported:
    if (metrics := reader.metrics()) is None or not nodes:
        return Exported()
    now = reader.now()
    names = tuple(sorted(node.name for node in nodes))
    reading = metrics.read(Ask(Topic.STANDING, names, now - _NEW, now), nodes)
    is_whole = all(gap.source == SCANNED_SERIES for gap in reading.gaps)
    found = troubles(reading.series, is_whole=is_whole)
    repairs = _repairs(reader, found, is_all)
    by_node: dict[str, list[Series]] = defaultdict(list)
    for each in reading.series:
        by_node[each.node].append(each)
    results = [
        result
        for trouble in _standing(found)
        for node in [trouble.series.node]
        for result in _as_results(trouble, _Since(by_node[node], repairs[node], is_whole), now)
    ]
    watched = frozenset(each.node for each in reading.of(Signal.WATCHED))
    return Exported(results, watched, reading.gaps)


def _repairs(reader: Reader, found: list[Trouble], is_all: bool) -> dict[str, float]:
    """By node, when it was last booted or repaired."""
    if not found:
        return {}
    times = {each.series.node: 0.0 for each in found}
    times |= {each.series.node: each.seen for each in found if each.signal is Signal.BOOT}
    journals, _ = journals_of_nodes(reader, None if is_all else times)
    for journal in journals:
        name = journal.node.name
        ended = journal.completion_time
        if name in times and ended and journal.signal and journal.state is State.SUCCEEDED:
            times[name] = max(times[name], ended.timestamp())
    return times


def _standing(found: list[Trouble]) -> Iterator[Trouble]:
    """The last of each signal of each device, and every Xid since its gauge was last cleared."""
    latest: dict[object, dict[float, Trouble]] = defaultdict(dict)
    for each in found:
        own = latest[each.signal, each.series.device]
        if each.signal is not Signal.XID or each.was_cleared:
            own.clear()
        if not each.is_over or (each.after and each.is_dated):
            own[each.value] = each
    return (each for own in latest.values() for each in own.values())


def _as_results(trouble: Trouble, since: _Since, now: datetime) -> Iterator[DetectionResult]:
    if was_replaced(trouble, since.series):
        return
    is_repaired = trouble.seen <= since.repaired
    if trouble.signal is Signal.XID:
        yield from () if is_repaired else _xid(trouble, since)
    elif trouble.signal is Signal.REMAP_FAILURE:  # No reset cures it.
        yield _result(trouble, RISES[trouble.signal].says, "inspect")
    elif trouble.signal is Signal.CLOCK_EVENTS:
        if why := slowdown(trouble.value):
            yield _result(trouble, why)
    elif (rise := RISES.get(trouble.signal)) and rise.grade is Grade.FAULT:
        if trouble.is_dated and not is_repaired:
            yield _fault(trouble, since, rise.says, rise.repair)
    elif rise and trouble.last > max(since.repaired + _A_BOOT, now.timestamp() - _LATELY):
        yield _result(trouble, rise.says)


def _xid(trouble: Trouble, since: _Since) -> Iterator[DetectionResult]:
    """The gauge keeps a code after the GPU has been reset, so only a new one is a failure."""
    code = round(trouble.value)
    fault = read_fault(f"Xid {code}")
    if role_of(code) in (XidRole.APPLICATION, XidRole.HARMLESS):
        return
    if not trouble.is_dated:
        yield _result(trouble, f"An old {fault.summary}", why="It may have been repaired since")
    else:
        yield _fault(trouble, since, fault.summary, fault.repair if fault.hardware else "")


def _fault(trouble: Trouble, since: _Since, text: str, repair: str) -> DetectionResult:
    if next_user(trouble, since.series):  # Someone may have reset it, which leaves no trace.
        return _result(trouble, text, why="Another pod has used that GPU since")
    if not since.is_whole:
        return _result(trouble, text, why="Whether it was repaired since could not be read")
    return _result(trouble, text, repair)


def _result(trouble: Trouble, text: str, repair: str = "", why: str = "") -> DetectionResult:
    """With a repair it is a failure, and otherwise a warning."""
    failed = repair not in ("", "none")
    series = trouble.series
    since = moment(trouble.seen) if trouble.is_dated else None
    # In the words of a monitor's message, from which a finding takes its XID and its GPU.
    xid = f"Xid {trouble.value:.0f}: " if trouble.signal is Signal.XID else ""
    reason = "".join(word.title() for word in trouble.signal.split("-"))
    message = ". ".join(filter(None, (text + trouble.where, why)))
    evidence = (Evidence(xid + trouble.quote, since),)
    action = repair if failed else "none"
    return DetectionResult(failed, series.node, reason, message, not failed, action, evidence)
