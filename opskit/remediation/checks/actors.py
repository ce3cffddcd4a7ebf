"""Who else is acting on a node."""

import functools
from collections.abc import Iterator
from pathlib import Path

import msgspec
import yaml

from opskit.errors import Forbidden
from opskit.kube.api import Api
from opskit.model.kinds import GPU_RESETS, LEASES, REBOOT_NODES, TERMINATE_NODES
from opskit.model.node import Node
from opskit.remediation.engine.blocker import Blocker


class _Mark(msgspec.Struct):
    actor: str
    key: str
    values: tuple[str, ...] = ()
    busy: bool = False


@functools.cache
def _marks() -> list[_Mark]:
    listed = yaml.safe_load(Path(__file__).with_name("actors.yaml").read_text())
    return msgspec.convert(listed, list[_Mark])


def janitor_requests(api: Api, node: str, ours: str = "") -> Iterator[Blocker | str]:
    """Unfinished ones. Each runs as soon as the node's Lease is free, whatever we have done."""
    for kind in (REBOOT_NODES, TERMINATE_NODES, GPU_RESETS):
        try:
            requests = api.all(kind) if api.serves(kind) else []
        except Forbidden:
            yield "Whether the janitor has work queued is unknown: you may not list its requests."
            return
        for each in requests:
            if (
                each.spec.node_name == node
                and each.name != ours
                and not each.status.completion_time
            ):
                yield Blocker(
                    "other-actor", f"{kind.name}/{each.name} is unfinished. Let it finish."
                )


def other_actors(api: Api, node: Node, ours: str = "") -> Iterator[Blocker | str]:
    """A blocker for each controller that is at work, and a note for each that has an interest."""
    values = node.annotations | node.labels | {taint.key: taint.value for taint in node.spec.taints}
    for mark in _marks():
        if mark.key in values and (not mark.values or values[mark.key] in mark.values):
            text = f"{node.name}: {mark.actor} ({mark.key})."
            yield Blocker("other-actor", f"{text} Let it finish.") if mark.busy else text
    yield from janitor_requests(api, node.name, ours)
    try:
        lease = api.get(LEASES, f"node-{node.name}", "medik8s-leases")
    except Forbidden:
        yield "Whether medik8s holds this node is unknown: you may not read its Leases."
    else:
        if lease and lease.spec.holder_identity:
            holder = lease.spec.holder_identity
            yield Blocker("other-actor", f"medik8s ({holder}) holds {lease.key}. Let it finish.")
