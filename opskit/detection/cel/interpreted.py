"""Rules on cel-python, which runs anywhere, with a bound on their time and memory."""

from collections.abc import Callable
from typing import Any

import celpy
from celpy.evaluation import Evaluator

from opskit.detection.cel.checker import check
from opskit.detection.cel.cost import MOST_TURNS, OverBudget
from opskit.detection.cel.syntax import mistake, reduce
from opskit.errors import InvalidRule
from opskit.model.decoding import Json


class Interpreted:
    def __init__(self, source: str) -> None:
        environment = celpy.Environment()
        try:
            self._tree = environment.compile(source)
            self.root = reduce(self._tree)
            check(source, self.root)
        except celpy.CELParseError as error:
            lines = source.split("\n")[: max((error.line or 1) - 1, 0)]
            offset = sum(len(line) + 1 for line in lines) + max((error.column or 1) - 1, 0)
            is_one_equals = source[offset : offset + 1] == "="
            advice = "Compare with ==." if is_one_equals else "Check quotes and brackets."
            raise mistake(source, offset, f"Syntax error. {advice}") from None
        except RecursionError:
            raise InvalidRule("The expression nests too deeply. Split the rule.") from None
        self._runner = environment.program(self._tree)

    def run(self, node: Json) -> bool | str:
        """The result, or the engine's reason that there is none."""
        evaluator = _Bounded(self._tree, self._runner.new_activation(), _Turns())
        try:
            result: Any = evaluator.evaluate({"node": celpy.json_to_cel(node)})
        except Exception as error:  # cel-python lets plain TypeErrors escape from macros.
            # It appends the whole activation, which is the node, to some messages.
            return (str(error.args[0]) if error.args else repr(error)).partition(" (in activ")[0]
        if isinstance(result, bool | celpy.celtypes.BoolType):
            return bool(result)
        return "the result is neither true nor false"


class _Turns:
    taken = 0

    def count_one(self) -> None:
        self.taken += 1
        if self.taken > MOST_TURNS:
            raise OverBudget


class _BriefError(celpy.CELEvalError):
    """Joining two errors quotes both, and the quoting doubles the text at each join."""

    def __repr__(self) -> str:
        return "CELEvalError"


class _Bounded(Evaluator):
    def __init__(self, tree: Any, activation: Any, turns: _Turns) -> None:
        super().__init__(tree, activation)
        self._turns = turns

    def sub_evaluator(self, ast: Any) -> Evaluator:
        return _Bounded(ast, self.activation, self._turns)

    def evaluate(self, context: Any = None) -> Any:
        self._turns.count_one()
        return super().evaluate(context)

    def visit_children(self, tree: Any) -> list[Any]:
        return list(map(_brief, super().visit_children(tree)))

    def build_ss_macro_eval(self, child: Any) -> Callable[[Any], Any]:
        """`exists` and `all` need only one error, so the later ones pass for the neutral value."""
        body = super().build_ss_macro_eval(child)
        neutral = celpy.celtypes.BoolType(child.children[1] == "all")
        failed = False

        def turn(item: Any) -> Any:
            nonlocal failed
            result = body(item)
            if isinstance(result, celpy.celtypes.BoolType):
                return result
            result = neutral if failed else result
            failed = True
            return result

        return turn


def _brief(value: Any) -> Any:
    is_error = type(value) is celpy.CELEvalError
    return _BriefError(*value.args[:1]) if is_error else value
