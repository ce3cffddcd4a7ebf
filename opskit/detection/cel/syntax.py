"""The few shapes that checking, costing and projection need, and cel-python's tree as those."""

from dataclasses import dataclass
from typing import Any

from opskit.errors import InvalidRule

MACROS = {"exists": (2,), "all": (2,), "exists_one": (2,), "filter": (2,), "map": (2, 3)}
_OPERATORS = {
    "relation_lt": "<",
    "relation_le": "<=",
    "relation_gt": ">",
    "relation_ge": ">=",
    "relation_eq": "==",
    "relation_ne": "!=",
    "relation_in": "in",
    "addition_add": "+",
    "addition_sub": "-",
    "multiplication_mul": "*",
    "multiplication_div": "/",
    "multiplication_mod": "%",
    "unary_not": "!",
    "unary_neg": "neg",
    "conditionalor": "||",
    "conditionaland": "&&",
    "expr": "?:",
    "member_index": "[]",
}


@dataclass(frozen=True)
class Expr:
    form: str
    """One of name, literal, select, operator, function, method, list and map."""
    text: str
    """The name, the literal's source, the field, the operator or the function."""
    parts: tuple["Expr", ...]
    offset: int

    @property
    def plain_string(self) -> str | None:
        """The value of a string literal that needs no unescaping."""
        inner = self.text[1:-1]
        simple = self.form == "literal" and self.text[0] in "'\"" and not set(inner) & set("\\'\"")
        return inner if simple else None


def mistake(source: str, offset: int, problem: str) -> InvalidRule:
    """An error that quotes the line and points at the place."""
    before = source[:offset].split("\n")
    line = source.split("\n")[len(before) - 1]
    column = len(before[-1])
    return InvalidRule(
        f"{problem}\n  line {len(before)}, column {column + 1}:\n  {line}\n  {' ' * column}^"
    )


def reduce(tree: Any) -> Expr:
    rule = str(tree.data)
    children = [child for child in tree.children if child is not None]
    offset = getattr(tree.meta, "start_pos", 0)
    match rule:
        case "literal" | "ident" | "dot_ident":
            form = "literal" if rule == "literal" else "name"
            return Expr(form, str(children[0]), (), offset)
        case "member_dot":
            return Expr("select", str(children[1]), (reduce(children[0]),), children[1].start_pos)
        case "member_dot_arg":
            parts = (reduce(children[0]), *_items(children[2:]))
            return Expr("method", str(children[1]), parts, children[1].start_pos)
        case "ident_arg" | "dot_ident_arg":
            return Expr("function", str(children[0]), _items(children[1:]), offset)
        case "list_lit" | "map_lit":
            return Expr(rule.removesuffix("_lit"), "", _items(children), offset)
        case "member_object":
            return Expr("function", "{}", (), offset)
    if len(children) == 1:
        return reduce(children[0])
    if rule in _OPERATORS:
        return Expr("operator", _OPERATORS[rule], tuple(map(reduce, children)), offset)
    head, last = children
    return Expr("operator", _OPERATORS[head.data], (*_items([head]), reduce(last)), offset)


def _items(lists: list[Any]) -> tuple[Expr, ...]:
    return tuple(reduce(item) for found in lists for item in found.children)
