"""One saved object to a record. A field that cannot be read is dropped, and the object is kept."""

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from opskit.cluster.importers.snake_case import camel_case, is_snake_case
from opskit.model.decoding import Json, canonical, decode_exactly, from_canonical
from opskit.model.kinds import R
from opskit.model.node import Node
from opskit.model.quantity import quantity

Note = Callable[[str], None]
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_MOST_REPAIRS = 200


def read_object(record: type[R], data: bytes | msgspec.Raw, note: Note) -> R:
    """Raises `msgspec.DecodeError` if too little of it can be read."""
    text = str(data, "utf-8", "replace")
    if is_snake_case(text):
        text = msgspec.json.encode(camel_case(msgspec.json.decode(text))).decode()
    try:
        found = decode_exactly(record, text)
    except msgspec.ValidationError:
        found = _repaired(record, text, note)
    if isinstance(found, Node):
        _drop_bad_quantities(found, note)
    return found


def from_mapping(record: type[R], value: Mapping[str, Any]) -> R:
    """An object that a caller wrote or parsed. What is dropped is named in a warning."""
    return read_object(record, msgspec.json.encode(dict(value)), warnings.warn)


def _repaired(record: type[R], text: str, note: Note) -> R:
    value = msgspec.json.decode(text, type=Json)
    value = canonical(record, value)
    dropped = []
    for _ in range(_MOST_REPAIRS):
        try:
            found = from_canonical(record, value)
            break
        except msgspec.ValidationError as error:
            _drop_field(value, error)
            dropped.append(str(error).replace(" - at", " at"))
    else:
        raise msgspec.ValidationError(f"more than {_MOST_REPAIRS} fields are unreadable")
    if dropped:
        note(f"{record.__name__} {found.key}: ignored a field ({'; '.join(dropped[:3])})")
    return found


def _drop_field(value: Json, error: msgspec.ValidationError) -> None:
    # msgspec writes `[...]` for a map's key, so a path is followed no further than its map.
    path, in_map, _ = str(error).rpartition(" - at ")[2].partition("[...]")
    steps = [name or int(index) for name, index in _PATH_STEP.findall(path)]
    if not steps:
        raise error
    parent: Any = value
    for step in steps[:-1]:
        parent = parent[step]
    bad = parent[steps[-1]]
    texts = {key: item for key, item in bad.items() if isinstance(item, str)} if in_map else {}
    if texts and texts != bad:
        parent[steps[-1]] = texts
    else:
        del parent[steps[-1]]


def _drop_bad_quantities(node: Node, note: Note) -> None:
    for amounts in (node.status.capacity, node.status.allocatable):
        for name, amount in list(amounts.items()):
            try:
                quantity(amount)
            except ValueError:
                del amounts[name]
                note(f"Node {node.name}: ignored {name}, since {amount!r} is no quantity")
