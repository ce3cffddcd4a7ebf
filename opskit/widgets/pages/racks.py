"""The rack map. Each node is a labelled button, and a large fleet shows its worst racks first."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from opskit.support.text import count
from opskit.widgets.kit.controls import button
from opskit.widgets.kit.elements import (
    Child,
    Element,
    Gesture,
    Tone,
    h,
    island,
    muted,
    row,
    worst_first,
)

_ALL_OPEN_UP_TO = 160
"""With more nodes than this, only some racks are open."""
_MOST_OPEN = 4
_LARGEST_RACK = 72
"""A larger one, such as all the nodes with no rack label, is cut into parts."""


class Tile(NamedTuple):
    node: str
    rack: str
    tone: Tone | None
    """None for a node that is only there for its place."""
    detail: str
    is_watched: bool = True


class _Rack(NamedTuple):
    name: str
    tiles: Sequence[Tile]
    worst: Tone
    troubled: int


def _naturally(text: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def _short_names(names: Sequence[str]) -> dict[str, str]:
    """Without the words that they all begin or end with."""
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(min(names), max(names), strict=False))
    prefix = re.sub(r"[^-]*$", "", "".join(letter for letter, _ in pairs).partition(".")[0])
    hosts = [name.partition(".") for name in names]
    one_domain = len({domain for _, _, domain in hosts}) == 1
    kept = [host for host, _, _ in hosts] if one_domain else names
    return {name: short[len(prefix) :] or name for name, short in zip(names, kept, strict=True)}


def _racks_of(tiles: Iterable[Tile]) -> list[_Rack]:
    grouped: dict[str, list[Tile]] = {}
    for tile in sorted(tiles, key=lambda each: _naturally(each.node)):
        grouped.setdefault(tile.rack or "no rack", []).append(tile)
    racks = []
    for name in sorted(grouped, key=_naturally):
        all_of_it = grouped[name]
        for start in range(0, len(all_of_it), _LARGEST_RACK):
            part = all_of_it[start : start + _LARGEST_RACK]
            label = name if part == all_of_it else f"{name} ({start // _LARGEST_RACK + 1})"
            tones = Counter(tile.tone or Tone.GOOD for tile in part)
            worst = min(tones, key=worst_first)
            racks.append(_Rack(label, part, worst, tones[worst]))
    return racks


class RackMap:
    """`on_pick` is given nodes, and whether to add them to the selection."""

    def __init__(self, on_pick: Callable[[list[str], bool], None]) -> None:
        self._on_pick = on_pick
        self._tiles: Sequence[Tile] = ()
        self._racks: list[_Rack] = []
        self._short: dict[str, str] = {}
        self._opened = ""
        """The rack that the user last asked to see."""
        self._overview: Child = None

    def show(self, tiles: Sequence[Tile]) -> None:
        if tiles == self._tiles:
            return
        self._tiles = tiles
        self._racks = _racks_of(tiles)
        self._short = _short_names([tile.node for tile in tiles]) if tiles else {}
        self._overview = None
        if len(tiles) > _ALL_OPEN_UP_TO:
            self._racks.sort(key=_urgency)
            summaries = [self._summary(rack) for rack in self._racks]
            self._overview = _roving(".tiles.others", "Every rack", summaries)

    def draw(self, selected: Collection[str]) -> Child:
        if not self._racks:
            return None
        racks = self._open_racks(selected) if self._overview else self._racks
        widest = max(map(len, self._short.values()))
        across = min(max(len(rack.tiles) for rack in racks), 18)
        label = min(max(len(rack.name) for rack in racks), 24) * 7 + 8
        style = f"--label:{label}px;--least:{label + 4 + across * (widest * 7 + 22)}px"
        drawn = [self._rack(rack, selected) for rack in racks]
        which = f"{len(racks)} of {count(len(self._racks), 'rack')}, the worst first."
        return h(
            ".stack.live",
            _roving(".racks", "Racks", drawn, style),
            row(muted(f"{which} Choose another:")) if self._overview else None,
            self._overview,
        )

    def _open_racks(self, selected: Collection[str]) -> list[_Rack]:
        """The worst, and last the one that was asked for, so that none moves under the pointer."""
        racks = self._racks[: _MOST_OPEN - 1]
        if len(selected) == 1 and not self._opened:
            holding = (r for r in self._racks if any(tile.node in selected for tile in r.tiles))
            wanted = next(holding, None)
        else:
            wanted = next((rack for rack in self._racks if rack.name == self._opened), None)
        return [*racks, wanted] if wanted and wanted not in racks else self._racks[:_MOST_OPEN]

    def _rack(self, rack: _Rack, selected: Collection[str]) -> Element:
        nodes = [tile.node for tile in rack.tiles if tile.tone]
        name = self._button("name", rack.name, rack.name, f"Select all of {rack.name}", nodes)
        tiles = (
            self._button(
                f"tile.{tile.tone or 'idle.faint'}{_unwatched(tile.tone, [tile])}",
                self._short[tile.node],
                tile.node,
                f"{tile.node}: {tile.detail}",
                [tile.node] if tile.tone else [],
                pressed=tile.node in selected,
            )
            for tile in rack.tiles
        )
        return h(".rack", name, h(".tiles", *tiles), key=f"rack {rack.name}")

    def _button(
        self,
        style: str,
        label: str,
        key: str,
        said: str,
        nodes: list[str],
        *,
        pressed: bool = False,
    ) -> Element:
        def pick(gesture: Gesture) -> None:
            self._on_pick(nodes, bool(gesture.data.get("adding")))

        drawn = h(
            f"button.{style}",
            label,
            key=key,
            title=said,
            aria_label=said,
            aria_pressed=pressed and "true",
            data_on="click",
            tabindex="-1",
            disabled=not nodes,
        )
        return replace(drawn, handle=pick)

    def _summary(self, rack: _Rack) -> Element:
        trouble = "" if rack.worst is Tone.GOOD else f" ({rack.troubled})"
        show = partial(setattr, self, "_opened", rack.name)
        style = f"tile.{rack.worst}{_unwatched(rack.worst, rack.tiles)}"
        drawn = button(rack.name + trouble, show, key=rack.name, style=style)
        return replace(drawn, attributes=drawn.attributes | {"tabindex": "-1"})


def _urgency(rack: _Rack) -> tuple[int, bool, int]:
    return worst_first(rack.worst), not _unwatched(rack.worst, rack.tiles), -rack.troubled


def _unwatched(tone: Tone | None, tiles: Iterable[Tile]) -> str:
    """No tick for what nothing has looked at."""
    return ".unwatched" if tone is Tone.GOOD and not all(t.is_watched for t in tiles) else ""


def _roving(selector: str, name: str, children: list[Element], style: str = "") -> Element:
    """One stop for the Tab key. The arrows move within it."""
    attributes = {"data_roving": "true", "tabindex": "0", "role": "group", "aria_label": name}
    return island(h(selector, *children, key=name, style=style, **attributes))
