"""The public names, from which the pinned surface, the docstring check and the reference work."""

import ast
import importlib
import inspect
import itertools
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import opskit.errors
from opskit.model.journal import Journal
from opskit.model.node import Node
from opskit.model.pod import Pod

PACKAGES = (
    "opskit",
    "opskit.cachedebug",
    "opskit.csp",
    "opskit.detection",
    "opskit.discovery",
    "opskit.evidence",
    "opskit.investigation",
    "opskit.nodeclaims",
    "opskit.remediation",
    "opskit.reports",
    "opskit.reservations",
    "opskit.testing",
    "opskit.widgets",
)
RECORDS = (Node, Pod, Journal)
"""Users are handed these, and have no need to import them."""

# They take private types, and are for opskit's own packages.
_INTERNAL_READS = (
    "cases",
    "derived",
    "even_if_closed",
    "fetch",
    "focus",
    "lock_namespace",
    "logs",
    "metrics",
    "past",
    "questions",
    "read",
    "require",
    "subscribe",
)
INTERNAL = {f"{owner}.{member}" for owner in ("Cluster", "Reader") for member in _INTERNAL_READS}
INTERNAL |= {
    "Clusters.ask",
    "Clusters.last_reached",
    "Clusters.table",
    "Clusters.of_members",
    "Investigation.full_report",
}
# Of these classes only some members are promised.
PARTLY = {
    "Attempt": "namespace job key number nodes pods started",
    "Catalog": "specs problems",
    "Draft": "cluster node",
    "Run": "cluster journal now node before_harm edit_node remark",
    "Step": "name title do check undo proves",
    "ActionSpec": "name label steps checks summary repair",
    "Wait": "why timeout",
}
# Users get these from a function, so their constructors are private.
RESULTS = (
    "Handover",
    "Investigation",
    "Match",
    "Plan",
    "Review",
    "RmaPacket",
    "RolloutPlan",
    "Running",
    "Status",
)


class Public(NamedTuple):
    package: str
    name: str
    item: Any
    first_in: str = ""
    """The package that exports it too, and where it is described."""

    @property
    def full_name(self):
        return f"{self.package}.{self.name}"


def exported() -> Iterator[Public]:
    """Each name in each package's `__all__`."""
    homes = {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            item = getattr(module, name)
            yield Public(package, name, item, homes.get((name, id(item)), ""))
            homes.setdefault((name, id(item)), package)


def errors() -> Iterator[Public]:
    for name, item in vars(opskit.errors).items():
        if inspect.isclass(item) and item.__module__ == "opskit.errors":
            yield Public("opskit.errors", name, item)


def records() -> Iterator[Public]:
    return (Public("records", record.__name__, record) for record in RECORDS)


def own_bases(cls):
    return [base for base in reversed(cls.__mro__) if base.__module__.startswith("opskit")]


def declared_attributes(cls):
    """What one class declares or its `__init__` sets, which `vars` does not show."""
    names = list(inspect.get_annotations(cls))
    init = vars(cls).get("__init__")
    if inspect.isfunction(init) and init.__code__.co_filename.endswith(".py"):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(init)))):
            stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if stored and ast.unparse(node.value) == "self":
                names.append(node.attr)
    return [name for name in names if not name.startswith("_")]


def members(cls) -> dict[str, Any]:
    """A class's public members by name. An attribute that only instances have is None."""
    found = dict.fromkeys(getattr(cls, "__dataclass_fields__", ()))
    for base in own_bases(cls):
        found |= dict.fromkeys(declared_attributes(base))
    for base in own_bases(cls):
        found |= {name: value for name, value in vars(base).items() if _is_public(cls, name)}
    if promised := PARTLY.get(cls.__name__):
        return {name: found[name] for name in promised.split() if name in found}
    return found


def _is_public(cls, member):
    if member == "__init__":
        return Protocol not in cls.__bases__ and cls.__name__ not in RESULTS
    return not member.startswith("_") and f"{cls.__name__}.{member}" not in INTERNAL


def parameters(function) -> list[inspect.Parameter]:
    every = inspect.signature(function).parameters.values()
    return [each for each in every if each.name not in ("self", "cls") and each.name[0] != "_"]


def as_function(member):
    """The function behind a method or a property, or None for an attribute."""
    for wrapped in ("fget", "func", "__func__"):
        member = getattr(member, wrapped, member)
    return member if inspect.isfunction(member) else None


def constant_docstring(public: Public) -> str:
    """The string under a constant's assignment, in the module that its package takes it from."""
    package = ast.parse(inspect.getsource(importlib.import_module(public.package)))
    for statement in ast.walk(package):
        is_import = isinstance(statement, ast.ImportFrom)
        if is_import and public.name in (alias.name for alias in statement.names):
            body = ast.parse(inspect.getsource(importlib.import_module(statement.module))).body
            for assignment, after in itertools.pairwise(body):
                assigns_it = ast.unparse(assignment).startswith(
                    (f"{public.name} =", f"{public.name}:")
                )
                if assigns_it and isinstance(getattr(after, "value", None), ast.Constant):
                    return inspect.cleandoc(str(after.value.value))
    return ""
