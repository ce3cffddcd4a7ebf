"""Who else is acting on a node."""

import functools
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path

import msgspec

from opskit.cluster.journal_labels import on_or_unlabelled
from opskit.errors import Forbidden
from opskit.kube.api import Api
from opskit.model.base import Time
from opskit.model.kinds import DAEMON_SETS, JANITOR_REQUESTS, LEASES, Kind
from opskit.model.node import Node
from opskit.model.objects import JobLike
from opskit.model.pod import Pod
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.support.packaged import packaged

_KURED_LOCK = "weave.works/kured-node-lock"


class _Trace(msgspec.Struct):
    actor: str
    key: str
    values: tuple[str, ...] = ()
    busy: bool = False
    advice: str = "Let it finish."


class _KuredLock(msgspec.Struct):
    """One node's, or under `locks` several."""

    node: str = msgspec.field(default="", name="nodeID")
    created: Time | None = None
    nanoseconds: int = msgspec.field(default=0, name="TTL")
    locks: "list[_KuredLock] | None" = None


@functools.cache
def _traces() -> list[_Trace]:
    listed = packaged(Path(__file__).with_name("actors.yaml"))
    return msgspec.convert(listed, list[_Trace])


def other_actors(
    api: Api, node: Node, pods: Iterable[Pod], ours: str = ""
) -> Iterator[Blocker | Note]:
    """A blocker for each controller that is at work, and a note for each that has an interest."""
    values = node.annotations | node.labels | {taint.key: taint.value for taint in node.spec.taints}
    for trace in _traces():
        if trace.key in values and (not trace.values or values[trace.key] in trace.values):
            text = f"{node.name}: {trace.actor} ({trace.key})."
            subject = f"{node.name} {trace.key}"
            busy = Blocker(Code.OTHER_ACTOR, f"{text} {trace.advice}", subject)
            yield busy if trace.busy else Note(text)
    yield from janitor_requests(api, node.name, ours)
    yield from _medik8s(api, node)
    yield from _kured(api, node, pods)


def janitor_requests(api: Api, node: str, ours: str = "") -> Iterator[Blocker | Note]:
    """Unfinished ones. Each runs as soon as the node's Lease is free, whatever we have done."""
    for kind in JANITOR_REQUESTS:
        try:
            requests = _requests(api, kind, node) if api.serves(kind) else []
        except Forbidden:
            yield Note("Whether the janitor has work queued is unknown: you may not list it.")
            return
        for each in requests:
            finished = each.status.completion_time is not None
            if each.spec.node_name == node and each.name != ours and not finished:
                name = f"{kind.name}/{each.name}"
                yield Blocker(Code.OTHER_ACTOR, f"{name} is unfinished. Let it finish.", name)


def _requests(api: Api, kind: Kind[JobLike], node: str) -> list[JobLike]:
    """Without opskit's own for other nodes, of which a rollout leaves one for each."""
    return [
        each for labels in on_or_unlabelled(node) for each in api.listing(kind, labels=labels).items
    ]


def _medik8s(api: Api, node: Node) -> Iterator[Blocker | Note]:
    try:
        lease = api.get(LEASES, f"node-{node.name}", "medik8s-leases")
    except Forbidden:
        yield Note("Whether medik8s holds this node is unknown: you may not read its Leases.")
        return
    if not (lease and lease.spec.holder_identity):
        return
    spec = lease.spec
    lasts = timedelta(seconds=spec.lease_duration_seconds)
    if not (spec.renew_time and lasts and spec.renew_time + lasts < api.clock.now()):
        message = f"medik8s ({spec.holder_identity}) holds {lease.key}. Let it finish."
        yield Blocker(Code.OTHER_ACTOR, message, lease.key)


def _kured(api: Api, node: Node, pods: Iterable[Pod]) -> Iterator[Blocker | Note]:
    """By default it marks no node. Its lock is on its DaemonSet, wherever that was installed."""
    owners = ((pod.namespace, pod.controller) for pod in pods if pod.controller)
    here = {(space, o.name) for space, o in owners if o.kind == "DaemonSet" and "kured" in o.name}
    for namespace, name in sorted({("kube-system", "kured"), *here}):
        try:
            found = api.get(DAEMON_SETS, name, namespace)
            text = found.annotations.get(_KURED_LOCK, "{}") if found else "{}"
            lock = msgspec.json.decode(text, type=_KuredLock)
        except (Forbidden, msgspec.DecodeError):
            yield Note(f"Whether kured holds this node is unknown: cannot read {namespace}/{name}.")
            continue
        for each in lock.locks or (lock,):
            lasts = timedelta(microseconds=each.nanoseconds / 1000)
            expired = lasts and each.created and each.created + lasts < api.clock.now()
            if each.node == node.name and not expired:
                message = f"{node.name}: kured holds its lock ({namespace}/{name}). Let it finish."
                yield Blocker(Code.OTHER_ACTOR, message, f"{node.name} {_KURED_LOCK}")
