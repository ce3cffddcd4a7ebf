"""Each way in which a dump and the truth differ: is it real, and what harm does it do?"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from opskit.cachedebug.caches import OWN, Truth
from opskit.cachedebug.dumps import CachedNode, CachedPod, Dump
from opskit.cachedebug.filters import ports, resources
from opskit.model.fit import obstacles
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.support.text import count, name_list

CONFIRMED = "confirmed"
TRANSIENT = "transient"
EXPLAINED = "explained"
_SETTLED = timedelta(seconds=15)  # Watch lag, and the difference between two clocks.


@dataclass(frozen=True, slots=True)
class Difference:
    status: str
    problem: str
    name: str
    node: str
    uid: str
    harm: str
    cached: str = ""
    """The cached value, so that two checks agree only if the cache has not moved."""

    @property
    def identity(self) -> tuple[str, ...]:
        return self.problem, self.name, self.node, self.uid, self.cached


@dataclass
class Comparison:
    dump: Dump
    truth: Truth
    schedulers: Collection[str]

    def __iter__(self) -> Iterator[Difference]:
        if self.dump.incomplete:
            why = f"{self.dump.incomplete} Nothing is reported as missed. Take the dump again."
            yield Difference(EXPLAINED, "incomplete dump", "", "", "", why)
        places = [(node, pod) for node in self.dump.nodes.values() for pod in node.pods]
        for node, pod in [*places, *((None, pod) for pod in self.dump.queue)]:
            yield from self._cached_pod(node, pod)
        seen = Counter(pod.uid for pod in [*(pod for _, pod in places), *self.dump.queue])
        for uid in (uid for uid, times in seen.items() if times > 1):
            name = self.truth.pods[uid].key if uid in self.truth.pods else uid
            yield Difference(TRANSIENT, "cached twice", name, "", uid, "It may be counted twice.")
        for node in self.dump.nodes.values():
            yield from self._cached_node(node)
        if self.dump.complete:
            yield from self._missed(seen)

    @property
    def _own(self) -> bool:
        return self.dump.source == OWN

    def _predates(self, moment: datetime | None) -> str:
        """Confirmed if it happened well before the dump, so that the cache should have known."""
        taken = self.dump.time
        if self._own or moment is None or taken is None:
            return TRANSIENT
        is_plausible = taken < self.truth.time + _SETTLED  # A log's zone may not be UTC.
        return CONFIRMED if is_plausible and moment < taken - _SETTLED else TRANSIENT

    def _cached_pod(self, node: CachedNode | None, pod: CachedPod) -> Iterator[Difference]:
        real = self.truth.pods.get(pod.uid)
        place = node.name if node else ""

        def found(status: str, problem: str, harm: str) -> Difference:
            return Difference(status, problem, pod.key, place, pod.uid, harm, pod.version)

        if pod.uid in self.truth.holds:
            yield found(EXPLAINED, "redundant pod", "It stands for a Koordinator Reservation.")
        elif real is None or (real.finished and not self._own):
            yield found(*self._ghost(node, pod, real))
        elif pod.version not in ("", real.metadata.resource_version):
            yield found(TRANSIENT, "outdated pod", "Tables show an old version of it.")
        elif place and not real.node_name:
            yield found(TRANSIENT, "assumed pod", "It is placed in the cache, and not yet bound.")
        elif place != real.node_name:
            where = f"on {place}" if place else "as waiting"
            harm = (
                f"It runs on {real.node_name}, which may be overcommitted, and is cached {where}."
            )
            yield found(self._predates(_bound_at(real)), "wrong node", harm)

    def _ghost(
        self, node: CachedNode | None, pod: CachedPod, real: Pod | None
    ) -> tuple[str, str, str]:
        if self._own:
            return TRANSIENT, "redundant pod", "Tables still show it, though it is gone."
        # A deleted pod leaves no date behind, but its end or its successor's birth may.
        successor = self._by_key.get(pod.key)
        ended = real.exit.finished_at if real and real.exit else None
        born = successor.metadata.creation_timestamp if successor and not real else None
        status = self._predates(ended or born)
        if node is None:
            return status, "redundant pod", "It waits in the queue, though it is gone."
        gpus = real.gpus if real else self._unaccounted(node)
        alone = real or sum(p.uid not in self.truth.pods for p in node.pods) == 1
        who = "A ghost pod holds" if alone else "Ghost pods hold"
        harm = f"{who} {count(gpus, 'GPU') if gpus else 'room'} on {node.name}"
        if starved := self._starved(node):
            # Had the scheduler seen it go, it would have placed these by now.
            verb = "is" if len(starved) == 1 else "are"
            return (
                CONFIRMED,
                "redundant pod",
                f"{harm}, which is why {name_list(starved)} {verb} Pending.",
            )
        return status, "redundant pod", f"{harm}."

    @cached_property
    def _by_key(self) -> dict[str, Pod]:
        return {pod.key: pod for pod in self.truth.pods.values()}

    @cached_property
    def _occupants(self) -> dict[str, list[Pod]]:
        found = defaultdict(list)
        for pod in self.truth.pods.values():
            if not pod.finished:
                found[pod.node_name].append(pod)
        return found

    @cached_property
    def _used(self) -> Counter[str]:
        return Counter({name: sum(p.gpus for p in pods) for name, pods in self._occupants.items()})

    def _unaccounted(self, node: CachedNode) -> int:
        known = (self.truth.pods.get(pod.uid) for pod in node.pods)
        return node.gpus_requested - sum(pod.gpus for pod in known if pod)

    def _starved(self, node: CachedNode) -> list[str]:
        """Pods that are still refused for lack of GPUs, and that really fit here."""
        if not (real := self.truth.nodes.get(node.name)):
            return []
        free = real.gpus - self._used[node.name]
        believed = node.gpus - node.gpus_requested
        queued = filter(None, (self.truth.pods.get(pod.uid) for pod in self.dump.queue))
        return sorted(
            pod.key
            for pod in queued
            if believed < pod.gpus <= free and _is_refused_for_room(pod)
            if self._fits(pod, real, free)
        )

    def _fits(self, pod: Pod, node: Node, free_gpus: int) -> bool:
        occupants = self._occupants[node.name]
        limits = (
            *obstacles(pod, node),
            *resources.limits(resources.requests(pod), node, occupants, free_gpus),
            *ports.limits(pod, occupants),
        )
        return all(limit.pods for limit in limits)

    def _cached_node(self, node: CachedNode) -> Iterator[Difference]:
        def found(status: str, problem: str, harm: str, cached: object = "") -> Difference:
            return Difference(status, problem, node.name, node.name, "", harm, str(cached))

        real = self.truth.nodes.get(node.name)
        if node.deleted:
            if real is None and not self._own:
                yield found(EXPLAINED, "redundant node", "A placeholder, until its pods are gone.")
        elif real is None:
            yield found(TRANSIENT, "redundant node", "It is still cached, though it is gone.")
        elif node.version not in ("", real.metadata.resource_version):
            yield found(
                TRANSIENT, "outdated node", "Tables show an old version of it.", node.version
            )
        elif node.allocatable and node.gpus != real.gpus:
            harm = f"The cache has {count(node.gpus, 'GPU')} allocatable; the Node has {real.gpus}."
            yield found(TRANSIENT, "allocatable GPUs", harm, node.gpus)
        all_known = all(pod.uid in self.truth.pods for pod in node.pods)
        if (
            not self._own
            and self.dump.complete
            and all_known
            and (extra := self._unaccounted(node))
        ):
            asked = node.gpus_requested - extra
            harm = (
                f"The cache counts {count(node.gpus_requested, 'GPU')} used; its pods ask {asked}."
            )
            yield found(CONFIRMED, "requested GPUs", harm)

    def _missed(self, seen: Collection[str]) -> Iterator[Difference]:
        for name, node in self.truth.nodes.items():
            if name not in self.dump.nodes or self.dump.nodes[name].deleted:
                harm = "Tables lack it." if self._own else f"Its {node.gpus} GPUs are never used."
                status = self._predates(node.metadata.creation_timestamp)
                yield Difference(status, "missed node", name, name, "", harm)
        for uid, pod in self.truth.pods.items():
            if uid not in seen and (self._own or not pod.finished):
                status, harm = self._missed_pod(pod)
                yield Difference(status, "missed pod", pod.key, pod.node_name, uid, harm)

    def _missed_pod(self, pod: Pod) -> tuple[str, str]:
        scheduler = pod.spec.scheduler_name or "default-scheduler"
        if self._own:
            return TRANSIENT, "Tables lack it."
        if pod.node_name:
            held = f"Its {count(pod.gpus, 'GPU')}" if pod.gpus else "Its room"
            harm = f"{held} on {pod.node_name} may be given out twice."
            return self._predates(_bound_at(pod)), harm
        if self.dump.source.startswith("godel"):
            return EXPLAINED, "Gödel holds an unbound pod in only one of its parts."
        if scheduler not in self.schedulers:
            return EXPLAINED, f"It waits for another scheduler, {scheduler}."
        return TRANSIENT, "It is in no queue, so it would never be scheduled."


def _is_refused_for_room(pod: Pod) -> bool:
    refusal = pod.condition("PodScheduled")
    return not pod.node_name and refusal is not None and "Insufficient" in refusal.message


def _bound_at(pod: Pod) -> datetime | None:
    bound = pod.condition("PodScheduled")
    return (bound and bound.last_transition_time) or pod.metadata.creation_timestamp
