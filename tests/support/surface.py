"""Everything that a program can depend on, a line each."""

import inspect

import msgspec
import typer

import opskit
from opskit import cachedebug
from opskit.cli import app
from opskit.cli.jupyter import RECORDING
from opskit.config import Config
from scripts import public_names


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
    if not inspect.isclass(item):
        return
    for member, value in public_names.members(item).items():
        if inspect.isfunction(value) and item.__name__ not in public_names.PARTLY:
            yield from parameters(f"{name}.{member}", value)
        else:
            yield f"{name}.{member}"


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
    several = opskit.Clusters([demo])
    shift, packet = opskit.handover(demo), opskit.rma(demo, "gpu-017")
    return {
        "Clusters.find": several.find("llama-70b"),
        "Clusters.fleet": several.fleet(),
        "Clusters.jobs": several.jobs(),
        "Clusters.repeat_offenders": several.repeat_offenders(),
        "Clusters.scan": several.scan(),
        "Handover.actions": shift.actions,
        "Handover.ailing_jobs": shift.ailing_jobs,
        "Handover.changes": shift.changes,
        "Handover.changes_in_brief": shift.changes_in_brief,
        "Handover.cordons": shift.cordons,
        "Handover.out_of_service": shift.out_of_service,
        "RmaPacket.burn_ins": packet.burn_ins,
        "RmaPacket.failed_jobs": packet.failed_jobs,
        "RmaPacket.faults": packet.faults,
        "RmaPacket.gpus": packet.gpus,
        "RmaPacket.repairs": packet.repairs,
        "Investigation.activity": why.activity,
        "node_activity": opskit.investigation.node_activity(demo, "gpu-017"),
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
    lines = [each.full_name for each in public_names.errors()]
    for each in public_names.exported():
        lines += [each.full_name] if each.first_in else members(each.full_name, each.item)
    for each in public_names.records():
        lines += members(each.name, each.item)
    schema = msgspec.json.schema(Config)
    return sorted(
        {
            *lines,
            *columns(bed),
            *commands("$ opskit", typer.main.get_command(app)),
            *keys("opskit.toml", schema, schema["$defs"]),
        }
    )
