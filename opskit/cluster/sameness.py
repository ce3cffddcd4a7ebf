"""Whether two connections or recordings are of one cluster. Their contexts' names cannot tell."""

from dataclasses import dataclass, field
from typing import Self

from opskit.cluster.base import Cluster
from opskit.model.kinds import NODES
from opskit.model.node import names_only_the_node


@dataclass
class Fingerprint:
    """A dump has no UID, and nor has a user who may not read it, so there are other signs too."""

    uid: str
    servers: set[str]
    node_uids: set[str]
    provider_ids: set[str]
    ids_from_names: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        nodes = cluster.read(NODES).all()
        return cls(
            cluster.uid,
            {cluster.server} - {""},
            {node.uid for node in nodes} - {""},
            {node.provider_id for node in nodes} - {""},
            {n.provider_id for n in nodes if names_only_the_node(n.provider_id, n.name)},
        )

    @property
    def is_blank(self) -> bool:
        return not (self.uid or self.servers or self.node_uids or self.provider_ids)

    def is_same(self, other: "Fingerprint") -> bool:
        if self.uid and other.uid:
            return self.uid == other.uid
        if not self.node_uids.isdisjoint(other.node_uids):
            return True
        if self.servers and other.servers:
            return not self.servers.isdisjoint(other.servers)
        shared = self.provider_ids & other.provider_ids
        # With no Node in common, an ID that is only a name is no reason to think so.
        if self.node_uids and other.node_uids:
            shared -= self.ids_from_names & other.ids_from_names
        return bool(shared)

    def add(self, other: "Fingerprint") -> None:
        """Of the same cluster at another time."""
        self.uid = self.uid or other.uid
        self.servers |= other.servers
        self.node_uids |= other.node_uids
        self.provider_ids |= other.provider_ids
        self.ids_from_names |= other.ids_from_names
