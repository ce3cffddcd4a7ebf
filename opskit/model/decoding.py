"""JSON to records: fast when the input is regular, forgiving when it is not, never with secrets."""

import functools
import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import force_setattr

from opskit.model.holds import Reservation
from opskit.model.kinds import R
from opskit.model.node import Node
from opskit.model.quantity import quantity

Json = dict[str, Any]

# Tools that apply manifests keep a copy of the object, env values included, in an annotation.
_SECRET_KEY = re.compile(
    r"last-?applied|/original|/applied$|secret|token|passw|credential|api[-_.]?key|private[-_.]key",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"(?i)\b(env|password|token|secret)\\?[\"']?\s*[:=]|://[^/\s]+:[^/\s]+@")
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_MOST_REPAIRS = 200


@functools.lru_cache(maxsize=8192)
def _is_secret(key: str, value: str) -> bool:
    if key.startswith("opskit.dev/"):  # A cordon's mark quotes its reason, which may say anything.
        return False
    return bool(_SECRET_KEY.search(key) or _SECRET_VALUE.search(value))


def without_secrets(annotations: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in annotations.items() if not _is_secret(key, value)}


@functools.cache
def _decoder(record: type[R]) -> msgspec.json.Decoder[R]:
    return msgspec.json.Decoder(record)


def decode(
    record: type[R], data: bytes | msgspec.Raw, report: Callable[[str], None] | None = None
) -> R:
    """One object. A field that cannot be read is dropped and reported; the object is kept."""
    try:
        found: R = _decoder(record).decode(data)
    except (msgspec.DecodeError, UnicodeError):  # Also text that was saved in a legacy encoding.
        text = bytes(data).decode(errors="replace")
        found, data = _repair(record, msgspec.json.decode(text), report)
    meta = found.metadata
    secrets = False
    if meta.annotations:
        safe = without_secrets(meta.annotations)
        secrets = len(safe) != len(meta.annotations)
        force_setattr(meta, "annotations", safe)
    if isinstance(found, Reservation):  # Its template is a copy of a pod, annotations and all.
        inner = found.spec.template.metadata
        if inner.annotations:
            force_setattr(inner, "annotations", without_secrets(inner.annotations))
    if isinstance(found, Node):
        if not (data := bytes(data).strip()).isascii():
            data = data.decode(errors="replace").encode()
        if secrets:
            whole = msgspec.json.decode(data)
            whole["metadata"]["annotations"] = meta.annotations
            data = msgspec.json.encode(whole)
        if data.startswith(b'{"metadata"'):  # A list leaves out the type, which a watch gives.
            data = b'{"kind":"Node","apiVersion":"v1",' + data[1:]
        force_setattr(found, "json", data)
        _drop_bad_quantities(found, report)
    return found


def from_json(record: type[R], value: Json) -> R:
    return decode(record, msgspec.json.encode(value))


def _drop_bad_quantities(node: Node, report: Callable[[str], None] | None) -> None:
    for amounts in (node.status.capacity, node.status.allocatable):
        for name, amount in list(amounts.items()):
            try:
                quantity(amount)
            except ValueError:
                del amounts[name]
                if report:
                    report(f"Node {node.name}: ignored {name}, since {amount!r} is no quantity")


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value


def _repair(record: type[R], value: Json, report: Callable[[str], None] | None) -> tuple[R, bytes]:
    value = without_nulls(value)
    dropped = []
    for _ in range(_MOST_REPAIRS):
        try:
            found = msgspec.convert(value, record, strict=False)
            break
        except msgspec.ValidationError as error:
            if not _mend(value, error):
                dropped.append(str(error).replace(" - at", " at"))
    else:
        raise msgspec.ValidationError(f"more than {_MOST_REPAIRS} fields are unreadable")
    if dropped and report:
        report(f"{record.__name__} {found.key}: ignored a field ({'; '.join(dropped[:3])})")
    return found, msgspec.json.encode(value)


def _mend(value: Json, error: msgspec.ValidationError) -> bool:
    """Fix the field that the error points at, or remove it and return False."""
    problem, _, path = str(error).rpartition(" - at ")
    steps = [name or int(index) for name, index in _PATH_STEP.findall(path)]
    if not steps:
        raise error
    parent: Any = value
    for step in steps[:-1]:
        parent = parent[step]
    bad = parent[steps[-1]]
    if "[...]" in path and isinstance(bad, dict):
        parent[steps[-1]] = {k: _text(v) for k, v in bad.items() if not isinstance(v, dict | list)}
        return len(parent[steps[-1]]) == len(bad)
    if problem.startswith("Expected `str`") and not isinstance(bad, dict | list):
        # Unquoted YAML: `status: True` is the condition status "True".
        parent[steps[-1]] = str(bad)
        return True
    del parent[steps[-1]]
    return False


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
