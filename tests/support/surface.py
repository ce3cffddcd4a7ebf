"""Everything that a program can depend on, a line each."""

import ast
import importlib
import inspect
import textwrap
from typing import Protocol

import msgspec
import typer

import opskit
from opskit import cachedebug
from opskit.cli import app
from opskit.cli.jupyter import RECORDING
from opskit.config import Config
from opskit.model.journal import Journal
from opskit.model.node import Node
from opskit.model.pod import Pod

PACKAGES = (
    "cachedebug csp detection discovery evidence investigation nodeclaims remediation "
    "reservations testing widgets"
)


# They take private types, and are for opskit's own packages.
OURS = {
    f"{owner}.{member}"
    for owner in ("Cluster", "Reader")
    for member in (
        "derived",
        "lock_namespace",
        "read",
        "require",
        "fetch",
        "past",
        "logs",
        "focus",
        "even_if_closed",
        "subscribe",
        "metrics",
        "cases",
        "questions",
    )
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


def parameters(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if each.kind is each.KEYWORD_ONLY else place
        if not each.name.startswith("_") and each.name != "self":
            yield f"{name}({each.name}) {where}{' required' * (each.default is each.empty)}"


def attributes(cls):
    """What a class declares or its `__init__` sets, which `vars` does not show."""
    names = set(inspect.get_annotations(cls))
    init = vars(cls).get("__init__")
    if inspect.isfunction(init) and init.__code__.co_filename.endswith(".py"):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(init)))):
            stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if stored and ast.unparse(node.value) == "self":
                names.add(node.attr)
    return {name for name in names if not name.startswith("_")}


def members(name, item):
    if inspect.isfunction(item):
        yield from parameters(name, item)
        return
    yield name
    if not inspect.isclass(item):
        return
    if promised := PARTLY.get(item.__name__, "").split():
        there = {*dir(item), *attributes(item)}
        yield from (f"{name}.{member}" for member in promised if member in there)
        return
    yield from (f"{name}.{field}" for field in getattr(item, "__dataclass_fields__", ()))
    ours = [base for base in reversed(item.__mro__) if base.__module__.startswith("opskit")]
    yield from (f"{name}.{each}" for base in ours for each in attributes(base))
    for member, value in {k: v for base in ours for k, v in vars(base).items()}.items():
        built_by_users = (
            member == "__init__"
            and Protocol not in item.__bases__
            and item.__name__
            not in (
                "Match",
                "Plan",
                "Status",
                "RolloutPlan",
                "Review",
                "Running",
                "Investigation",
            )
        )
        if built_by_users or not (member.startswith("_") or f"{item.__name__}.{member}" in OURS):
            yield from (
                parameters(f"{name}.{member}", value)
                if inspect.isfunction(value)
                else [f"{name}.{member}"]
            )


def commands(name, command):
    yield from (f"{name} {flag}" for each in command.params for flag in each.opts)
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", below)


def keys(name, schema, definitions):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for key, inner in schema.get("properties", {}).items():
        yield f"{name}.{key}"
        yield from keys(f"{name}.{key}", inner, definitions)
    for inner in (
        *schema.get("anyOf", ()),
        schema.get("items"),
        schema.get("additionalProperties"),
    ):
        yield from keys(name, inner, definitions) if inner else ()


def tables(bed):
    """One of each DataFrame that the library returns."""
    demo, job = opskit.load(RECORDING), ("research", "llama-70b")
    why = opskit.investigate(demo, *job)
    pending = cachedebug.explain_pending(demo, "research", "mixtral-eval")
    live, hosts = bed.connect(), [bed.node(), bed.node()]
    rollout = opskit.plan_rollout(live, "uncordon", hosts, reason="x").run()
    return {
        "actions": opskit.actions(demo),
        "compare": opskit.compare(demo, demo),
        "fleet": opskit.fleet(demo),
        "inventory": opskit.inventory(demo),
        "jobs": opskit.jobs(demo),
        "jobs_on": opskit.jobs_on(demo, "gpu-017"),
        "locate": opskit.locate(demo, *job, "rank 1"),
        "placement": opskit.placement(demo, *job),
        "repeat_offenders": opskit.repeat_offenders(demo),
        "scan": opskit.scan(demo),
        "node_timeline": opskit.investigation.node_timeline(demo, "gpu-017"),
        "Investigation.evidence": why.evidence,
        "Investigation.log_groups": why.log_groups,
        "Investigation.placement": why.placement,
        "Investigation.suspects": why.suspects,
        "Investigation.timeline": why.timeline,
        "Plan.pods": opskit.plan(live, "drain", hosts[0]).pods,
        "RolloutPlan.nodes": opskit.plan_rollout(live, "drain", hosts).nodes,
        "remediation.rollout_nodes": opskit.remediation.rollout_nodes(live, rollout.id),
        "Pending.nodes": pending.nodes,
        "Pending.racks": pending.racks,
        "CacheDebugger.differences": cachedebug.CacheDebugger(live).differences(),
        "nodeclaims.audit": opskit.nodeclaims.audit(demo),
        "nodeclaims.stages": opskit.nodeclaims.stages(demo),
        "LifecycleCounters.table": opskit.nodeclaims.LifecycleCounters().table(),
        "reservations.holds": opskit.reservations.holds(demo),
        "reservations.migration_jobs": opskit.reservations.migration_jobs(demo),
    }


def columns(bed):
    for name, table in tables(bed).items():
        yield from (f"table {name} column {place} {column}" for place, column in enumerate(table))
        yield from (f"table {name} attrs {key}" for key in table.attrs)


def surface(bed):
    lines, seen = [], set()
    for module in map(
        importlib.import_module, ["opskit", *(f"opskit.{p}" for p in PACKAGES.split())]
    ):
        for name in module.__all__:
            item, full = getattr(module, name), f"{module.__name__}.{name}"
            lines += [full] if item in seen else members(full, item)
            seen.add(item)
    lines += [
        f"opskit.errors.{name}"
        for name, item in vars(opskit.errors).items()
        if getattr(item, "__module__", "") == "opskit.errors" and name[0].isupper()
    ]
    lines += [line for record in (Node, Pod, Journal) for line in members(record.__name__, record)]
    schema = msgspec.json.schema(Config)
    return sorted(
        {
            *lines,
            *columns(bed),
            *commands("$ opskit", typer.main.get_command(app)),
            *keys("opskit.toml", schema, schema["$defs"]),
        }
    )
