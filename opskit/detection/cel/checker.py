"""The type checker that cel-python lacks: names, functions, operands and the result."""

import re

import re2

from opskit.detection.cel.syntax import MACROS, Expr, mistake
from opskit.errors import did_you_mean

_TYPE_NAMES = (
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "type",
    "uint",
)
_CONVERSIONS = ("bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "uint")
_GETTERS = "Date DayOfMonth DayOfWeek DayOfYear FullYear Hours Milliseconds Minutes Month Seconds"
# By name: the result type, and the allowed numbers of operands, the receiver included.
_FUNCTIONS = {
    **{name: (name, (1,)) for name in (*_CONVERSIONS, "type")},
    "size": ("int", (1,)),
    "matches": ("bool", (2,)),
    "has": ("bool", (1,)),
}
_METHODS = {
    **dict.fromkeys(("contains", "startsWith", "endsWith", "matches"), ("bool", (2,))),
    **{f"get{name}": ("int", (1, 2)) for name in _GETTERS.split()},
    **{name: ("bool", tuple(n + 1 for n in counts)) for name, counts in MACROS.items()},
    "size": ("int", (1,)),
}
_NUMBERS = {"int", "uint", "double"}
_RE2_QUIET = re2.Options()
_RE2_QUIET.log_errors = False


def check(source: str, root: Expr) -> None:
    result = _Checker(source).type_of(root, {"node": "map"})
    if result != "bool":
        found = "has no fixed type" if result == "dyn" else f"is of type {result}"
        problem = (
            f"A rule must be true or false, but this {found}. Compare it, as in `... == true`."
        )
        raise mistake(source, root.offset, problem)


def compares_a_quantity(expr: Expr) -> bool:
    """Whether it holds a node's amount of something, which is a string, against a number."""
    if expr.form == "operator" and expr.text in ("<", "<=", ">", ">=", "==", "!="):
        numbers = [
            p for p in expr.parts if p.form == "literal" and _literal_type(p.text) in _NUMBERS
        ]
        if numbers and any(map(_is_a_quantity, expr.parts)):
            return True
    return any(map(compares_a_quantity, expr.parts))


def _is_a_quantity(expr: Expr) -> bool:
    is_an_item = expr.form == "select" or (expr.form, expr.text) == ("operator", "[]")
    return is_an_item and expr.parts[0].text in ("allocatable", "capacity", "labels")


class _Checker:
    def __init__(self, source: str) -> None:
        self._source = source

    def type_of(self, expr: Expr, scope: dict[str, str]) -> str:
        if expr.form == "literal":
            return _literal_type(expr.text)
        if expr.form == "name":
            if expr.text in scope or expr.text in _TYPE_NAMES:
                return scope.get(expr.text, "type")
            hint = did_you_mean(expr.text, scope) or " The only variable is `node`."
            raise self._at(expr, f"Unknown name {expr.text!r}.{hint}")
        if expr.form in ("function", "method"):
            return self._call(expr, scope)
        types = [self.type_of(part, scope) for part in expr.parts]
        if expr.form == "operator":
            return self._operator(expr, types)
        if expr.form == "select":
            self._need(expr.parts[0], types[0], "map")
            return "dyn"
        return expr.form

    def _call(self, expr: Expr, scope: dict[str, str]) -> str:
        known = _FUNCTIONS if expr.form == "function" else _METHODS
        if expr.text not in known:
            hint = did_you_mean(expr.text, known) or " Only CEL's standard library is available."
            raise self._at(expr, f"Unknown function {expr.text!r}.{hint}")
        result, counts = known[expr.text]
        if len(expr.parts) not in counts:
            raise self._at(expr, f"{expr.text}() has the wrong number of arguments.")
        if expr.text in MACROS:
            return self._macro(expr, scope)
        if expr.text == "has" and expr.parts[0].form != "select":
            raise self._at(expr, "has() takes a field, as in has(a.b). For a key use `'b' in a`.")
        types = [self.type_of(part, scope) for part in expr.parts]
        if result == "bool" and len(types) == 2:
            for part, found in zip(expr.parts, types, strict=True):
                self._need(part, found, "string")
        if expr.text == "matches" and (pattern := expr.parts[1].plain_string) is not None:
            try:
                re2.compile(pattern, _RE2_QUIET)
            except re2.error:
                raise self._at(expr.parts[1], "This is not a valid RE2 pattern.") from None
        return result

    def _macro(self, expr: Expr, scope: dict[str, str]) -> str:
        items, variable, *bodies = expr.parts
        self._need(items, self.type_of(items, scope), "list", "map")
        if variable.form != "name":
            raise self._at(variable, f"{expr.text}() takes a variable name first.")
        types = [self.type_of(body, {**scope, variable.text: "dyn"}) for body in bodies]
        if expr.text != "map" or len(bodies) == 2:
            self._need(bodies[0], types[0], "bool")
        return "list" if expr.text in ("map", "filter") else "bool"

    def _operator(self, expr: Expr, types: list[str]) -> str:
        known = set(types) - {"dyn", "null"}
        match expr.text:
            case "&&" | "||" | "!":
                for part, found in zip(expr.parts, types, strict=True):
                    self._need(part, found, "bool")
                return "bool"
            case "?:":
                self._need(expr.parts[0], types[0], "bool")
                return types[1] if types[1] == types[2] else "dyn"
            case "in":
                self._need(expr.parts[1], types[1], "list", "map")
                return "bool"
            case "==" | "!=" | "<" | "<=" | ">" | ">=":
                if len(known) > 1 and not known <= _NUMBERS:
                    raise self._at(expr, f"Cannot compare {types[0]} with {types[1]}. Convert one.")
                return "bool"
            case "[]":
                return "dyn"
        return known.pop() if len(known) == 1 and not known & {"timestamp", "duration"} else "dyn"

    def _need(self, expr: Expr, found: str, *wanted: str) -> None:
        if found not in (*wanted, "dyn"):
            raise self._at(expr, f"Expected {' or '.join(wanted)} here, but found {found}.")

    def _at(self, expr: Expr, problem: str) -> Exception:
        return mistake(self._source, expr.offset, problem)


def _literal_type(text: str) -> str:
    if text[-1] in "'\"":
        return "bytes" if text[0] in "bB" else "string"
    if text in ("true", "false", "null"):
        return "null" if text == "null" else "bool"
    if text[-1] in "uU":
        return "uint"
    return "int" if re.fullmatch(r"-?(0x[0-9a-fA-F]+|\d+)", text) else "double"
