"""A lane for each node of a job, with its faults and exits. Lanes that say the same are folded."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from opskit.support.frames import texts
from opskit.support.text import count, duration_text
from opskit.widgets.kit.elements import (
    Child,
    Element,
    Tone,
    at_most,
    h,
    heading,
    island,
    muted,
)
from opskit.widgets.kit.links import node_link

_TONES = {"fault": Tone.BAD, "action": Tone.BUSY} | dict.fromkeys(
    ("log", "stall", "slow", "disruption"), Tone.WARN
)
_ENDINGS = ("exit", "disruption")
_BEFORE = 2400
_AFTER = 300
"""Seconds around the exits. What lies outside is pinned to an edge."""
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
_MOST_ROWS = 8
_MOST_IN_A_FOLD = 64
_MOST_MARKS = 60
_MOST_LINES = 4
_MOST_IN_ALL = 256


class Marker(NamedTuple):
    offset: int | None
    """Seconds from the first failure."""
    kind: str
    what: str


@dataclass
class Lane:
    node: str
    pods: list[str] = field(default_factory=list)
    ranks: list[str] = field(default_factory=list)
    marks: list[Marker] = field(default_factory=list)

    @property
    def story(self) -> frozenset[tuple[str, str]]:
        return frozenset((mark.kind, mark.what) for mark in self.marks)


def lanes_of(
    timeline: pd.DataFrame, placement: pd.DataFrame, suspects: Sequence[str]
) -> list[list[Lane]]:
    """Groups of like lanes: each suspect alone and first, and then the smallest group."""
    lanes: dict[str, Lane] = {}
    lane_of_pod: dict[str, Lane] = {}
    for pod in texts(placement):
        lane = lanes.setdefault(pod["node"] or pod["pod"], Lane(pod["node"]))
        lane.pods.append(pod["pod"])
        lane.ranks += filter(None, [pod["rank"]])
        lane_of_pod[pod["pod"]] = lane
    for event in texts(timeline):
        known = event["pod"] and lane_of_pod.get(event["pod"])
        lane = known or lanes.setdefault(event["node"], Lane(event["node"]))
        offset = int(event["offset"]) if event["offset"] else None
        lane.marks.append(Marker(offset, event["kind"], event["what"]))
    alone = [[lanes.pop(name)] for name in suspects if name in lanes]
    groups: dict[object, list[Lane]] = {}
    for lane in lanes.values():
        groups.setdefault((bool(lane.pods), lane.story), []).append(lane)
    return alone + sorted(groups.values(), key=lambda g: (not g[0].marks, len(g), _first(g)))


def _first(group: Sequence[Lane]) -> int:
    return min((m.offset for lane in group for m in lane.marks if m.offset is not None), default=0)


class _Axis:
    def __init__(self, marks: Collection[Marker]) -> None:
        last = max((m.offset or 0 for m in marks if m.kind in _ENDINGS), default=0)
        near = [m.offset for m in marks if m.offset and -_BEFORE <= m.offset <= last + _AFTER]
        first = min([0, *near])
        last = max([0, *near])
        margin = max((last - first) / 12, 2)
        self._start = first - margin
        self._end = last + margin

    def place(self, offset: float) -> float:
        return round(min(max((offset - self._start) / (self._end - self._start), 0), 1) * 100, 1)

    def beyond(self, offset: int) -> str:
        return "earlier" if offset < self._start else "later" if offset > self._end else ""

    def ticks(self) -> Iterator[int]:
        length = self._end - self._start
        step = next((each for each in _STEPS if length / each <= 5), int(length / 4))
        start = int(self._start // step + 1) * step
        return itertools.takewhile(lambda tick: tick < self._end, itertools.count(start, step))


def signed(offset: int | None) -> str:
    if offset is None:
        return "undated"
    return f"{'+' if offset > 0 else '-'}{duration_text(offset)}" if offset else "0 s"


def timeline(
    events: pd.DataFrame, placement: pd.DataFrame, suspects: Sequence[str]
) -> Iterator[Child]:
    if events.empty:
        return
    dated = events.dropna(subset=["time", "offset"])
    if dated.empty:  # No failure to count from.
        yield heading("Timeline (UTC), the newest first")
        yield island(h(".stack", *_as_lines(events), key="timeline"))
        return
    zero = dated["time"].iloc[0] - pd.Timedelta(seconds=int(dated["offset"].iloc[0]))
    groups = lanes_of(events, placement, suspects)
    axis = _Axis([mark for group in groups for lane in group for mark in lane.marks])
    ticks = (h("span", signed(t), style=f"left:{axis.place(t)}%") for t in axis.ticks())
    rows = [_group(number, group, axis) for number, group in enumerate(groups[:_MOST_IN_ALL])]
    yield heading("Timeline", muted(f"0 s is the first failure, at {zero:%Y-%m-%d %H:%M:%S} UTC"))
    yield island(
        h(
            ".lanes",
            h(".lane.axis.live", h("span"), h(".track", *ticks)),
            *at_most(_MOST_ROWS, rows, "lane"),
            _left_out(len(groups), "lane"),
            key="timeline",
        )
    )


def _as_lines(events: pd.DataFrame) -> list[Child]:
    newest = texts(events.iloc[::-1].head(_MOST_IN_ALL))
    lines = [
        h("p", muted(*(f"{e[n]} · " for n in ("time", "node", "pod") if e[n])), e["what"])
        for e in newest
    ]
    return [*at_most(_MOST_ROWS, lines, "event"), _left_out(len(events), "event")]


def _left_out(total: int, noun: str) -> Child:
    where = "opskit.investigate(...).timeline has them all."
    rest = total - _MOST_IN_ALL
    return rest > 0 and h("p.muted", f"Not drawn: {count(rest, noun)}. {where}")


def _group(number: int, lanes: list[Lane], axis: _Axis) -> Element:
    if len(lanes) == 1:
        return _lane(_label(lanes[0]), lanes[0].marks, axis)
    marks = [mark for lane in lanes for mark in lane.marks]
    each = sorted(lanes, key=lambda lane: _first([lane]))
    noun = "node" if lanes[0].node else "pod"
    more = len(each) - _MOST_IN_A_FOLD
    return h(
        "details",
        h("summary", _lane(h("span.folded", f"{count(len(lanes), noun)} alike"), marks, axis)),
        *(_lane(_label(lane), lane.marks, axis, live=True) for lane in each[:_MOST_IN_A_FOLD]),
        more > 0 and h("p.muted.live", f"{more:,} more are under Placement."),
        key=f"group {number}",
    )


def _label(lane: Lane) -> Element:
    ranks = lane.ranks and f" node rank {', '.join(dict.fromkeys(lane.ranks))}"
    name = node_link(lane.node) or ", ".join(lane.pods) or "The job"
    return h("span", name, h("span.muted.small.ranks", ranks) if ranks else None)


def _lane(label: Element, marks: list[Marker], axis: _Axis, *, live: bool = False) -> Element:
    dated = [mark for mark in marks if mark.offset is not None]
    ended = [mark.offset or 0 for mark in dated if mark.kind in _ENDINGS]
    alive = bool(ended) and h("span.alive", style=f"width:{axis.place(max(ended))}%")
    # One mark for each place, with faults drawn last, and so on top.
    distinct = {(round(axis.place(m.offset or 0)), m.kind): m for m in dated}
    drawn = sorted(distinct.values(), key=lambda mark: (mark.kind in _TONES, mark.kind == "fault"))
    track = h(
        ".track.live",
        alive,
        h("span.zero", style=f"left:{axis.place(0)}%"),
        *(_mark(mark, axis) for mark in drawn[-_MOST_MARKS:]),
    )
    return h(".lane" + ".live" * live, label, track, h(".small", *_words(marks)))


def _mark(mark: Marker, axis: _Axis) -> Element:
    offset = mark.offset or 0
    return h(
        f"span.mark.{_TONES.get(mark.kind, Tone.IDLE)}.{axis.beyond(offset)}",
        style=f"left:{axis.place(offset)}%",
        title=f"{signed(offset)}: {mark.what}",
    )


def _words(marks: list[Marker]) -> list[Child]:
    when: dict[tuple[str, str], list[int | None]] = {}
    for mark in marks:
        when.setdefault((mark.kind, mark.what), []).append(mark.offset)
    lines: list[Child] = []
    for (kind, what), offsets in when.items():
        known = [each for each in offsets if each is not None]
        times = dict.fromkeys(map(signed, (min(known), max(known)) if known else (None,)))
        lines.append(h(f"p.{_TONES.get(kind, Tone.IDLE)}", muted(" to ".join(times)), f" {what}"))
    return at_most(_MOST_LINES, lines, "event") or [muted("Nothing is on record.")]
