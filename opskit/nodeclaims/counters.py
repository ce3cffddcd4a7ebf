"""The seven lifecycle counters, fed by a caller or by the transitions that a watch shows."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from opskit.cluster.base import Change, Cluster
from opskit.errors import InvalidInput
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


class _Series(NamedTuple):
    """What tells one labelled counter from another."""

    event: str
    is_machine: bool
    pool: str
    why: str

    @property
    def metric(self) -> str:
        return f"karpenter_{'machines' if self.is_machine else 'nodeclaims'}_{self.event}"

    @property
    def labels(self) -> dict[str, str]:
        labels = {"provisioner" if self.is_machine else "nodepool": self.pool}
        if extra := _EXTRA_LABEL[self.event]:
            labels[extra] = self.why
        return labels


def _events(claim: NodeClaim | None) -> Iterator[tuple[str, str]]:
    """What its conditions say has happened to it, and why."""
    if claim is None:
        return
    for condition in claim.status.conditions:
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


class ClaimCounter:
    """One counter with its labels, as a method of `LifecycleCounters` gives it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._value = 0

    @property
    def value(self) -> int:
        """The count so far."""
        return self._value

    def inc(self, amount: int = 1) -> None:
        """Add to the count. Any thread may.

        Args:
            amount: How much.

        Raises:
            InvalidInput: It is negative, or not a whole number.
        """
        if not (isinstance(amount, int) and amount >= 0):
            raise InvalidInput(f"A counter cannot rise by {amount!r}. Give a whole number from 0.")
        with self._lock:
            self._value += amount


class LifecycleCounters(Collector):
    """Karpenter's seven counters of what has happened to claims, under their v0.32 names.

    Count with `follow`, with `observe`, or through a counter's own `inc`. Then read `table()`, or
    register this with a Prometheus registry.

    Example:
        >>> from opskit import nodeclaims
        >>> counters = nodeclaims.LifecycleCounters()
        >>> counters.created(nodeclaims.get(cluster, "h100-gpu-060"), "provisioning").inc()
        >>> counters.table().values.tolist()
        [['karpenter_nodeclaims_created', 'h100', 'provisioning', 1]]
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._counters = defaultdict[_Series, ClaimCounter](ClaimCounter)
        self._known: dict[str, NodeClaim] = {}

    def created(self, claim: NodeClaim, reason: str) -> ClaimCounter:
        """Get the counter `karpenter_nodeclaims_created`, or its twin for a Machine.

        Args:
            claim: The claim whose pool labels the counter.
            reason: Why it was made.

        Returns:
            The counter, unchanged. Call its `inc` to count.

        Raises:
            InvalidInput: `claim` is not a `NodeClaim`.
        """
        return self._counter("created", claim, reason)

    def launched(self, claim: NodeClaim) -> ClaimCounter:
        """Get the counter `karpenter_nodeclaims_launched`, or its twin for a Machine.

        Args:
            claim: The claim whose pool labels the counter.

        Returns:
            The counter, unchanged. Call its `inc` to count.

        Raises:
            InvalidInput: `claim` is not a `NodeClaim`.
        """
        return self._counter("launched", claim)

    def registered(self, claim: NodeClaim) -> ClaimCounter:
        """Get the counter `karpenter_nodeclaims_registered`, or its twin for a Machine.

        Args:
            claim: The claim whose pool labels the counter.

        Returns:
            The counter, unchanged. Call its `inc` to count.

        Raises:
            InvalidInput: `claim` is not a `NodeClaim`.
        """
        return self._counter("registered", claim)

    def initialized(self, claim: NodeClaim) -> ClaimCounter:
        """Get the counter `karpenter_nodeclaims_initialized`, or its twin for a Machine.

        Args:
            claim: The claim whose pool labels the counter.

        Returns:
            The counter, unchanged. Call its `inc` to count.

        Raises:
            InvalidInput: `claim` is not a `NodeClaim`.
        """
        return self._counter("initialized", claim)

    def disrupted(self, claim: NodeClaim, type_: str) -> ClaimCounter:
        """Get the counter `karpenter_nodeclaims_disrupted`, or its twin for a Machine.

        Args:
            claim: The claim whose pool labels the counter.
            type_: The kind of disruption.

        Returns:
            The counter, unchanged. Call its `inc` to count.

        Raises:
            InvalidInput: `claim` is not a `NodeClaim`.
        """
        return self._counter("disrupted", claim, type_)

    def drifted(self, claim: NodeClaim, type_: str) -> ClaimCounter:
        """Get the counter `karpenter_nodeclaims_drifted`, or its twin for a Machine.

        Args:
            claim: The claim whose pool labels the counter.
            type_: The kind of drift.

        Returns:
            The counter, unchanged. Call its `inc` to count.

        Raises:
            InvalidInput: `claim` is not a `NodeClaim`.
        """
        return self._counter("drifted", claim, type_)

    def terminated(self, claim: NodeClaim, reason: str) -> ClaimCounter:
        """Get the counter `karpenter_nodeclaims_terminated`, or its twin for a Machine.

        Args:
            claim: The claim whose pool labels the counter.
            reason: Why it was ended.

        Returns:
            The counter, unchanged. Call its `inc` to count.

        Raises:
            InvalidInput: `claim` is not a `NodeClaim`.
        """
        return self._counter("terminated", claim, reason)

    def observe(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        """Count what happened between two versions of one claim.

        Args:
            old: The claim before. None means that it was created, for the reason "observed".
            new: The claim after. None means that it was terminated, for the reason of its
                disruption or else "deleted".
        """
        if not (claim := new or old):
            return
        happened = set(_events(new)) - set(_events(old))
        if old is None:
            happened.add(("created", "observed"))  # A claim does not record why it was made.
        if new is None:
            causes = (why for event, why in _events(old) if event == "disrupted")
            happened.add(("terminated", next(causes, "deleted")))
        with self._lock:
            for event, why in happened:
                self._counter(event, claim, why).inc()

    def follow(self, cluster: Cluster) -> Callable[[], None]:
        """Count every change to the cluster's claims from now on.

        Args:
            cluster: A live cluster.

        Returns:
            The function that stops the counting.

        Raises:
            Unavailable: The cluster has no Karpenter, or the claims cannot be read.
        """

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
        """The counts so far, with a row for each labelled counter.

        The columns are `counter` (the metric's name), `pool`, `why` (the reason or the type, where
        the counter has one) and `count`.
        """
        rows = (
            {"counter": series.metric, "pool": series.pool, "why": series.why, "count": number}
            for series, number in self._counts()
        )
        return frame(rows, "counter pool why count")

    def collect(self) -> Iterator[Metric]:
        """Give the metrics, for a Prometheus registry."""
        metrics: dict[str, Metric] = {}
        for series, number in self._counts():
            # Untyped, since the client would add `_total` to the name of a counter.
            untyped = Metric(series.metric, f"Claims seen {series.event}", "unknown")
            metric = metrics.setdefault(series.metric, untyped)
            metric.add_sample(series.metric, series.labels, number)
        yield from metrics.values()

    def _counter(self, event: str, claim: NodeClaim, why: str = "") -> ClaimCounter:
        if not isinstance(claim, NodeClaim):
            raise InvalidInput(f"Expected a NodeClaim, not {claim!r}. Use one that `get` returned.")
        with self._lock:
            return self._counters[_Series(event, claim.is_machine, owner_key(claim).name, str(why))]

    def _counts(self) -> list[tuple[_Series, int]]:
        with self._lock:
            return sorted((series, counter.value) for series, counter in self._counters.items())
