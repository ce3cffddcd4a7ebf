"""A heat map of GPUs by time, with faults and actions marked on it."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from opskit.support.text import count
from opskit.widgets.kit.elements import Child, Element, Tone, h, heading, island, muted
from opskit.widgets.kit.links import node_link

_STATES = {
    "working": "working (fainter is less)",
    "waiting": "busy, but only waiting",
    "idle": "idle",
    "slow": "lagging",
    "unknown": "no sample",
}
_MARKS = {"fault": Tone.BAD, "action": Tone.BUSY, "disruption": Tone.WARN, "exit": Tone.IDLE}
_SHADES = 5
_MOST_OPEN = 4
"""Nodes that get a row for each GPU."""
_MOST_BANDS = 12
_MOST_MARKS = 40
_STEPS = [60 * each for each in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10080)]


class _Band(NamedTuple):
    nodes: list[str]
    is_open: bool


class _Map:
    """The table has the same steps for each GPU, and so folds into a matrix."""

    def __init__(self, activity: pd.DataFrame) -> None:
        times = activity["time"].drop_duplicates()
        seconds: list[float] = [time.timestamp() for time in times]
        self.gpus = activity.iloc[:: len(times)].reset_index(drop=True)
        self.start = seconds[0] - (seconds[1] - seconds[0] if len(seconds) > 1 else 60)
        self.end = seconds[-1]
        codes = pd.Categorical(activity["state"], list(_STATES)).codes
        self._states = np.reshape(codes, (len(self.gpus), len(times)))
        self._work = activity["work"].fillna(0).to_numpy().reshape(self._states.shape)

    def place(self, seconds: float) -> float:
        return round((seconds - self.start) / (self.end - self.start) * 100, 2)

    def strip(self, rows: Sequence[int], title: str, *, is_odd: bool = False) -> Element:
        """At each step, what most of these GPUs did."""
        votes = np.array([(self._states[rows] == n).sum(axis=0) for n in range(len(_STATES))])
        shades = np.clip(np.rint(np.median(self._work[rows], axis=0) * _SHADES), 1, _SHADES)
        names = [list(_STATES)[number] for number in votes.argmax(axis=0)]
        colours = [
            f"{n}-{s:.0f}" if n == "working" else n for n, s in zip(names, shades, strict=True)
        ]
        stops = []
        done = 0
        for colour, run in itertools.groupby(colours):
            done += len(list(run))
            stops.append(f"var(--heat-{colour}) 0 {100 * done / len(colours):.2f}%")
        return h(
            ".strip" + ".odd" * is_odd,
            style=f"background:linear-gradient(90deg,{','.join(stops)})",
            title=title,
        )


def heat_map(
    title: str, activity: pd.DataFrame, events: pd.DataFrame, suspects: pd.DataFrame | None = None
) -> Iterator[Child]:
    """`events` are rows of a timeline. `suspects` has the `node` and `rank` of what to point at."""
    if activity.empty:
        return
    drawn = _Map(activity)
    nodes = list(dict.fromkeys(drawn.gpus["node"]))
    pointed = [] if suspects is None else [n for n in dict.fromkeys(suspects["node"]) if n in nodes]
    ranks = set() if suspects is None else set(suspects["rank"].dropna())
    opened = nodes if len(nodes) <= _MOST_OPEN else pointed[:2]
    dated = events[events["kind"].isin(list(_MARKS))].dropna(subset="time")
    lanes = [_lane(drawn, band, dated, ranks) for band in _bands(nodes, opened)]
    axis = h(".heat-lane.axis", h("span"), h(".track", *_ticks(drawn)), h("span"))
    legend = (h("span.key", h(f"span.swatch.heat-{s}"), text) for s, text in _STATES.items())
    marks = (h(f"span.key.{_MARKS[k]}.mark", k) for k in _MARKS if k in set(dated["kind"]))
    yield h(".live", heading(title, muted("from Prometheus, in UTC")))
    yield island(h(".heat.live", *lanes, axis, h(".row.small.muted", *legend, *marks), key=title))


def _bands(nodes: list[str], opened: Collection[str]) -> Iterator[_Band]:
    size = math.ceil(len(nodes) / _MOST_BANDS)
    for is_open, group in itertools.groupby(nodes, lambda node: node in opened):
        names = list(group)
        each = 1 if is_open else size
        yield from (_Band(names[n : n + each], is_open) for n in range(0, len(names), each))


def _lane(drawn: _Map, band: _Band, events: pd.DataFrame, pointed: Collection[int]) -> Element:
    gpus = drawn.gpus[drawn.gpus["node"].isin(band.nodes)]
    ranks = gpus["rank"].dropna()
    which = f"ranks {ranks.min()} to {ranks.max()}" if len(ranks) else count(len(gpus), "GPU")
    odd = [
        place for place, rank in enumerate(gpus["rank"]) if rank is not pd.NA and rank in pointed
    ]
    if band.is_open:
        strips = [
            drawn.strip([row], _name(gpu, rank), is_odd=place in odd)
            for place, (row, gpu, rank) in enumerate(gpus[["gpu", "rank"]].itertuples())
        ]
    else:
        strips = [drawn.strip(list(gpus.index), which)]
    pointer = None
    if band.is_open and odd:
        text = (
            _name(*gpus[["gpu", "rank"]].iloc[odd[0]]) if len(odd) == 1 else count(len(odd), "GPU")
        )
        pointer = h("strong", f"◀ {text}", style=f"top:{100 * (odd[0] + 0.5) / len(gpus):.0f}%")
    name = node_link(band.nodes[0]) if len(band.nodes) == 1 else count(len(band.nodes), "node")
    own = events[events["node"].isin(band.nodes)]
    return h(
        ".heat-lane" + ".open" * band.is_open,
        h("span", name, " ", h("span.muted.small", which)),
        h(".strips", *strips, *_marks(drawn, own)),
        h("span.pointer.small", pointer),
    )


def _name(gpu: str, rank: object) -> str:
    return f"GPU {gpu}" if rank is pd.NA else f"rank {rank}, GPU {gpu}"


def _marks(drawn: _Map, events: pd.DataFrame) -> Iterator[Element]:
    """One for each place, with faults last, and so on top."""
    marks = {}
    for time, kind, what in events[["time", "kind", "what"]].itertuples(index=False):
        if 0 <= (place := drawn.place(time.timestamp())) <= 100:
            title = f"{time:%Y-%m-%d %H:%M:%S}: {what}"
            mark = h(f"span.mark.{_MARKS[kind]}", style=f"left:{place}%", title=title)
            marks[kind == "fault", kind, round(place)] = mark
    return (marks[key] for key in sorted(marks)[-_MOST_MARKS:])


def _ticks(drawn: _Map) -> Iterator[Element]:
    length = drawn.end - drawn.start
    step = next((each for each in _STEPS if length / each <= 7), _STEPS[-1])
    for tick in range(math.ceil(drawn.start / step) * step, int(drawn.end), step):
        time = pd.Timestamp(tick, unit="s")
        text = f"{time:%b %d}" if tick % 86400 == 0 else f"{time:%H:%M}"
        yield h("span", text, style=f"left:{drawn.place(tick)}%")
