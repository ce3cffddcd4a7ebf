"""The physical cards behind HAMi's and Volcano's vGPUs, which only annotations tell of.

Such a node advertises a GPU for each slot of each card, so ten may be one card.
"""

import functools
from enum import Enum

import msgspec
from msgspec import field

from opskit.errors import InvalidInput
from opskit.model.base import Record, Resource


class Sharer(Enum):
    """Who divides the cards: the annotation of its nodes, and that of its pods."""

    HAMI = ("hami.io/node-nvidia-register", "hami.io/vgpu-devices-allocated")
    VOLCANO = ("volcano.sh/node-vgpu-register", "volcano.sh/vgpu-ids-new")

    def __init__(self, register: str, allocated: str) -> None:
        self.register = register
        self.allocated = allocated


class Card(Record, frozen=True):
    # HAMi's JSON leaves out what is zero or false, so these defaults are part of the format.
    id: str
    slots: int = field(default=0, name="count")
    """How many containers may share it."""
    memory: int = field(default=0, name="devmem")
    """In MiB."""
    cores: int = field(default=0, name="devcore")
    """In percent of the card. Above 100 where a site oversells."""
    type: str = ""
    healthy: bool = field(default=False, name="health")
    mode: str = ""
    """With "mig", one card can give a container several GPUs."""


class CardShare(Record, frozen=True):
    """What one container holds of one card."""

    card: str
    memory: int
    cores: int


def sharer_of(node: Resource) -> Sharer | None:
    return next((each for each in Sharer if each.register in node.annotations), None)


def cards(node: Resource) -> tuple[Card, ...]:
    """Empty if the node shares no cards. Raises `InvalidInput` if its annotation is garbled."""
    if not (sharer := sharer_of(node)):
        return ()
    try:
        return _cards(node.annotations[sharer.register])
    except (ValueError, msgspec.DecodeError):
        raise InvalidInput(
            f"The annotation {sharer.register} of {node.name} cannot be read. "
            "See the log of its device plugin."
        ) from None


def shares(pod: Resource, sharer: Sharer) -> tuple[CardShare, ...]:
    """What the scheduler gave the pod. Raises `InvalidInput` if its annotation is garbled."""
    entries = pod.annotations.get(sharer.allocated, "").replace(";", ":").split(":")
    try:
        fields = (entry.split(",") for entry in entries if entry)
        return tuple(
            CardShare(card, int(memory), int(cores)) for card, _, memory, cores, *_ in fields
        )
    except ValueError:
        raise InvalidInput(
            f"The annotation {sharer.allocated} of {pod.key} cannot be read. "
            "See the log of its scheduler."
        ) from None


@functools.lru_cache(maxsize=8192)
def _cards(text: str) -> tuple[Card, ...]:
    if text.lstrip().startswith("["):
        return msgspec.json.decode(text, type=tuple[Card, ...])
    return tuple(_card(entry.split(",")) for entry in text.strip().split(":") if entry)


def _card(fields: list[str]) -> Card:
    match fields:
        case [id_, slots, memory, cores, type_, _numa, health, *rest]:
            mode = rest[1] if len(rest) > 1 else ""
        case [id_, slots, memory, type_, health, *rest]:  # Volcano's has no cores.
            cores = "100"
            mode = "".join(rest)
        case _:
            raise ValueError(fields)
    if health not in ("true", "false"):
        raise ValueError(health)
    return Card(id_, int(slots), int(memory), int(cores), type_, health == "true", mode)
