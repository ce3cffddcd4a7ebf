"""Whether Karpenter can go ahead with a claim, from all that blocks it and all that is unknown."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from opskit.cluster.base import Cluster
from opskit.cluster.reader import Found
from opskit.errors import NotFound, Unavailable
from opskit.model.base import is_true
from opskit.model.claims import DO_NOT_DISRUPT, is_v1
from opskit.model.gaps import Gap, gap_from
from opskit.model.kinds import EVENTS, NODE_POOLS, NODES, PDBS, PODS, Kind, R
from opskit.model.objects import Event
from opskit.model.pod import Pod
from opskit.nodeclaims.blockers import pods
from opskit.nodeclaims.blockers.blocker import BlockedBy, DisruptionBlocker
from opskit.nodeclaims.blockers.pools import Pool, PoolMember
from opskit.nodeclaims.relations import OwnerKey, owner, owner_key
from opskit.support.text import stamp

# Karpenter repeats an event for as long as it holds, though at most every 15 minutes.
_EVENT_HOLDS = timedelta(minutes=20)
_MOST_CHARACTERS = 400
# Consolidation also reports these, of pods that a grace period lets drift pass over.
_ABOUT_PODS = re.compile(r"\bpdbs?\b|do-not-(disrupt|evict)", re.IGNORECASE)


@dataclass
class Outlook:
    """What stands in the way of one claim's replacement or removal.

    Attributes:
        blockers: What holds it up now.
        overridden: What will only delay the drain, because the claim has a grace period.
        gaps: What could not be read, and might hold a blocker.
        has_work: Some pod on it would need another node.
    """

    blockers: list[DisruptionBlocker] = field(default_factory=list)
    overridden: list[DisruptionBlocker] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    has_work: bool = False


class Outlooks:
    """For one audit. Pods, their budgets and events are read only once some claim needs them."""

    def __init__(self, cluster: Cluster, members: Sequence[PoolMember]) -> None:
        self._cluster = cluster
        self._now = cluster.now()
        self._members = defaultdict[OwnerKey, list[PoolMember]](list)
        self._pools: dict[OwnerKey, Pool] = {}
        for member in members:
            self._members[owner_key(member.claim)].append(member)

    def of_replacement(self, member: PoolMember, reason: str) -> Outlook:
        """For a disruption that Karpenter chooses. `reason` is as a budget names it."""
        outlook = Outlook()
        here = self._pods_on(member, outlook)
        outlook.has_work = any(map(pods.needs_a_new_node, here))
        outlook.blockers += self._by_node(member, outlook)
        outlook.blockers += self._by_pool(member, reason, outlook)
        held = self._by_pods(member, here, outlook)
        if member.claim.spec.termination_grace_period:
            outlook.overridden += held
        else:
            outlook.blockers += held
        outlook.blockers += self._by_its_own_word(member, outlook)
        return outlook

    def of_removal(self, member: PoolMember) -> Outlook:
        """For a claim that has been deleted. Budgets and the Node's annotation no longer count."""
        outlook = Outlook()
        drained = list(filter(pods.is_drained, self._pods_on(member, outlook)))
        outlook.blockers += self._by_pods(member, drained, outlook)
        detached = member.claim.condition("VolumesDetached")
        if detached and detached.status == "Unknown":
            outlook.blockers.append(
                DisruptionBlocker(BlockedBy.VOLUMES, "Its volumes are still attached.")
            )
        return outlook

    def _by_node(self, member: PoolMember, outlook: Outlook) -> Iterator[DisruptionBlocker]:
        claim, node = member
        unseen = node is None and self._read(NODES, outlook).gaps
        if not (is_true(claim.status.conditions, "Initialized") and (node or unseen)):
            yield DisruptionBlocker(
                BlockedBy.START_UP, "Only a claim with an initialized Node is disrupted."
            )
        # The claim's annotation is copied once, at registration, and never read again.
        if node and node.annotations.get(DO_NOT_DISRUPT) == "true":
            yield DisruptionBlocker(
                BlockedBy.DO_NOT_DISRUPT, f"{DO_NOT_DISRUPT} is set on its Node."
            )

    def _by_pool(
        self, member: PoolMember, reason: str, outlook: Outlook
    ) -> Iterator[DisruptionBlocker]:
        key = owner_key(member.claim)
        try:
            if key not in self._pools:
                found = owner(self._cluster, member.claim)
                self._pools[key] = Pool(found, self._members[key], self._now)
        except Unavailable as error:
            outlook.gaps.append(gap_from(NODE_POOLS.title, error))
            return
        except NotFound:
            yield DisruptionBlocker(
                BlockedBy.POOL, f"There is no pool {key.name!r} to replace it from."
            )
            return
        if blocker := self._pools[key].budget_blocker(reason):
            yield blocker
        yield from self._pools[key].launch_blockers(member, has_work=outlook.has_work)

    def _by_pods(
        self, member: PoolMember, here: Sequence[Pod], outlook: Outlook
    ) -> list[DisruptionBlocker]:
        found = list(pods.protections(here, self._now, is_legacy=not is_v1(member.claim)))
        if any(map(pods.is_drained, here)):
            found += pods.refusals(here, self._read(PDBS, outlook).all())
        return found

    def _by_its_own_word(self, member: PoolMember, outlook: Outlook) -> Iterator[DisruptionBlocker]:
        """Only Karpenter knows whether its simulation found room for the pods."""
        names = [(member.claim.kind, member.claim.name), (NODES.name, member.name)]
        events = [event for name in names for event in self._blocked_events.get(name, ())]
        if not outlook.gaps:
            events = [event for event in events if not _ABOUT_PODS.search(event.text)]
        if events:
            last = max(events, key=lambda event: event.last_seen or self._now)
            said = textwrap.shorten(last.text, _MOST_CHARACTERS, placeholder=" …").rstrip(".")
            detail = f"At {stamp(last.last_seen)}, Karpenter said: {said}."
            yield DisruptionBlocker(BlockedBy.KARPENTER, detail, is_certain=False)

    @cached_property
    def _blocked_events(self) -> dict[tuple[str, str], list[Event]]:
        found = defaultdict(list)
        # Events about what has no namespace go to this one.
        for event in self._cluster.read(EVENTS, "default").all():
            is_recent = self._now - (event.last_seen or self._now) < _EVENT_HOLDS
            if event.reason == "DisruptionBlocked" and is_recent:
                found[event.subject.kind, event.subject.name].append(event)
        return found

    def _pods_on(self, member: PoolMember, outlook: Outlook) -> list[Pod]:
        if member.node is None:
            return []
        found = self._read(PODS, outlook).lookup(_by_node, member.node.name)
        return sorted(found, key=lambda pod: pod.key)

    def _read(self, kind: Kind[R], outlook: Outlook) -> Found[R]:
        found = self._cluster.read(kind)
        outlook.gaps += found.gaps
        return found


def _by_node(pod: Pod) -> tuple[str]:
    return (pod.node_name,)
