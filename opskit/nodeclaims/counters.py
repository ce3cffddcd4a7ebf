"""The seven lifecycle counters, fed by the transitions that a watch shows."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator

import pandas as pd
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from opskit.cluster.base import Change, Cluster
from opskit.model.claims import NodeClaim
from opskit.model.kinds import MACHINES, NODE_CLAIMS
from opskit.nodeclaims.relations import owner_key
from opskit.nodeclaims.storage import as_claim, list_claims
from opskit.support.frames import frame

_EXTRA_LABEL = {
    "created": "reason",
    "launched": "",
    "registered": "",
    "initialized": "",
    "disrupted": "type",
    "drifted": "type",
    "terminated": "reason",
}


def _marks(claim: NodeClaim | None) -> Iterator[tuple[str, str]]:
    for condition in claim.status.conditions if claim else ():
        if condition.status != "True":
            continue
        if condition.type in ("Launched", "Registered", "Initialized"):
            yield condition.type.lower(), ""
        elif condition.type == "Drifted":
            yield "drifted", condition.reason
        elif condition.type == "DisruptionReason":
            yield "disrupted", condition.reason
        elif condition.type in ("Empty", "Expired"):
            yield "disrupted", condition.type


class LifecycleCounters(Collector):
    """Register it with a Prometheus registry, or read `table()`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._counts = Counter[tuple[str, bool, str, str]]()
        self._known: dict[str, NodeClaim] = {}

    def observe(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        """Count one change. No `old` is a creation, and no `new` a termination."""
        if not (claim := new or old):
            return
        happened = set(_marks(new)) - set(_marks(old))
        if old is None:
            happened.add(("created", "observed"))  # A claim does not record why it was made.
        if new is None:
            causes = (detail for event, detail in _marks(old) if event == "disrupted")
            happened.add(("terminated", next(causes, "deleted")))
        with self._lock:
            pool = owner_key(claim).name
            self._counts.update((event, claim.is_machine, pool, why) for event, why in happened)

    def follow(self, cluster: Cluster) -> Callable[[], None]:
        """Count from now on. Returns the function that stops it."""

        def changed(change: Change) -> None:
            if change.kind not in (NODE_CLAIMS, MACHINES):
                return
            with self._lock:
                now = dict(self._known)
                if change.old is None and change.new is None:  # Relisted: catch up on the gap.
                    machines = change.kind is MACHINES
                    now = {uid: c for uid, c in now.items() if c.is_machine != machines}
                    now |= {each.uid: as_claim(each) for each in cluster.require(change.kind).all()}
                if change.old:
                    now.pop(change.old.uid, None)
                if change.new:
                    now[change.new.uid] = as_claim(change.new)
                for uid in now | self._known:
                    if now.get(uid) is not self._known.get(uid):
                        self.observe(self._known.get(uid), now.get(uid))
                self._known = now

        list_claims(cluster)  # Loaded first, so that loading is not taken for a change.
        with self._lock:
            stop = cluster.subscribe(changed)
            self._known = {claim.uid: claim for claim in list_claims(cluster)}
        return stop

    def table(self) -> pd.DataFrame:
        rows = (
            {"counter": _name(event, machine), "pool": pool, "why": why, "count": number}
            for (event, machine, pool, why), number in self._snapshot()
        )
        return frame(rows, "counter pool why count")

    def collect(self) -> Iterator[Metric]:
        # Untyped, since the client would add `_total` to the name of a counter.
        metrics: dict[str, Metric] = {}
        for (event, machine, pool, why), number in self._snapshot():
            name = _name(event, machine)
            extra = _EXTRA_LABEL[event]
            labels = {"provisioner" if machine else "nodepool": pool} | (
                {extra: why} if extra else {}
            )
            metric = metrics.setdefault(name, Metric(name, f"Claims seen {event}", "unknown"))
            metric.add_sample(name, labels, number)
        yield from metrics.values()

    def _snapshot(self) -> list[tuple[tuple[str, bool, str, str], int]]:
        with self._lock:
            return sorted(self._counts.items())


def _name(event: str, is_machine: bool) -> str:
    return f"karpenter_{'machines' if is_machine else 'nodeclaims'}_{event}"
