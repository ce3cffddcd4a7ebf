"""What a rule may cost. A rule runs on every node, at every scan."""

from typing import NamedTuple

from opskit.detection.cel.syntax import MACROS, Expr
from opskit.errors import InvalidRule

MOST_STEPS = 20_000
"""As estimated when the rule is compiled."""
MOST_TURNS = 10_000
"""Of all its loops on one node. It is cel-cpp's own limit."""
_LONG = ("labels", "annotations", "images")
_ITEMS_IF_LONG = 100
_ITEMS_OTHERWISE = 10
_TESTS = ("==", "!=", "<", "<=", ">", ">=", "in", "&&", "||", "!")
_SIMPLER = "Nest fewer loops: `'key' in node.metadata.labels` needs none."


class OverBudget(BaseException):
    """No `Exception`, which cel-python would turn into a value and carry on with."""

    def __str__(self) -> str:
        return f"the rule's loops take over {MOST_TURNS:,} turns on this node. {_SIMPLER}"


class _Size(NamedTuple):
    items: int = 1
    """The turns of a loop over the value, or over anything inside it."""
    copies: int = 1
    """How many values were joined to make it. `x + x` doubles that."""
    is_flat: bool = False
    """It is one of the node's long collections, whose items hold nothing as long."""


def require_affordable(root: Expr) -> None:
    _Estimate().size_of(root, {}, 1)


class _Estimate:
    def __init__(self) -> None:
        self._steps = 0

    def size_of(self, expr: Expr, scope: dict[str, _Size], times: int) -> _Size:
        """`times` is how often the enclosing loops evaluate `expr`."""
        if expr.form == "method" and expr.text in MACROS:
            return self._loop(expr, scope, times)
        size = _size(expr, [self.size_of(part, scope, times) for part in expr.parts], scope)
        self._steps += times * size.copies
        if self._steps > MOST_STEPS:
            raise InvalidRule(
                f"The expression could take over {MOST_STEPS:,} steps on a node with "
                f"{_ITEMS_IF_LONG} labels. {_SIMPLER}"
            )
        return size

    def _loop(self, expr: Expr, scope: dict[str, _Size], times: int) -> _Size:
        items, variable, *bodies = expr.parts
        over = self.size_of(items, scope, times)
        # A list that is written out has as many turns as items, whatever is inside them.
        turns = len(items.parts) if items.form == "list" else over.items
        item = _Size(_ITEMS_OTHERWISE, over.copies) if over.is_flat else over
        inner = {**scope, variable.text: item}
        last = [self.size_of(body, inner, times * turns) for body in bodies][-1]
        if expr.text == "map":
            return _Size(max(over.items, last.items), last.copies)
        return over if expr.text == "filter" else _Size()


def _size(expr: Expr, parts: list[_Size], scope: dict[str, _Size]) -> _Size:
    if expr.form == "name":
        return scope.get(expr.text, _Size(_ITEMS_OTHERWISE))
    if expr.form in ("list", "map"):
        return _Size(max([len(parts), *(p.items for p in parts)]), sum(p.copies for p in parts))
    if not parts:
        return _Size()
    if (expr.form, expr.text) == ("operator", "+"):
        return _Size(sum(p.items for p in parts), sum(p.copies for p in parts))
    key = expr.text if expr.form == "select" else expr.parts[-1].plain_string
    if key in _LONG:
        return _Size(_ITEMS_IF_LONG, parts[0].copies, is_flat=True)
    if expr.text in _TESTS:
        return _Size()
    return _Size(max(p.items for p in parts), max(p.copies for p in parts))
