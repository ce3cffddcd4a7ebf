"""A large rollout keeps its nodes in further ConfigMaps, so that its own stays small."""

import itertools
from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec
from msgspec import field
from msgspec.structs import replace

from opskit.errors import InvalidInput
from opskit.model.base import Record
from opskit.model.journal import PlannedNode, Rollout, Waiver
from opskit.model.journal_encoding import decode_part
from opskit.model.objects import ConfigMap

T = TypeVar("T")
PAGE_FORMAT = 1
PAGE_KEY = "page.json"
PAGE_SIZE = 100
"""Nodes. A rollout with no more than that has no pages."""


class Page(Record, frozen=True):
    """Each field is a share of the `Rollout`'s of the same name."""

    format: int
    nodes: tuple[PlannedNode, ...]
    actions: dict[str, str]
    done: tuple[str, ...] = ()
    held_up: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    workloads: tuple[str, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    waived: tuple[str, ...] = ()

    @property
    def data(self) -> dict[str, str]:
        return {PAGE_KEY: msgspec.json.encode(self).decode()}


def page_name(rollout: str, number: int) -> str:
    return f"{rollout}.{number + 1}"


def paginated(rollout: Rollout) -> Rollout:
    """With as many pages as it needs."""
    if len(rollout.nodes) <= PAGE_SIZE:
        return rollout
    size = len(rollout.nodes)
    return replace(
        rollout, details=replace(rollout.details, size=size, pages=-(-size // PAGE_SIZE))
    )


def pages_of(rollout: Rollout) -> list[Page]:
    details = rollout.details
    done = set(rollout.done)

    def page(number: int) -> Page:
        nodes = rollout.nodes[number * PAGE_SIZE : (number + 1) * PAGE_SIZE]

        def share(by_uid: Mapping[str, str]) -> dict[str, str]:
            return {each.uid: by_uid[each.uid] for each in nodes if each.uid in by_uid}

        every = slice(number, None, details.pages)
        return Page(
            PAGE_FORMAT,
            nodes,
            share(rollout.actions),
            done=tuple(each.uid for each in nodes if each.uid in done),
            held_up=share(details.held_up),
            skipped=share(details.skipped),
            workloads=rollout.workloads[every],
            waivers=(details.waivers or ())[every],
            waived=rollout.options.waived[every],
        )

    return [page(number) for number in range(details.pages)]


def with_pages(rollout: Rollout, stored: Iterable[ConfigMap]) -> Rollout:
    """From its own record and its pages. Raises `InvalidInput` if one is missing or damaged."""
    if not rollout.details.pages:
        return rollout
    by_name = {each.name: each for each in stored}
    pages = []
    for name in (page_name(rollout.id, number) for number in range(rollout.details.pages)):
        if name not in by_name:
            raise InvalidInput(
                f"ConfigMap {name}, which lists some nodes of {rollout.id}, is missing. "
                f"`opskit abort {rollout.id}` ends the rollout."
            )
        pages.append(decode_part(Page, by_name[name], PAGE_KEY, PAGE_FORMAT, rollout.id))
    waivers = _dealt_back(page.waivers for page in pages)
    return replace(
        rollout,
        nodes=tuple(target for page in pages for target in page.nodes),
        actions=_merged(page.actions for page in pages),
        done=tuple(uid for page in pages for uid in page.done),
        workloads=_dealt_back(page.workloads for page in pages),
        options=replace(rollout.options, waived=_dealt_back(page.waived for page in pages)),
        details=replace(
            rollout.details,
            held_up=_merged(page.held_up for page in pages),
            skipped=_merged(page.skipped for page in pages),
            waivers=None if rollout.details.waivers is None else waivers,
        ),
    )


def _merged(shares: Iterable[Mapping[str, str]]) -> dict[str, str]:
    return {uid: text for share in shares for uid, text in share.items()}


def _dealt_back(shares: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
    """In the order that they had before they were dealt out, one to each page in turn."""
    rounds = itertools.zip_longest(*shares)
    return tuple(item for each in rounds for item in each if item is not None)
