"""Which of a job's pods a rank, an address or a host name stands for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, Self

from opskit.cluster.reader import Reader
from opskit.cluster.selectors import named
from opskit.discovery.attempts import Attempt, Member
from opskit.model.kinds import NODES
from opskit.model.node import Node

_RANDOM_SUFFIX = re.compile(r"-[a-z0-9]{5}$")
_MOST_RANKS_IN_A_LIST = 4096


class Place(NamedTuple):
    member: Member | None
    how: str


def ranks_in(text: str) -> list[int]:
    """The ranks of a list such as "3, 17-19"."""
    ranks: list[int] = []
    for first, last in re.findall(r"(\d{1,7})(?:-(\d{1,7}))?", text):
        ranks += range(int(first), int(last or first) + 1)[: _MOST_RANKS_IN_A_LIST - len(ranks)]
    return ranks


class Directory:
    """`seen` gives the pod of each rank that has shown itself, which outranks any arithmetic."""

    def __init__(
        self,
        attempt: Attempt,
        nodes: Iterable[Node] = (),
        seen: Mapping[int, str] | None = None,
        processes_per_pod: int | None = None,
    ) -> None:
        self._attempt = attempt
        self._nodes = nodes
        self._shown = seen or {}
        self._processes_per_pod = processes_per_pod

    # Most attempts are never asked about a rank or a host, so each index waits for a question.
    @cached_property
    def _members(self) -> list[Member]:
        # Of two pods in one place, the one that failed is the one that a log speaks of.
        return sorted(self._attempt.members, key=lambda m: (m.pod.phase == "Failed", m.gone))

    @cached_property
    def _by_name(self) -> dict[str, Member]:
        return {member.pod.name: member for member in self._members}

    @cached_property
    def _by_rank(self) -> dict[int, Member]:
        return {member.rank: member for member in self._members if member.rank is not None}

    @cached_property
    def _seen(self) -> dict[int, Member]:
        by_name = self._by_name
        return {rank: by_name[pod] for rank, pod in self._shown.items() if pod in by_name}

    @cached_property
    def _each(self) -> int | None:
        gpus = max((member.pod.gpus for member in self._by_rank.values()), default=0)
        return self._processes_per_pod or self._fitting(gpus or 1)

    @classmethod
    def of(cls, reader: Reader, attempt: Attempt, seen: Mapping[int, str] | None = None) -> Self:
        """One that also knows the addresses of the attempt's nodes."""
        nodes = filter(None, map(reader.read(NODES, only=named(attempt.nodes)).get, attempt.nodes))
        return cls(attempt, nodes, seen)

    def pod(self, name: str) -> Member | None:
        return self._by_name.get(name)

    def rank(self, rank: int) -> Place:
        if rank in self._seen:
            return Place(self._seen[rank], "Its log has that rank")
        return self._computed(rank, self._each)

    def node_rank(self, rank: int) -> Place:
        return self._computed(rank, 1)

    def host(self, text: str) -> Place:
        """By an address or a name. A zone, a port or a domain may follow it."""
        host = text.strip("[]").partition("%")[0].removeprefix("::ffff:").lower()
        host = re.sub(r"^([^:]+):\d+$", r"\1", host)
        short = host if re.fullmatch(r"[\d.]+", host) else host.partition(".")[0]
        unknown = "No pod or node of this attempt has it. It may be on a secondary network."
        return self._hosts.get(host) or self._hosts.get(short) or Place(None, unknown)

    def _computed(self, rank: int, each: int | None) -> Place:
        if not self._by_rank or each is None:
            return Place(
                None,
                f"This {self._attempt.framework} picks its ranks at run time. Use an IP address.",
            )
        place, local = divmod(rank, each)
        how = f"Node rank {place}, local rank {local}, at {each} a pod"
        if place not in self._by_rank:
            return Place(None, f"{how}: that pod was not found")
        return Place(self._by_rank[place], how)

    def _fitting(self, usual: int) -> int | None:
        """Processes a pod: the nearest to one for each GPU that agrees with the ranks seen."""
        placed = [(rank, m.rank) for rank, m in self._seen.items() if m.rank is not None]
        for each in (usual, *range(1, 73)):
            if all(rank // each == place for rank, place in placed):
                return each
        return None

    @cached_property
    def _hosts(self) -> dict[str, Place]:
        members = self._members
        on_node: dict[str, list[Member]] = defaultdict(list)
        for member in members:
            on_node[member.pod.node_name].append(member)
        aliases = {name: [name, name.partition(".")[0]] for name in on_node}
        for node in self._nodes:
            if node.name in aliases:
                aliases[node.name] += [each.address for each in node.status.addresses]
                aliases[node.name].append(node.provider_id.rpartition("/")[2])
        claims: dict[str, set[str]] = defaultdict(set)
        for name, known_as in aliases.items():
            for alias in known_as:
                claims[alias.lower()].add(name)
        hosts = {}
        for alias, (name, *others) in claims.items():
            if alias and not others:
                member = max(reversed(on_node[name]), key=lambda each: each.pod.gpus)
                hosts[alias] = Place(member, "The node's name or address")
        for member in members:
            pod = member.pod
            if member.index is not None:  # An indexed pod's host name has no random part.
                hosts[_RANDOM_SUFFIX.sub("", pod.name)] = Place(member, "The pod's host name")
            hosts[pod.name] = Place(member, "The pod's name")
            if pod.status.pod_ip:
                hosts[pod.status.pod_ip.lower()] = Place(member, "The pod's address")
        return hosts
