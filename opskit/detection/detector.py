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
    """One thing that the cluster said, in its own words.

    Attributes:
        text: The words, such as a condition's message. `scan` reads XIDs and GPU ids from them.
        since: When it began to hold, with a time zone. A verdict needs this to blame the node.
    """

    text: str
    since: datetime | None = None


@dataclass(frozen=True, slots=True)
class MatchedEvidence(Evidence):
    """A condition or taint that made a rule match."""

    label: str = ""
    """Such as `Ready=False`."""


@dataclass(frozen=True, slots=True)
class DetectionResult:
    """What a detector says of one node.

    Attributes:
        failed: Whether the machine is at fault.
        node_name: The node's name.
        reason: One word for the problem, such as "FanStopped".
        message: A sentence for people.
        warning: Whether it deserves a row although it has not failed.
        action: The repair to suggest: "gpu-reset", "reboot", "inspect", "terminate" or "none".
        evidence: What shows it, and since when, each as an `opskit.detection.Evidence`.
    """

    failed: bool
    node_name: str
    reason: str = ""
    message: str = ""
    warning: bool = False
    action: str = ""
    evidence: tuple[Evidence, ...] = ()


@runtime_checkable
class Detector(Protocol):
    """A check of one node. Anything with these three members can be passed to `scan`."""

    @property
    def name(self) -> str:
        """What the column `detector` calls it."""

    def validate(self) -> None:
        """Raise if the detector cannot work. `scan` calls it once, first."""

    def detect(self, node: Node) -> DetectionResult:
        """Judge one node. In `scan`, an exception becomes an "error" row for that node.

        Args:
            node: The node.

        Returns:
            Whether it has failed, and why.
        """


def as_node(node: Node | Mapping[str, Any]) -> Node:
    if isinstance(node, Node):
        return node
    if isinstance(node, Mapping):
        return from_mapping(Node, node)
    raise InvalidInput(f"Expected a node, not {type(node).__name__}. Use cluster.node(name).")


compiled = functools.lru_cache(maxsize=256)(Program)


@dataclass(frozen=True)
class CelDetector:
    """Fails the nodes for which a CEL expression is true, as NVCRE's detector does.

    Attributes:
        expression: CEL over one variable, `node`, which has the fields of the Node's manifest.
        name: What the column `detector` calls it.

    Example:
        >>> rule = opskit.CelDetector("node.status.allocatable['nvidia.com/gpu'] != '8'")
        >>> rule.detect(cluster.node("gpu-017")).failed
        True
    """

    expression: str
    name: str = "cel"

    def validate(self) -> None:
        """Compile the expression.

        Raises:
            InvalidRule: It does not compile, is not true or false, or could take too long.
        """
        compiled(self.expression)

    def detect(self, node: Node | Mapping[str, Any]) -> DetectionResult:
        """Evaluate the expression for one node.

        Args:
            node: A node, or as much of its manifest as the expression reads.

        Returns:
            A result that has `failed` if the expression is true. As in NVCRE, its `reason` is
            "CELExpressionMatched" either way.

        Raises:
            InvalidRule: The expression does not compile.
            RuleError: It cannot be evaluated for this node, as when it reads a missing label.
        """
        node = as_node(node)
        failed = compiled(self.expression).matches(node.json)
        message = f"CEL expression evaluated to {str(failed).lower()} for node {node.name}"
        return DetectionResult(failed, node.name, "CELExpressionMatched", message)
