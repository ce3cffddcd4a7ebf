"""Faults that only dcgm-exporter and node_exporter show, and which nodes they watch."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from opskit.cluster.journal_labels import journals_of_nodes
from opskit.cluster.reader import Reader
from opskit.detection.detector import DetectionResult, Evidence
from opskit.detection.gpu_faults import XidRole, read_fault, role_of
from opskit.metrics.series import Ask, Series, Topic, moment
from opskit.metrics.signals import RISES, Grade, Signal
from opskit.metrics.troubles import Trouble, next_user, slowdown, troubles
from opskit.model.gaps import Gap
from opskit.model.journal import State
from opskit.model.node import Node

CHECK = "metrics"
_NEW = timedelta(days=1)
_LATELY = 3600


class Exported(NamedTuple):
    results: Sequence[DetectionResult] = ()
    watched: frozenset[str] = frozenset()
    gaps: tuple[Gap, ...] = ()


def exported(reader: Reader, nodes: Sequence[Node], *, is_all: bool) -> Exported:
    if (metrics := reader.metrics()) is None or not nodes:
        return Exported()
    now, names = reader.now(), tuple(sorted(node.name for node in nodes))
    reading = metrics.read(Ask(Topic.STANDING, names, now - _NEW, now), nodes)
    found = troubles(reading.series)
    latest = {(each.signal, each.series.device): each for each in found}
    repairs = _repairs(reader, found, is_all)
    results = [
        result
        for trouble in latest.values()
        for result in _judged(
            trouble, reading.series, repairs[trouble.series.node], now.timestamp()
        )
    ]
    watched = frozenset(each.node for each in reading.of(Signal.WATCHED))
    return Exported(results, watched, reading.gaps)


def _repairs(reader: Reader, found: list[Trouble], is_all: bool) -> dict[str, float]:
    """By node, when it was last booted or repaired."""
    times = {each.series.node: 0.0 for each in found}
    times |= {each.series.node: each.seen for each in found if each.signal is Signal.BOOT}
    for journal in journals_of_nodes(reader, None if is_all else times)[0] if times else ():
        name, ended = journal.node.name, journal.completion_time
        if name in times and ended and journal.signal and journal.state is State.SUCCEEDED:
            times[name] = max(times[name], ended.timestamp())
    return times


def _judged(
    trouble: Trouble, series: Sequence[Series], repaired: float, now: float
) -> Iterator[DetectionResult]:
    if trouble.is_over:
        return
    is_new = trouble.is_dated and trouble.seen > repaired
    if trouble.signal is Signal.XID:
        yield from _xid(trouble, series, is_repaired=trouble.seen <= repaired)
    elif trouble.signal is Signal.REMAP_FAILURE:  # No reset cures it.
        yield _result(trouble, RISES[trouble.signal].says, "inspect")
    elif trouble.signal is Signal.CLOCK_EVENTS:
        if why := slowdown(trouble.value):
            yield _result(trouble, why)
    elif (rise := RISES.get(trouble.signal)) and rise.grade is Grade.FAULT:
        if is_new:
            yield _fault(trouble, series, rise.says, rise.repair)
    elif rise and trouble.last > max(repaired + 300, now - _LATELY):  # A boot takes links down.
        yield _result(trouble, rise.says)


def _xid(
    trouble: Trouble, series: Sequence[Series], *, is_repaired: bool
) -> Iterator[DetectionResult]:
    """The gauge keeps a code after the GPU has been reset, so only a new one is a failure."""
    code = round(trouble.value)
    fault = read_fault(f"Xid {code}")
    if is_repaired or role_of(code) in (XidRole.APPLICATION, XidRole.HARMLESS):
        return
    if not trouble.is_dated:
        yield _result(trouble, f"An old {fault.summary}", why="It may have been repaired since")
    else:
        yield _fault(trouble, series, fault.summary, fault.repair if fault.hardware else "")


def _fault(trouble: Trouble, series: Sequence[Series], text: str, repair: str) -> DetectionResult:
    if next_user(trouble, series):  # Someone may have reset it, which leaves no trace.
        return _result(trouble, text, why="Another pod has used that GPU since")
    return _result(trouble, text, repair)


def _result(trouble: Trouble, text: str, repair: str = "", why: str = "") -> DetectionResult:
    """With a repair it is a failure, and otherwise a warning."""
    failed = repair not in ("", "none")
    series, since = trouble.series, moment(trouble.seen) if trouble.is_dated else None
    # In the words of a monitor's message, from which a finding takes its XID and its GPU.
    xid = f"Xid {trouble.value:.0f}: " if trouble.signal is Signal.XID else ""
    reason = "".join(word.title() for word in trouble.signal.split("-"))
    message = ". ".join(filter(None, (text + trouble.where, why)))
    evidence = (Evidence(xid + trouble.quote, since),)
    action = repair if failed else "none"
    return DetectionResult(failed, series.node, reason, message, not failed, action, evidence)
