"""The trees that pages draw. A string in a tree is always text, and never markup."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal

from opskit.support.text import count

_CODE = re.compile(r"`([^`\n]+)`")


class Tone(StrEnum):
    """Each has a colour and a symbol. They are listed from the worst to the best."""

    BAD = "bad"
    WARN = "warn"
    BUSY = "busy"
    IDLE = "idle"
    GOOD = "good"


_PLACES = {tone: place for place, tone in enumerate((*Tone, None))}


def worst_first(tone: Tone | None) -> int:
    """A key to sort by."""
    return _PLACES[tone]


_STATES = {
    Tone.BAD: "failed error notready blocked confirmed stalled unreadable blamed",
    Tone.WARN: "warning pending gone transient unconfirmed paused cancelled refused evict unknown "
    "incomplete expired skipped",
    Tone.GOOD: "healthy succeeded available ready",
    Tone.BUSY: "running move wait submitted",
    Tone.IDLE: "waiting explained",
}
_TONE_OF = {state: tone for tone, states in _STATES.items() for state in states.split()}
_TONE_OF |= {"awaiting approval": Tone.WARN, "held up": Tone.WARN, "waiting for jobs": Tone.BUSY}


def tone_of(state: str) -> Tone | None:
    """For the values of the library's `state`, `health`, `phase` and like columns."""
    tone = _TONE_OF.get(state.lower().partition(",")[0])
    return Tone.WARN if tone is Tone.GOOD and state.endswith("cordoned") else tone


@dataclass(frozen=True)
class Gesture:
    """A click or an edit: what its control reports, and any bytes that came with it."""

    data: Mapping[str, Any] = field(default_factory=dict)
    content: bytes = b""


Handler = Callable[[Gesture], object]
"""It may return a `Target` to go to, or a `File` to hand to the browser."""


@dataclass(frozen=True)
class File:
    name: str
    text: str
    media_type: str


@dataclass(frozen=True, slots=True)
class Element:
    """The keys of an element and of its ancestors are its identity, from one draw to the next.

    So under a new key, typing is gone and a late click finds nothing.
    """

    tag: str
    attributes: dict[str, str]
    children: tuple["Element | str", ...] = ()
    handle: Handler | None = None
    offline: bool = False
    """It changes no cluster, and so still works while the data is stale."""
    island: bool = False
    """It is sent by itself, and only when it changes."""
    page: dict[str, Any] | None = None
    """For a grid: the rows that are in view."""

    @property
    def key(self) -> str:
        return self.attributes.get("data-key", "")

    @property
    def classes(self) -> list[str]:
        return [name.removeprefix("ok-") for name in self.attributes.get("class", "").split()]


Child = Element | str | Literal[False] | None


def h(selector: str, *children: Child, key: str = "", **attributes: str | bool) -> Element:
    """`h("p.muted", "text")`. Empty children and false attributes are left out."""
    tag, *classes = selector.split(".")
    named = {
        name.replace("_", "-"): "" if value is True else value
        for name, value in {"data_key": key, **attributes}.items()
        if value
    }
    if any(classes):
        named["class"] = " ".join(f"ok-{name}" for name in classes if name)
    return Element(tag or "div", named, tuple(child for child in children if child))


def island(element: Element) -> Element:
    return replace(element, island=True)


def notice(tone: Tone, *text: Child) -> Element | None:
    role = "alert" if tone is Tone.BAD else "status"
    return h(f"p.notice.{tone}", *with_code(*text), role=role) if any(text) else None


def with_code(*text: Child) -> Iterator[Child]:
    """The library's messages put commands and settings in backticks, for a terminal."""
    for each in text:
        parts = _CODE.split(each) if isinstance(each, str) else [each]
        yield from (h("code", part) if place % 2 else part for place, part in enumerate(parts))


def chip(text: str, tone: Tone | None = None, title: str = "") -> Element:
    return h(f"span.chip.{tone or ''}", text, title=title)


def state(text: str) -> Element:
    return h(f"span.nowrap.{tone_of(text) or ''}", text)


def muted(*text: Child) -> Element | None:
    return h("span.muted", *text) if any(text) else None


def row(*children: Child, key: str = "") -> Element | None:
    return h(".row", *children, key=key) if any(children) else None


def heading(text: str, *beside: Child) -> Element:
    return h(".row.heading", h("h4", text), *beside)


def fold(key: str, summary: Child, *children: Child, is_open: bool = False) -> Element:
    """Once it is drawn, only the user opens and closes it."""
    return h("details", h("summary", summary), *children, key=key, open=is_open)


def at_most(most: int, lines: Sequence[Child], noun: str, key: str = "") -> list[Child]:
    """The lines past `most` are folded."""
    if not (rest := lines[most:]):
        return list(lines)
    return [*lines[:most], fold(key or f"more {noun}", count(len(rest), f"more {noun}"), *rest)]


def listing(headings: Sequence[str], rows: Iterable[Sequence[Child]], most: int = 12) -> Child:
    """A short table whose last column wraps. The rows past `most` are folded."""
    lines = [h("tr", *(h("td", cell) for cell in cells)) for cells in rows]
    head = h("tr", *(h("th", text) for text in headings))
    if len(lines) <= most:
        return bool(lines) and h(".listing", h("table", head, *lines))
    rest = fold(f"more {headings[0]}", f"{len(lines) - most:,} more", h("table", *lines[most:]))
    return h(".listing", h("table", head, *lines[:most]), rest)


def disabled(element: Element, why: str) -> Element:
    """The same tree, with only the controls that are `offline` left working."""
    children = tuple(c if isinstance(c, str) else disabled(c, why) for c in element.children)
    off = {"disabled": "", "title": why} if element.handle and not element.offline else {}
    return replace(element, attributes=element.attributes | off, children=children)


def shows(tree: Element, key: str) -> bool:
    """Whether an element with this key is on screen."""
    if "hidden" in tree.attributes:
        return False
    inner = (child for child in tree.children if isinstance(child, Element))
    return tree.key == key or any(shows(child, key) for child in inner)


def control_at(tree: Element, path: Sequence[str]) -> Element | None:
    """The control that these keys lead to, if it is on screen and enabled."""
    if "hidden" in tree.attributes or "disabled" in tree.attributes:
        return None
    if tree.key:
        if not path or tree.key != path[0]:
            return None
        path = path[1:]
        if not path:
            return tree if tree.handle else None
    inner = (control_at(child, path) for child in tree.children if isinstance(child, Element))
    return next(filter(None, inner), None)
