"""Rule packs: CEL rules in a YAML file that a team can share."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from opskit.detection.cel.program import Program, sieve
from opskit.detection.detector import DetectionResult, Evidence, MatchedEvidence, as_node, compiled
from opskit.detection.gpu_faults import REPAIRS, read_fault
from opskit.errors import InvalidRule, RuleError
from opskit.model.node import Node
from opskit.model.quantity import holds_gpus
from opskit.support.packaged import packaged
from opskit.support.strict import Strict, convert, read_text
from opskit.support.yaml_text import versioned_document

FORMAT = 1


class Examples(Strict, frozen=True):
    match: tuple[dict[str, Any], ...] = ()
    no_match: tuple[dict[str, Any], ...] = ()


class Rule(Strict, frozen=True):
    name: str
    expression: str
    severity: Literal["failed", "warning"] = "failed"
    reason: str = "CELExpressionMatched"
    message: str = ""
    action: Literal["by-xid", "none", "gpu-reset", "reboot", "inspect", "terminate"] = "inspect"
    """"by-xid" takes the repair from the XID, and makes an application's XID a mere warning."""
    examples: Examples = Examples()

    def _program(self) -> Program:
        return compiled(self.expression)

    def validate(self) -> None:
        try:
            program = self._program()
            for key, wanted in (("match", True), ("no_match", False)):
                for number, example in enumerate(getattr(self.examples, key), start=1):
                    if program.matches(as_node(example).json) != wanted:
                        raise InvalidRule(
                            f"example {number} under `{key}` gives {str(not wanted).lower()}. "
                            "Correct the expression or the example."
                        )
        except (InvalidRule, RuleError) as error:
            raise InvalidRule(f"Rule {self.name!r}: {error}") from None

    def detect(self, node: Node | Mapping[str, Any]) -> DetectionResult:
        node = as_node(node)
        if not self._program().matches(node.json):
            return DetectionResult(False, node.name)
        evidence = self._evidence(node)
        failed = self.severity == "failed"
        action = str(self.action)
        message = self.message or f"Rule {self.name} matches"
        if action == "by-xid":
            faults = [(e, read_fault(e.text)) for e in evidence]
            failed = failed and (not faults or any(fault.hardware for _, fault in faults))
            faults = [(e, fault) for e, fault in faults if fault.hardware] or faults
            evidence = tuple(e for e, _ in faults)
            repairs = (fault.repair for _, fault in faults if fault.repair)
            action = max(repairs, key=REPAIRS.index, default="inspect")
            message = ", ".join(dict.fromkeys(f.summary for _, f in faults if f.xids)) or message
        return DetectionResult(
            failed, node.name, self.reason, message, not failed, action, evidence
        )

    def names(self, condition_type: str) -> bool:
        """Whether the expression spells out this type of condition."""
        return any(f"{quote}{condition_type}{quote}" in self.expression for quote in "'\"")

    def reacts_to(self, condition_type: str, status: str) -> bool:
        """Whether this type of condition alone can make it match: as it is, True or False."""

        def matches(*conditions: dict[str, str]) -> bool:
            node = {"metadata": {"name": "n"}, "status": {"conditions": conditions}}
            try:
                return self._program().matches(msgspec.json.encode(node))
            except RuleError:
                return False

        blank = {"type": condition_type, "reason": "", "message": ""}
        statuses = {status, "True", "False"}
        return any(matches(blank | {"status": each}) for each in statuses) and not matches()

    def _evidence(self, node: Node) -> tuple[Evidence, ...]:
        """The conditions and taints that alone make the rule match. They say what, and when."""
        whole = msgspec.json.decode(node.json)
        status = whole.get("status") or {}
        spec = whole.get("spec") or {}

        def matches(conditions: list[object], taints: list[object]) -> bool:
            parts = {
                "status": status | {"conditions": conditions},
                "spec": spec | {"taints": taints},
            }
            try:
                return self._program().matches(msgspec.json.encode(whole | parts))
            except RuleError:
                return False

        if matches([], []):
            return ()
        conditions = zip(node.status.conditions, status.get("conditions") or [], strict=False)
        taints = zip(node.spec.taints, spec.get("taints") or [], strict=False)
        return (
            *(
                MatchedEvidence(
                    f"{c.type}={c.status} {c.reason}: {c.message}".rstrip(": "),
                    c.last_transition_time,
                    f"{c.type}={c.status}",
                )
                for c, raw in conditions
                if matches([raw], [])
            ),
            *(
                MatchedEvidence(
                    f"Taint {t.key}={t.value}:{t.effect}", t.time_added, f"{t.key}={t.value}"
                )
                for t, raw in taints
                if matches([], [raw])
            ),
        )


class BuiltinRule(Rule, frozen=True):
    def _program(self) -> Program:
        return compiled(self.expression, trusted=True)

    def _evidence(self, node: Node) -> tuple[Evidence, ...]:
        if self.name != "gpus-unhealthy":
            return super()._evidence(node)
        allocatable = node.status.allocatable
        return tuple(
            Evidence(f"{name} has capacity {amount} and allocatable {allocatable[name]}")
            for name, amount in node.status.capacity.items()
            if holds_gpus(name) and allocatable.get(name, amount) != amount
        )


class _Pack(Strict, frozen=True):
    rules: tuple[Rule, ...]
    version: int = FORMAT


def load_rules(path: str | os.PathLike[str]) -> list[Rule]:
    """Read a rule file, compile each rule, and check it against its examples.

    Args:
        path: The YAML file.

    Returns:
        The rules. Each is a `Detector`, and so can be passed to `scan`.

    Raises:
        InvalidInput: The file cannot be read, or has a key that is not known.
        InvalidRule: A rule does not compile, disagrees with an example, or has another's name.

    Example:
        >>> import pathlib, tempfile
        >>> rule = "{name: ours, expression: node.metadata.name == 'gpu-040'}"
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "rules.yaml")
        ...     _ = path.write_text(f"rules: [{rule}]")
        ...     rules = opskit.load_rules(path)
        >>> opskit.scan(cluster, rules).node.tolist()
        ['gpu-040']
    """
    return list(_parse(read_text(Path(path)), str(path)))


@functools.lru_cache(maxsize=32)
def _parse(text: str, source: str) -> tuple[Rule, ...]:
    document = versioned_document(text, source, "a rule pack", "rules", FORMAT)
    rules = convert(document, _Pack, source).rules
    if twice := [name for name, n in Counter(rule.name for rule in rules).items() if n > 1]:
        raise InvalidRule(f"{source}: two rules are named {twice[0]!r}. Rename one.")
    for rule in rules:
        try:
            rule.validate()
        except InvalidRule as error:
            raise InvalidRule(f"{source}: {error}") from None
    return rules


def builtin_rules() -> list[Rule]:
    """The rules that `scan` uses unless it is given others."""
    return list(_builtin())


def may_match_a_builtin(node: Node) -> bool:
    """Most nodes match none, and this finds that out in the time that one rule takes."""
    return _sieve()(node.json)


@functools.cache
def _sieve() -> Callable[[bytes], bool]:
    return sieve([compiled(rule.expression, trusted=True) for rule in _builtin()])


@functools.cache
def _builtin() -> tuple[BuiltinRule, ...]:
    """Their examples are checked by a test, and not at every start."""
    listed = packaged(Path(__file__).with_name("builtin.yaml"))["rules"]
    return msgspec.convert(listed, tuple[BuiltinRule, ...])
