"""How many of some like pods each node would take, by all of the scheduler's filters together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from opskit.cachedebug.dumps import Dump
from opskit.cachedebug.filters import ports, resources, vgpus
from opskit.cachedebug.filters.affinity import PodAffinityFilter
from opskit.cachedebug.filters.spread import SpreadFilter
from opskit.cachedebug.refusal import refusal_of
from opskit.cluster.reader import Reader, gpus_in_use
from opskit.model.fit import FitCause, Limit, obstacles
from opskit.model.holds import Reservation
from opskit.model.kinds import RESERVATIONS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.model.quantity import is_gpu
from opskit.support.text import name_list

DEFAULT_SCHEDULER = "default-scheduler"
_USUAL_SLOTS = 110
# In kube-scheduler's order, what comes before the count of resources.
_BEFORE_RESOURCES = (FitCause.CORDON, FitCause.TAINT, FitCause.SELECTOR, FitCause.HOST_PORT)


class _Residents(NamedTuple):
    """The unfinished pods, by the name of a node."""

    bound: dict[str, list[Pod]]
    nominated: dict[str, list[Pod]]


class Placement:
    """One question about one moment of a cluster.

    Attributes:
        gang: The pods that wait.
        pod: The first of them, which stands for all.
        dump: The scheduler's cache, if it was given.
        nodes: Every node, in order of name.
        refusal: What the scheduler last said of that pod.
    """

    def __init__(self, reader: Reader, gang: Sequence[Pod], dump: Dump | None = None) -> None:
        self.gang = gang
        self.pod = gang[0]
        self.dump = dump
        self.nodes = reader.nodes()
        self.refusal = refusal_of(self.pod)
        self._reader = reader
        self._gpus_used = gpus_in_use(reader)
        self._requests = resources.requests(self.pod)
        self._residents = _residents(reader.pods(), gang)
        self._holds = _holds_against(self.pod, reader.read(RESERVATIONS).all())
        self._affinity, self._spread = self._filters_among_pods()

    def free_gpus(self, node: Node) -> int:
        if vgpus.resources_of(node):
            return vgpus.free_cards(node, self._residents.bound[node.name])
        return max(node.gpus - self._gpus_used[node.name], 0)

    def limit(self, node: Node) -> Limit:
        """The first rule that keeps the pod off the node, or else how many copies fit."""
        return _tightest(self.limits(node))

    def limits(self, node: Node) -> Iterator[Limit]:
        """What every rule allows, with the likeliest to be of use to a reader first."""
        yield from obstacles(self.pod, node)
        yield from self._room_on(node)
        yield from self._spread.limits(node)
        yield from self._affinity.limits(node)
        yield from self._cache_limits(node)

    def together(self) -> int | None:
        """How many of the gang find room, where each one placed changes what the next may do.

        None if they have no such rule, so that each node's count simply adds up.
        """
        if not (self._spread.applies or self._affinity.binds_copies):
            return None
        affinity, spread = self._filters_among_pods()
        room = {node.name: self._room_alone(node) for node in self.nodes}
        groups = Counter[tuple[str | None, ...]]()
        for node in self.nodes:
            groups[affinity.group_of(node)] += self.limit(node).pods
        # Pods that want one another follow the first, so it goes where most can follow.
        nodes = sorted(self.nodes, key=lambda node: -groups[affinity.group_of(node)])
        placed = 0
        before = -1
        while before < placed < len(self.gang):
            before = placed
            nodes = [node for node in nodes if room[node.name]]
            for node in nodes:
                if all(limit.pods for limit in (*spread.limits(node), *affinity.limits(node))):
                    affinity.add(self.pod, node)
                    spread.add(self.pod, node)
                    room[node.name] -= 1
                    placed += 1
        return min(placed, len(self.gang))

    @property
    def weighed(self) -> set[FitCause]:
        """The causes that have been looked for. A scheduler may add spreading of its own."""
        applies = {
            FitCause.SPREAD: self._spread.applies,
            FitCause.POD_AFFINITY: self._affinity.applies,
        }
        return {cause for cause in FitCause if applies.get(cause, True)}

    @property
    def not_weighed(self) -> list[str]:
        """What bears on this pod, and opskit cannot count."""
        found = [
            f"{name}, which no node advertises and so is left to the scheduler"
            for name in self._left_to_scheduler
        ]
        if self.pod.spec.resource_claims:
            found.append("its DRA claims")
        if unknown := self._affinity.unknown_namespaces:
            found.append(f"the labels of the namespace {name_list(sorted(unknown))}")
        return found

    @property
    def offered_nowhere(self) -> list[str]:
        """The resources that the pod must have from a node, and that no node advertises."""
        by_card = {name for node in self.nodes for name in vgpus.resources_of(node)}
        excused = {*self._left_to_scheduler, *(by_card - self._counted_by_scheduler)}
        return [name for name in self._unadvertised if name not in excused]

    def _filters_among_pods(self) -> tuple[PodAffinityFilter, SpreadFilter]:
        affinity = PodAffinityFilter(self._reader, self.pod)
        spread = SpreadFilter(self.pod, self.nodes)
        for node in self.nodes:
            for other in self._residents.bound[node.name]:
                affinity.add(other, node)
                spread.add(other, node)
        return affinity, spread

    def _room_alone(self, node: Node) -> int:
        """Without the rules among pods."""
        if any(obstacles(self.pod, node)) or any(self._cache_limits(node)):
            return 0
        return _tightest(self._room_on(node)).pods

    def _room_on(self, node: Node) -> Iterator[Limit]:
        """Beside its pods, and then also beside those for whom room is being kept."""
        occupants = self._residents.bound[node.name]
        yield from self._room_beside(node, occupants)
        if holds := self._holds[node.name]:
            # A pod that has taken up a hold lives inside it.
            inside = {owner.uid for hold in holds for owner in hold.status.current_owners}
            occupants = [pod for pod in occupants if pod.uid not in inside]
            occupants += [hold.spec.template for hold in holds]
            detail = f"Held by {name_list(hold.name for hold in holds)}"
            for limit in self._room_beside(node, occupants):
                yield limit._replace(cause=FitCause.RESERVATION, detail=detail)
        if nominated := self._residents.nominated[node.name]:
            detail = f"Its room is promised to {name_list(pod.key for pod in nominated)}"
            for limit in self._room_beside(node, [*occupants, *nominated]):
                yield limit._replace(cause=FitCause.NOMINATED, detail=detail)

    def _room_beside(self, node: Node, occupants: Sequence[Pod]) -> Iterator[Limit]:
        free = self.free_gpus(node)
        wanted = self._counted_on(node)
        for name in sorted(vgpus.SHARE_SIZES & wanted.keys() - node.status.allocatable.keys()):
            if name not in self._counted_by_scheduler:
                detail = f"It has registered no cards to share, which {name} calls for"
                yield Limit(0, FitCause.VGPU, detail, name)
        yield from resources.limits(wanted, node, occupants, free)
        yield from resources.shared_gpu_limits(self.pod, node, occupants)
        yield from vgpus.limits(self.pod, node, occupants, max(_USUAL_SLOTS, len(self.gang)))
        yield from ports.limits(self.pod, occupants)

    def _cache_limits(self, node: Node) -> Iterator[Limit]:
        if self.dump:
            yield from resources.cache_limits(self._counted_on(node), node, self.dump)

    def _counted_on(self, node: Node) -> dict[str, int]:
        """The requests that are set against the node's own totals."""
        by_card = set(vgpus.resources_of(node)) - self._counted_by_scheduler
        skipped = {*by_card, *self._left_to_scheduler}
        return {name: amount for name, amount in self._requests.items() if name not in skipped}

    @cached_property
    def _counted_by_scheduler(self) -> set[str]:
        """By its own word. It counts whatever no extender is set up to take over."""
        return self.refusal.insufficient if self.refusal else set()

    @cached_property
    def _unadvertised(self) -> list[str]:
        advertised = {resources.SLOTS}
        for node in self.nodes:
            advertised.update(node.status.capacity, node.status.allocatable)
        return [name for name in self._requests if name not in advertised]

    @cached_property
    def _left_to_scheduler(self) -> list[str]:
        """Resources that only an extender or a plugin knows, and whose rules opskit does not."""
        ours = {*vgpus.SHARE_SIZES, *self._counted_by_scheduler}
        extended = (name for name in self._unadvertised if "/" in name and not is_gpu(name))
        return [name for name in extended if name not in ours and self._is_passed_over(name)]

    def _is_passed_over(self, name: str) -> bool:
        """Whether anything shows that a node need not advertise this resource."""
        if self.pod.spec.scheduler_name not in ("", DEFAULT_SCHEDULER):
            return True
        # Had it counted this one, it would have named it for each node that got so far.
        if self.refusal and self.refusal.of_every_node:
            by_node = [reason for reason in self.refusal.reasons if reason.nodes]
            if not self.refusal.reasons or any(r.cause not in _BEFORE_RESOURCES for r in by_node):
                return True
        return any(pod.request(name) for pods in self._residents.bound.values() for pod in pods)


def _tightest(limits: Iterable[Limit]) -> Limit:
    allowed = []
    for limit in limits:
        if not limit.pods:
            return limit
        allowed.append(limit.pods)
    return Limit(min(allowed, default=_USUAL_SLOTS), FitCause.FITS, "")


def _residents(pods: Iterable[Pod], gang: Sequence[Pod]) -> _Residents:
    """A pod yields only to nominated pods of at least its priority, and the gang not to itself."""
    found = _Residents(defaultdict(list), defaultdict(list))
    own = {pod.key for pod in gang}
    for pod in pods:
        if pod.finished:
            continue
        if pod.node_name:
            found.bound[pod.node_name].append(pod)
        elif pod.spec.priority >= gang[0].spec.priority and pod.key not in own:
            found.nominated[pod.status.nominated_node_name].append(pod)
    return found


def _holds_against(pod: Pod, holds: Iterable[Reservation]) -> dict[str, list[Reservation]]:
    found = defaultdict(list)
    for hold in holds:
        if hold.phase in ("Available", "Waiting") and not any(o.matches(pod) for o in hold.owners):
            found[hold.node_name].append(hold)
    return found
