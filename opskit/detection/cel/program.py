"""A compiled expression, and the choice of engine for it."""

import contextlib
import functools
import re
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

import msgspec

from opskit.detection.cel.checker import compares_a_quantity
from opskit.detection.cel.cost import OverBudget, require_affordable
from opskit.detection.cel.native import Native
from opskit.detection.cel.projection import projector
from opskit.detection.cel.syntax import Expr, mistake
from opskit.errors import InvalidRule, RuleError
from opskit.model.decoding import Json, without_nulls

_LONGEST = 8192
_LOCK = threading.RLock()  # Both engines keep state in shared objects.
_STRING = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|//.*""")
_OPTIONAL = re.compile(r"\.\s*\?|\[\s*\?|\boptional\.")
_MISMATCHED = re.compile(r"(?i)no matching overload")
_CONVERT = (
    "an amount or a label is a string, and is compared with a number. Convert it, as in "
    "`int(node.status.allocatable['nvidia.com/gpu']) < 8`, and guard a key that may be missing "
    "with `in`."
)
# cel-python calls any text that it cannot convert an overflow.
_PLAINLY = {
    "return error for overflow": (
        "a text is not the number or time that it is converted to, or a number is too large. "
        "`int()` takes only digits, so not `512Gi`: test first with `.matches('^[0-9]+$')`."
    ),
    "invalid_argument": "a list has no item at that index. Test its `size()` first.",
    "modulus or divide by zero": "it divides by zero. Test the divisor first.",
}
# Go omits empty fields from a Node's JSON; NVCRE puts these back.
_DEFAULTS: dict[str, Json] = {
    "metadata": {"labels": {}, "annotations": {}},
    "spec": {"taints": [], "unschedulable": False},
    "status": {"capacity": {}, "allocatable": {}, "conditions": [], "addresses": []},
}


class Engine(Protocol):
    root: Expr

    def run(self, node: Json) -> bool | str: ...


class Program:
    """A `trusted` rule is known to be well typed, and so may run on the faster engine.

    A user's rule does not: cel-cpp finds `"8" == 8` false, where cel-python names the mistake.
    """

    def __init__(self, source: str, *, trusted: bool = False) -> None:
        if not isinstance(source, str) or not source.strip():
            raise InvalidRule("The expression is empty. Try `node.spec.unschedulable == true`.")
        if len(source) > _LONGEST:
            raise InvalidRule(f"The expression is over {_LONGEST} characters. Split the rule.")
        optional = _OPTIONAL.search(_STRING.sub(lambda m: " " * len(m[0]), source))
        with _LOCK:
            self._engine = (
                _optional(source, optional.start()) if optional else _plain(source, trusted)
            )
        require_affordable(self._engine.root)
        self.projectable = None if optional else self._engine.root
        """Its syntax tree, if that shows which fields it reads."""
        self._project = projector(self.projectable) if self.projectable else bytes
        self._remembered = functools.lru_cache(maxsize=8192)(self.evaluate)

    def matches(self, node: bytes) -> bool:
        result = self._remembered(self._project(node))
        if isinstance(result, str):
            raise RuleError(result)
        return result

    def evaluate(self, node: bytes) -> bool | str:
        """The result, or the reason that there is none. No projection, no memory."""
        document = as_document(node)
        try:
            with _LOCK:
                result = self._engine.run(document)
        except OverBudget as error:
            return str(error)
        return self._explained(result) if isinstance(result, str) else result

    def _explained(self, problem: str) -> str:
        if problem in _PLAINLY:
            return _PLAINLY[problem]
        if _MISMATCHED.search(problem) and compares_a_quantity(self._engine.root):
            return _CONVERT
        if _MISMATCHED.search(problem) or "CELEvalError" in problem:
            problem = "a field or key is missing, or has another type"
        return f"{problem[:200]}. Guard a field with has() and a key with `in`."


def sieve(programs: Sequence[Program]) -> Callable[[bytes], bool]:
    """A test of whether any of them matches a node or fails on it, which decodes it only once."""
    roots = [program.projectable for program in programs if program.projectable]
    project = projector(*roots) if len(roots) == len(programs) else bytes

    @functools.lru_cache(maxsize=1024)
    def catches(part: bytes) -> bool:
        try:
            return any(program.matches(part) for program in programs)
        except RuleError:
            return True

    return lambda node: catches(project(node))


def as_document(node: bytes) -> Json:
    document: Json = without_nulls(msgspec.json.decode(node))
    for section, defaults in _DEFAULTS.items():
        document[section] = defaults | document.get(section, {})
    return document


def _plain(source: str, trusted: bool) -> Engine:
    if trusted:
        with contextlib.suppress(ImportError):
            return Native(source, optional=False)
    from opskit.detection.cel.interpreted import Interpreted  # It takes over half a second.

    return Interpreted(source)


def _optional(source: str, offset: int) -> Engine:
    try:
        return Native(source, optional=True)
    except ImportError:
        raise mistake(
            source,
            offset,
            "Optional syntax needs opskit's `cel-native` extra. Or write `has(a.b) && a.b == x` "
            "for a field, and `'k' in m && m['k'] == x` for a key.",
        ) from None
