"""Every job, node and action is a link to its page."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from opskit.cluster.base import Cluster
from opskit.widgets.kit.elements import Child, Element, File, fold, h

_WORD = re.compile(r"(\w[\w./-]*\w)")


class Place(Enum):
    JOB = auto()
    NODE = auto()
    ACTION = auto()
    PENDING_POD = auto()
    OFFENDERS = auto()
    FLEET = auto()


@dataclass(frozen=True)
class Target:
    place: Place
    name: str = ""
    attempt: int | None = None
    cluster: Cluster | None = None
    """None for that of the page that has the link."""


def link(target: Target, text: str = "") -> Element:
    key = f"{target.place.name} {target.name} {target.attempt or ''}"
    if target.cluster:
        key += f" {id(target.cluster)}"
    return _anchor(text or target.name, key, target)


def file_link(file: File, text: str = "") -> Element:
    """The kernel hands the file over, so the link needs no file server and works under Voilà."""
    return _anchor(text or file.name, file.name, file)


def _anchor(text: str, key: str, answer: Target | File) -> Element:
    drawn = h("a", text, key=key, role="link", tabindex="0", data_on="click")
    return replace(drawn, handle=lambda _: answer, offline=True)


def node_link(name: str) -> Child:
    return bool(name) and link(Target(Place.NODE, name))


def node_links(names: Collection[str], most: int = 6) -> Element:
    """The names past `most` are folded."""
    parts = [part for name in list(names)[: most + 2] for part in (", ", node_link(name))][1:]
    if len(names) <= most + 2:
        return h("span", *parts)
    rest = fold("more nodes", f"and {len(names) - most:,} more", ", ".join(list(names)[most:]))
    return h(".inline", *parts[: 2 * most - 1], " ", rest)


def to_nodes(names: Collection[str]) -> dict[str, Target]:
    return {name: Target(Place.NODE, name) for name in names}


def linked(sentence: str, targets: Mapping[str, Target]) -> Iterator[Child]:
    """The sentence, with each name in it that is known made a link."""
    plain = ""
    for word in _WORD.split(sentence):
        if word in targets:
            yield from (plain, link(targets[word], word))
            plain = ""
        else:
            plain += word
    yield plain
