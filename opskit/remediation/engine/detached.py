"""Work for `opskit runner`: which runners are alive, and what it is to claim from them."""

import contextlib
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.errors import Forbidden
from opskit.model.base import Record, Time
from opskit.model.journal import Detached, S, Stored
from opskit.model.kinds import CONFIG_MAPS
from opskit.support.retry import compare_and_swap
from opskit.support.text import duration_text, stamp

RUNNERS = "opskit-runners"
"""The ConfigMap in which each runner says that it is alive."""
_FORMAT = 1


class Presence(Record, frozen=True):
    """Its settings are here only so that a plan can say what it will do."""

    format: int
    until: Time
    kinds: tuple[str, ...] = ()
    above_nodes: int | None = None
    above_gpus: int | None = None
    """These three are its rules of approval."""
    burn_ins: tuple[str, ...] = ()


def live_runners(cluster: LiveCluster) -> dict[str, Presence]:
    """By name."""
    try:
        stored = cluster.api.get(CONFIG_MAPS, RUNNERS, cluster.lock_namespace)
    except Forbidden:  # A plan names the missing right.
        return {}
    if stored is None:
        return {}
    found = {}
    for name, text in stored.data.items():
        with contextlib.suppress(msgspec.DecodeError):
            found[name] = msgspec.json.decode(text, type=Presence)
    return {name: each for name, each in found.items() if each.until > cluster.now()}


def be_present(cluster: LiveCluster, name: str, is_leaving: bool = False) -> list[str]:
    """Returns the names of the runners that are alive. The others' entries are removed."""
    api = cluster.api
    config = cluster.config
    namespace = cluster.lock_namespace
    rules = config.approval

    def write() -> list[str]:
        stored = api.get(CONFIG_MAPS, RUNNERS, namespace)
        until = cluster.now() + timedelta(seconds=config.timeouts.lease)
        ours = Presence(
            _FORMAT, until, rules.kinds, rules.above_nodes, rules.above_gpus, tuple(config.burn_in)
        )
        entry = {name: None if is_leaving else msgspec.json.encode(ours).decode()}
        if stored is None:
            metadata = {"name": RUNNERS, "namespace": namespace}
            api.create(CONFIG_MAPS, {"metadata": metadata, "data": {} if is_leaving else entry})
            return [name]
        alive = live_runners(cluster)
        dead = dict.fromkeys(stored.data.keys() - alive.keys())
        api.patch(CONFIG_MAPS, stored, {"data": dead | entry})
        return sorted({*alive, name})

    return compare_and_swap(write, api.clock)


def for_a_runner(cluster: LiveCluster) -> Detached:
    return Detached(cluster.now() + timedelta(seconds=cluster.config.timeouts.claim))


def nobody_to_claim(cluster: LiveCluster) -> str:
    """A warning, or nothing."""
    if live_runners(cluster):
        return ""
    return (
        "No runner is alive. Nothing happens unless `opskit runner` starts within "
        f"{duration_text(cluster.config.timeouts.claim)}, and then this expires."
    )


def expiry(record: Stored, now: datetime) -> str:
    """Why it may no longer begin, if that is so."""
    due = record.details.detached and record.details.detached.claim_by
    if due and due < now:
        return f"It expired, since no runner had claimed it by {stamp(due)}. Plan again."
    return ""


def is_unclaimed(record: Stored) -> bool:
    return bool(record.open and record.details.detached and record.details.detached.claim_by)


def claimed(record: S, now: datetime, for_a_runner: bool) -> S:
    """One that has expired stays so, and whoever has claimed it only closes it."""
    if expiry(record, now):
        return record
    options = record.options
    details = record.details
    if for_a_runner and details.limits:
        options = replace(options, policy=replace(options.policy, limits=details.limits))
    return replace(
        record,
        options=options,
        details=replace(details, detached=Detached() if for_a_runner else None),
        message="" if is_unclaimed(record) else record.message,
    )
