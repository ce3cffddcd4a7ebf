"""What a detector is, and the CEL one."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, runtime_checkable

from opskit.cluster.importers.repair import from_mapping
from opskit.detection.cel.program import Program
from opskit.errors import InvalidInput
from opskit.model.node import Node


@dataclass(frozen=True, slots=True)
class Evidence:
    """One thing that the cluster said, in its own words."""

    text: str
    since: datetime | None = None


@dataclass(frozen=True, slots=True)
class MatchedEvidence(Evidence):
    """A condition or taint that made a rule match."""

    label: str = ""
    """Such as `Ready=False`."""


@dataclass(frozen=True, slots=True)
class DetectionResult:
    failed: bool
    node_name: str
    reason: str = ""
    message: str = ""
    warning: bool = False
    """Worth a row, though it is no hardware failure."""
    action: str = ""
    evidence: tuple[Evidence, ...] = ()


@runtime_checkable
class Detector(Protocol):
    """Implement these three to pass your own check to `scan`."""

    @property
    def name(self) -> str: ...

    def validate(self) -> None:
        """Raise if the detector cannot work. `scan` calls it once, first."""

    def detect(self, node: Node) -> DetectionResult:
        """Judge one node. An exception becomes an "error" row for that node."""


def as_node(node: Node | Mapping[str, Any]) -> Node:
    if isinstance(node, Node):
        return node
    if isinstance(node, Mapping):
        return from_mapping(Node, node)
    raise InvalidInput(f"Expected a node, not {type(node).__name__}. Use cluster.node(name).")


compiled = functools.lru_cache(maxsize=256)(Program)


@dataclass(frozen=True)
class CelDetector:
    """Fails the nodes for which a CEL expression is true, as NVCRE's detector does."""

    expression: str
    name: str = "cel"

    def validate(self) -> None:
        compiled(self.expression)

    def detect(self, node: Node | Mapping[str, Any]) -> DetectionResult:
        node = as_node(node)
        failed = compiled(self.expression).matches(node.json)
        message = f"CEL expression evaluated to {str(failed).lower()} for node {node.name}"
        return DetectionResult(failed, node.name, "CELExpressionMatched", message)
