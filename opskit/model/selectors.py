"""Label and node selectors, evaluated locally."""

import re
from collections.abc import Mapping

from msgspec import field

from opskit.errors import InvalidInput
from opskit.model.base import Record

_KEY = r"([A-Za-z0-9][\w./-]*)"
_VALUE = r"[\w.-]*"
_PRESENCE = re.compile(rf"(!?)\s*{_KEY}")
_EQUALITY = re.compile(rf"{_KEY}\s*(==?|!=)\s*({_VALUE})")
_SET = re.compile(rf"{_KEY}\s+(in|notin)\s*\(([\w.,\s-]+)\)")


class Requirement(Record, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In" | "NotIn":
                return (value in self.values) == (self.operator == "In")
            case "Exists" | "DoesNotExist":
                return (value is not None) == (self.operator == "Exists")
            case "Gt" | "Lt":
                try:
                    difference = int(value or "") - int(self.values[0])
                except (ValueError, IndexError):
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


class LabelSelector(Record, frozen=True):
    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class NodeSelectorTerm(Record, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Record, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(
            (term.match_expressions or term.match_fields)
            and all(r.matches(labels) for r in term.match_expressions)
            and all(r.matches({"metadata.name": name}) for r in term.match_fields)
            for term in self.node_selector_terms
        )


class PodAffinityTerm(Record, frozen=True):
    """Pods to be near, or away from. Near means on a node with the same `topology_key` label."""

    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    topology_key: str = ""
    namespace_selector: LabelSelector | None = None


class SpreadConstraint(Record, frozen=True):
    """How unevenly some pods may lie over the values of the node label `topology_key`."""

    max_skew: int = 0
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int = 0
    node_affinity_policy: str = ""
    node_taints_policy: str = ""
    match_label_keys: tuple[str, ...] = ()


def parse_selector(text: str) -> LabelSelector:
    """kubectl's `-l` syntax, except that an empty selector is an error and never "everything"."""
    if not isinstance(text, str):
        raise InvalidInput(f"A selector is text, such as 'rack=r5', and not {text!r}.")
    if not text.strip():
        raise InvalidInput("The selector is empty. Name a label, such as 'rack=r5'.")
    parts = re.split(r",(?![^()]*\))", text)
    return LabelSelector(match_expressions=tuple(_requirement(p.strip(), text) for p in parts))


def _requirement(part: str, text: str) -> Requirement:
    if match := _PRESENCE.fullmatch(part):
        return Requirement(match[2], "DoesNotExist" if match[1] else "Exists")
    if match := _EQUALITY.fullmatch(part):
        return Requirement(match[1], "NotIn" if match[2] == "!=" else "In", (match[3],))
    if match := _SET.fullmatch(part):
        values = tuple(value.strip() for value in match[3].split(","))
        return Requirement(match[1], "In" if match[2] == "in" else "NotIn", values)
    raise InvalidInput(
        f"Cannot read {part!r} in the selector {text!r}. "
        "Use key=value, key!=value, key, !key or key in (a,b), joined by commas."
    )
