"""The part of a Node that an expression can read.

Thousands of nodes differ in names and timestamps but agree on the few fields that a rule looks at,
so a result can be remembered by that projection.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from opskit.detection.cel.syntax import MACROS, Expr


@dataclass
class _Reads:
    whole: bool = False
    fields: dict[str, "_Reads"] = field(default_factory=dict)
    each: "_Reads | None" = None

    def member(self, name: str) -> "_Reads":
        return self.fields.setdefault(name, _Reads())

    def element(self) -> "_Reads":
        self.each = self.each or _Reads()
        return self.each


Scope = dict[str, _Reads | None]


def projector(*roots: Expr) -> Callable[[bytes], bytes]:
    """A function from a Node's JSON to JSON on which each expression gives the same result."""
    node = _Reads()
    for root in roots:
        _use(root, {"node": node})
    decode = msgspec.json.Decoder(_schema(node)).decode
    encode = msgspec.json.Encoder().encode

    def project(whole: bytes) -> bytes:
        try:
            return encode(decode(whole))
        except msgspec.ValidationError:  # The rule assumed another shape, such as a map for a list.
            return whole

    return project


def _use(expr: Expr, scope: Scope) -> None:
    """The value of `expr` is consumed in a way that may depend on all of it."""
    if reads := _path(expr, scope):
        reads.whole = True


def _path(expr: Expr, scope: Scope) -> _Reads | None:
    """Record what `expr` reads. If its value is itself a part of the node, return that part."""
    parts = expr.parts
    match expr.form, expr.text:
        case "name", name:
            return scope.get(name)
        case "select", name:
            reads = _path(parts[0], scope)
            return reads and reads.member(name)
        case "operator", "[]" if (key := parts[1].plain_string) is not None:
            reads = _path(parts[0], scope)
            return reads and reads.member(key)
        case "operator", "in" if (key := parts[0].plain_string) is not None:
            if reads := _path(parts[1], scope):
                reads.member(key).whole = True
        case "function" | "method", "size":
            if reads := _path(parts[0], scope):
                reads.element()
        case "method", name if name in MACROS:
            reads = _path(parts[0], scope)
            inner = {**scope, parts[1].text: reads and reads.element()}
            for body in parts[2:]:
                _use(body, inner)
            return reads if name == "filter" else None
        case _:
            for part in parts:
                _use(part, scope)
    return None


def _schema(reads: _Reads) -> Any:
    if reads.whole or bool(reads.fields) == bool(reads.each):
        return Any
    if reads.each:
        return list[_schema(reads.each)] | dict[str, Any] | str  # type: ignore[misc]
    if not all(name.isprintable() for name in reads.fields):
        return Any
    names = {f"f{i}": name for i, name in enumerate(reads.fields)}
    fields = [(f, _schema(reads.fields[name]) | None, None) for f, name in names.items()]
    return msgspec.defstruct("Part", fields, rename=names, omit_defaults=True, gc=False)
