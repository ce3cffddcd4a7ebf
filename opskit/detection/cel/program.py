"""A compiled expression."""

import functools
import re
import threading
from collections.abc import Callable
from typing import Any

import celpy
import msgspec

from opskit.detection.cel.checker import check, compares_a_quantity
from opskit.detection.cel.projection import projector
from opskit.detection.cel.syntax import mistake, reduce
from opskit.errors import InvalidRule, RuleError
from opskit.model.decoding import Json, without_nulls

_LONGEST = 8192
_LOCK = threading.RLock()  # cel-python keeps its parser and its state in shared objects.
_STRING = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|//.*""")
_OPTIONAL = re.compile(r"\.\s*\?|\[\s*\?|\boptional\.")
_CONVERT = (
    "an amount or a label is a string, and is compared with a number. Convert it, as in "
    "`int(node.status.allocatable['nvidia.com/gpu']) < 8`, and guard a key that may be missing "
    "with `in`."
)
# Go omits empty fields from a Node's JSON; NVCRE puts these back.
_DEFAULTS: dict[str, Json] = {
    "metadata": {"labels": {}, "annotations": {}},
    "spec": {"taints": [], "unschedulable": False},
    "status": {"capacity": {}, "allocatable": {}, "conditions": [], "addresses": []},
}


class Program:
    def __init__(self, source: str) -> None:
        if not isinstance(source, str) or not source.strip():
            raise InvalidRule("The expression is empty. Try `node.spec.unschedulable == true`.")
        if len(source) > _LONGEST:
            raise InvalidRule(f"The expression is over {_LONGEST} characters. Split the rule.")
        self._project: Callable[[bytes], bytes] = bytes
        if optional := _OPTIONAL.search(_STRING.sub(lambda m: " " * len(m[0]), source)):
            self._run = _native(source, optional.start())
        else:
            self._run, self._project = _interpreted(source)
        self._remembered = functools.lru_cache(maxsize=8192)(self.evaluate)

    def matches(self, node: bytes) -> bool:
        result = self._remembered(self._project(node))
        if isinstance(result, str):
            raise RuleError(result)
        return result

    def evaluate(self, node: bytes) -> bool | str:
        """The result, or the reason that there is none. No projection, no memory."""
        document = without_nulls(msgspec.json.decode(node))
        for section, defaults in _DEFAULTS.items():
            document[section] = defaults | document.get(section, {})
        with _LOCK:
            return self._run(document)


def _interpreted(source: str) -> tuple[Callable[[Json], bool | str], Callable[[bytes], bytes]]:
    with _LOCK:
        environment = celpy.Environment()
        try:
            tree = environment.compile(source)
            root = reduce(tree)
            check(source, root)
        except celpy.CELParseError as error:
            lines = source.split("\n")[: max((error.line or 1) - 1, 0)]
            offset = sum(len(line) + 1 for line in lines) + max((error.column or 1) - 1, 0)
            is_one_equals = source[offset : offset + 1] == "="
            advice = "Compare with ==." if is_one_equals else "Check quotes and brackets."
            raise mistake(source, offset, f"Syntax error. {advice}") from None
        except RecursionError:
            raise InvalidRule("The expression nests too deeply. Split the rule.") from None
        program = environment.program(tree)

    def run(node: Json) -> bool | str:
        try:
            result: Any = program.evaluate({"node": celpy.json_to_cel(node)})
        except Exception as error:  # cel-python lets plain TypeErrors escape from macros.
            problem = str(error.args[0]) if error.args else repr(error)
            mismatched = "no matching overload" in problem and compares_a_quantity(root)
            return _CONVERT if mismatched else _explained(problem)
        if isinstance(result, bool | celpy.celtypes.BoolType):
            return bool(result)
        return _explained("the result is neither true nor false")

    return run, projector(root)


def _native(source: str, offset: int) -> Callable[[Json], bool | str]:
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_optional
    except ImportError:
        raise mistake(
            source,
            offset,
            "Optional syntax needs opskit's `cel-native` extra. Or write `has(a.b) && a.b == x` "
            "for a field, and `'k' in m && m['k'] == x` for a key.",
        ) from None
    node_type = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    environment = cel.NewEnv(variables={"node": node_type}, extensions=[ext_optional.ExtOptional()])
    try:
        program = environment.compile(source)
    except Exception as error:
        raise InvalidRule(f"The expression does not compile: {error}") from None
    if program.return_type() != cel.Type.BOOL:
        raise mistake(source, 0, "A rule must be true or false. Compare it, as in `... == true`.")

    def run(node: Json) -> bool | str:
        result = program.eval(data={"node": node}).value()
        return result if isinstance(result, bool) else _explained(str(result))

    return run


def _explained(problem: str) -> str:
    # cel-python appends the whole activation, which is the node, to some messages.
    problem = problem.partition(" (in activation")[0]
    if "CELEvalError" in problem or "no matching overload" in problem:
        problem = "a field or key is missing, or has another type"
    return f"{problem[:200]}. Guard a field with has() and a key with `in`."
