"""What has been released stays: the public surface, and every stored format."""

import importlib
import inspect
import json
from typing import Protocol

import msgspec
import pytest
import typer

import opskit
from opskit.cli import app
from opskit.config import Config, load_config
from opskit.model.journal import Journal, Rollout, read_stored
from opskit.model.kinds import JOURNALS, ROLLOUTS
from opskit.model.node import Node
from opskit.model.pod import Pod
from tests.support.bed import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
PACKAGES = (
    "cachedebug csp detection discovery investigation nodeclaims remediation reservations "
    "testing widgets"
)


def parameters(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if each.kind is each.KEYWORD_ONLY else place
        if not each.name.startswith("_") and each.name != "self":
            yield f"{name}({each.name}) {where}{' required' * (each.default is each.empty)}"


def members(name, item):
    if inspect.isfunction(item):
        yield from parameters(name, item)
        return
    yield name
    yield from (f"{name}.{field}" for field in getattr(item, "__dataclass_fields__", ()))
    ours = [base for base in reversed(item.__mro__) if base.__module__.startswith("opskit")]
    for member, value in {k: v for base in ours for k, v in vars(base).items()}.items():
        built_by_users = (
            member == "__init__"
            and Protocol not in item.__bases__
            and item.__name__
            not in (
                "Plan",
                "RolloutPlan",
                "Running",
                "Investigation",
            )
        )
        if built_by_users or not member.startswith("_"):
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


def surface():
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
            *commands("$ opskit", typer.main.get_command(app)),
            *keys("opskit.toml", schema, schema["$defs"]),
        }
    )


def test_the_public_surface_is_the_pinned_one():
    assert surface() == (FIXTURES / "surface.txt").read_text().splitlines()


def test_snapshot_format_1():
    cluster = opskit.load(FIXTURES / "snapshot-1.json.gz")
    assert (cluster.notes, len(cluster.nodes()), len(cluster.pods())) == ((), 3, 2)
    assert opskit.investigate(cluster, "ml", "train").suspects["node"][0] == "broken"
    assert set(opskit.actions(cluster)["state"]) == {"succeeded"}
    assert len(opskit.nodeclaims.audit(cluster)) == len(opskit.reservations.holds(cluster)) == 1


def test_journal_and_rollout_format_1_lose_nothing():
    cluster = opskit.load(FIXTURES / "snapshot-1.json.gz")
    stored = [
        (record, each)
        for record, kind in ((Journal, JOURNALS), (Rollout, ROLLOUTS))
        for each in cluster._objects(kind)
    ]
    assert len(stored) == 4
    for record, each in stored:
        assert json.loads(msgspec.json.encode(read_stored(record, each))) == json.loads(
            each.data["record.json"]
        )


def test_settings_and_rules_format_1():
    config = load_config(FIXTURES / "settings-1.toml")
    assert (
        config.contexts["prod-gpu"].writable,
        config.guards.rack_budget,
        config.jobs[0].framework,
    ) == (True, "25%", "Our launcher")
    assert [rule.action for rule in opskit.load_rules(config.rules[0])] == ["inspect"]


def test_a_newer_journal_stops_actions_and_says_to_upgrade(bed):
    meta = {"name": "opskit-x", "namespace": "nvsentinel", "labels": {"opskit.dev/journal": "open"}}
    bed.admin.create(
        {"kind": "ConfigMap", "metadata": meta, "data": {"record.json": '{"format": 2}'}}
    )
    assert list(opskit.actions(bed.connect())["state"]) == ["unreadable"]
    with pytest.raises(opskit.OpskitError, match="Upgrade opskit"):
        opskit.plan(bed.connect(), "cordon", bed.node())
