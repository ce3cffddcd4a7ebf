"""Rules on cel-cpp, which starts and runs many times as fast as cel-python."""

import functools
from typing import Any

from google.protobuf.message import DecodeError

from opskit.detection.cel import wire_pb2 as wire
from opskit.detection.cel.cost import OverBudget
from opskit.detection.cel.syntax import Expr, mistake
from opskit.errors import InvalidRule
from opskit.model.decoding import Json

_OPERATORS = {"@in": "in", "_[_]": "[]", "_?_:_": "?:", "-_": "neg"}
_NO_PLACE = 0


class Native:
    """Raises `ImportError` on a platform that the engine is not built for."""

    def __init__(self, source: str, *, optional: bool) -> None:
        from cel_expr_python import cel

        try:
            self._program = _environment(optional).compile(source)
        except Exception as error:  # The binding has no error class of its own.
            raise InvalidRule(f"The expression does not compile: {error}") from None
        if self._program.return_type() != cel.Type.BOOL:
            raise mistake(source, 0, "A rule must be true or false. Compare it: `... == true`.")
        try:
            self.root = _reduce(wire.Envelope.FromString(self._program.serialize()).value.expr)
        except DecodeError:
            raise InvalidRule("The expression nests too deeply. Split the rule.") from None

    def run(self, node: Json) -> bool | str:
        """The result, or the engine's reason that there is none."""
        try:
            result = self._program.eval(data={"node": node}).value()
        except RuntimeError as error:
            if "Iteration budget" in str(error):
                raise OverBudget from None
            result = error
        return result if isinstance(result, bool) else str(result)


@functools.cache
def _environment(optional: bool) -> Any:
    from cel_expr_python import cel

    extensions = []
    if optional:
        from cel_expr_python.ext import ext_optional

        extensions.append(ext_optional.ExtOptional())
    node = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    return cel.NewEnv(variables={"node": node}, extensions=extensions)


def _reduce(expr: wire.Expr) -> Expr:
    match expr.WhichOneof("form"):
        case "name":
            return _expr("name", expr.name.name)
        case "select":
            field = _expr("select", expr.select.field, _reduce(expr.select.operand))
            return _expr("function", "has", field) if expr.select.test_only else field
        case "call":
            return _call(expr.call)
        case "list":
            return _expr("list", "", *map(_reduce, expr.list.items))
        case "map":
            pairs = ((entry.key, entry.value) for entry in expr.map.entries)
            return _expr("map", "", *(_reduce(part) for pair in pairs for part in pair))
        case "loop":
            return _macro(expr.loop)
    # Of a constant, only a string's value matters here.
    return _expr("literal", f"'{expr.constant.text}'" if expr.constant.HasField("text") else "0")


def _call(call: wire.Call) -> Expr:
    name = call.function
    parts = [_reduce(each) for each in call.args]
    if call.HasField("target"):
        return _expr("method", name, _reduce(call.target), *parts)
    if name[0].isalpha():
        return _expr("function", name, *parts)
    return _expr("operator", _OPERATORS.get(name, name.strip("_")), *parts)


def _macro(loop: wire.Loop) -> Expr:
    """The engine has expanded each macro into a loop. Its step tells which it was."""
    items = _reduce(loop.items)
    variable = _expr("name", loop.variable)
    step = _reduce(loop.step)
    if step.text in ("||", "&&"):
        return _expr("method", "exists", items, variable, step.parts[1])
    if step.text == "+":
        return _expr("method", "map", items, variable, *step.parts[1].parts)
    if step.text == "?:":
        condition = step.parts[0]
        added = step.parts[1].parts[1]
        if added.form != "list":
            return _expr("method", "exists_one", items, variable, condition)
        if added.parts == (variable,):
            return _expr("method", "filter", items, variable, condition)
        return _expr("method", "map", items, variable, condition, *added.parts)
    # optMap and its kin only give a value a name.
    value = _expr("list", "", _reduce(loop.start))
    return _expr("method", "map", value, _expr("name", loop.total), _reduce(loop.result))


def _expr(form: str, text: str, *parts: Expr) -> Expr:
    return Expr(form, text, parts, _NO_PLACE)
