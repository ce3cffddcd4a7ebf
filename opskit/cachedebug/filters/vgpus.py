"""Shares of a card, which HAMi and Volcano give out card by card and not from a node's totals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opskit.errors import InvalidInput
from opskit.model.fit import FitCause, Limit
from opskit.model.hami import Card, Sharer, cards, sharer_of, shares
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.support.text import count

_WHOLE = 100


class Names(NamedTuple):
    """The resources by which a container asks for shares, unless a site has renamed them."""

    cards: str
    memory: str
    percent: str
    cores: str


NAMES = {
    Sharer.HAMI: Names(
        "nvidia.com/gpu", "nvidia.com/gpumem", "nvidia.com/gpumem-percentage", "nvidia.com/gpucores"
    ),
    Sharer.VOLCANO: Names(
        "volcano.sh/vgpu-number",
        "volcano.sh/vgpu-memory",
        "volcano.sh/vgpu-memory-percentage",
        "volcano.sh/vgpu-cores",
    ),
}
SHARE_SIZES = frozenset(name for names in NAMES.values() for name in names[1:])
"""These mean nothing on a node that has registered no cards."""


class _Ask(NamedTuple):
    """What one container wants: so many cards, and this much of each."""

    cards: int
    memory: int
    percent: int
    cores: int

    def memory_of(self, card: Card) -> int:
        return self.memory or card.memory * (self.percent or _WHOLE) // _WHOLE


@dataclass(eq=False)
class _Use:
    card: Card
    slots: int = 0
    memory: int = 0
    cores: int = 0

    def allocate(self, memory: int, cores: int) -> None:
        self.slots += 1
        self.memory += memory
        self.cores += cores

    def refusal(self, ask: _Ask) -> str:
        card = self.card
        if not card.healthy:
            return "is unhealthy"
        if self.slots >= card.slots:
            return "has no slot left"
        if (left := card.memory - self.memory) < ask.memory_of(card):
            return f"has {max(left, 0):,} MiB left of the {ask.memory_of(card):,} needed"
        # Even a container that asks for no cores gets none of a card whose cores are all taken.
        if card.cores - self.cores < ask.cores or 0 < card.cores <= self.cores:
            return f"has {max(card.cores - self.cores, 0)}% of its cores left"
        if ask.cores == card.cores == _WHOLE and self.slots:
            return "is in use, and the pod wants it alone"
        return ""


def resources_of(node: Node) -> tuple[str, ...]:
    """Those that this node gives out by card."""
    sharer = sharer_of(node)
    return NAMES[sharer] if sharer else ()


def free_cards(node: Node, occupants: Sequence[Pod]) -> int:
    """The cards that could take one more share, however small."""
    try:
        return sum(not use.refusal(_Ask(1, 1, 0, 0)) for use in _uses(node, occupants))
    except InvalidInput:
        return 0  # `limits` gives the reason.


def limits(pod: Pod, node: Node, occupants: Sequence[Pod], most: int) -> Iterator[Limit]:
    """Places copies of the pod on the node's cards until one fails, or `most` are placed."""
    sharer = sharer_of(node)
    if not (asks := _asks(pod, NAMES[sharer]) if sharer else []):
        return
    try:
        uses = _uses(node, occupants)
    except InvalidInput as error:
        yield Limit(0, FitCause.VGPU, str(error))
        return
    for placed in range(most):
        for ask in asks:
            if why := _place(pod, ask, uses):
                yield Limit(placed, FitCause.VGPU, why)
                return
    yield Limit(most, FitCause.VGPU, "")


def _asks(pod: Pod, names: Names) -> list[_Ask]:
    asked = ([int(c.resources.request(name)) for name in names] for c in pod.spec.containers)
    # A size with no number of cards is for one card.
    return [_Ask(each[0] or 1, *each[1:]) for each in asked if any(each)]


def _uses(node: Node, occupants: Sequence[Pod]) -> list[_Use]:
    uses = {card.id: _Use(card) for card in cards(node)}
    if sharer := sharer_of(node):
        for share in (share for pod in occupants for share in shares(pod, sharer)):
            # A MIG slice is named as its card, with its place in brackets.
            if use := uses.get(share.card.partition("[")[0]):
                use.allocate(share.memory, share.cores)
    return list(uses.values())


def _place(pod: Pod, ask: _Ask, uses: list[_Use]) -> str:
    """Takes the shares, or says why it cannot."""
    if ask.cards > len(uses) and not any(use.card.mode == "mig" for use in uses):
        return f"It has {count(len(uses), 'card')}, and a container needs {ask.cards} separate ones"
    candidates = list(uses)
    for taken in range(ask.cards):
        refusals = [_unwanted(pod, use.card) or use.refusal(ask) for use in candidates]
        usable = [use for use, why in zip(candidates, refusals, strict=True) if not why]
        if not usable:
            found = f"Only {taken} of {ask.cards} cards will do" if taken else "No card will do"
            return f"{found}: one {refusals[0]}" if refusals else found
        emptiest = max(usable, key=lambda use: use.card.memory - use.memory)
        emptiest.allocate(ask.memory_of(emptiest.card), ask.cores)
        if emptiest.card.mode != "mig":
            candidates.remove(emptiest)
    return ""


def _unwanted(pod: Pod, card: Card) -> str:
    """A pod's annotations may list the cards to use or to avoid, by a part of the type or by ID."""
    for suffix, known_as in (("gputype", card.type), ("gpuuuid", card.id)):
        for prefix, wanted in (("use", True), ("nouse", False)):
            key = f"nvidia.com/{prefix}-{suffix}"
            listed = [part.strip().upper() for part in pod.annotations.get(key, "").split(",")]
            is_listed = any(part in known_as.upper() for part in listed if part)
            if any(listed) and is_listed != wanted:
                return f"is ruled out by {key}"
    return ""
