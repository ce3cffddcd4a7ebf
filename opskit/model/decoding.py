"""JSON to records, never with secrets."""

import contextlib
import functools
import re
from typing import Any

import msgspec
import msgspec.inspect as mi
from msgspec.structs import force_setattr

from opskit.errors import Unavailable, Unreachable
from opskit.model.holds import Reservation
from opskit.model.kinds import R
from opskit.model.node import Node

Json = dict[str, Any]

# Tools that apply manifests keep a copy of the object, env values included, in an annotation.
_SECRET_KEY = re.compile(
    r"last-?applied|/original|/applied$|secret|token|passw|credential|api[-_.]?key|private[-_.]key",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"(?i)(\benv|(\b|_)(password|token|secret))\\?[\"']?\s*[:=]|://[^/\s]+:[^/\s]+@"
)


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


def decode(record: type[R], data: bytes | msgspec.Raw) -> R:
    """One object from an API server. Raises `Unavailable` if a field has a form unknown to us."""
    with contextlib.suppress(msgspec.DecodeError):
        return decode_exactly(record, data)
    try:
        value = canonical(record, msgspec.json.decode(data, type=Json))
    except msgspec.DecodeError:
        raise Unreachable(
            f"The answer is not a {record.__name__}. Check that the kubeconfig's server "
            "is the API server and not a login page or proxy."
        ) from None
    try:
        return from_canonical(record, value)
    except msgspec.ValidationError as error:
        raise Unavailable(
            f"opskit cannot read the {record.__name__} {_name_in(value)}: {error}. Correct that "
            "field, or upgrade opskit if its schema is new."
        ) from None


def decode_exactly(record: type[R], data: bytes | str | msgspec.Raw) -> R:
    """Raises `msgspec.DecodeError` unless every field has the record's own type."""
    found: R = _decoder(record).decode(data)
    return _finished(found, data)


def from_canonical(record: type[R], value: Json) -> R:
    """Raises `msgspec.ValidationError` for a field that cannot be read."""
    return _finished(msgspec.convert(value, record, strict=False), msgspec.json.encode(value))


def from_json(record: type[R], value: Json) -> R:
    return decode(record, msgspec.json.encode(value))


def _finished(found: R, data: bytes | str | msgspec.Raw) -> R:
    """With its secrets taken out and, for a node, its whole JSON put in."""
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
        data = (data.encode() if isinstance(data, str) else bytes(data)).strip()
        if secrets:
            whole = msgspec.json.decode(data)
            whole["metadata"]["annotations"] = meta.annotations
            data = msgspec.json.encode(whole)
        if data.startswith(b'{"metadata"'):  # A list leaves out the type, which a watch gives.
            data = b'{"kind":"Node","apiVersion":"v1",' + data[1:]
        force_setattr(found, "json", data)
    return found


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value


def canonical(record: type[R], value: Json) -> Json:
    """In one of the spellings that the API allows: null is absent, and a quantity of 8 is "8"."""
    return dict(_with_text(without_nulls(value), _type_of(record)))


@functools.cache
def _type_of(record: type) -> mi.Type:
    return mi.type_info(record)


def _with_text(value: Any, wanted: mi.Type) -> Any:
    match wanted, value:
        case mi.StrType(), int() | float():
            return str(value)  # An unquoted `status: true` is the condition status "True".
        case mi.UnionType(), _:
            return _with_text(value, wanted.types[0])
        case mi.StructType(), dict():
            for field in wanted.fields:
                if field.encode_name in value:
                    value[field.encode_name] = _with_text(value[field.encode_name], field.type)
        case mi.VarTupleType(), list():
            return [_with_text(item, wanted.item_type) for item in value]
        case mi.DictType(value_type=mi.StrType()), dict():
            return {key: _map_text(item) for key, item in value.items()}
        case mi.DictType(), dict():
            return {key: _with_text(item, wanted.value_type) for key, item in value.items()}
    return value


def _map_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int | float) else value


def _name_in(value: Json) -> str:
    match value:
        case {"metadata": {"namespace": namespace, "name": name}}:
            return f"{namespace}/{name}"
        case {"metadata": {"name": name}}:
            return str(name)
    return "that has no name"
