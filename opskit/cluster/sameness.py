"""Whether two connections or recordings are of one cluster. Their contexts' names cannot tell."""

from dataclasses import dataclass
from typing import Self

from opskit.cluster.base import Cluster
from opskit.model.kinds import NODES


@dataclass
class Fingerprint:
    """A dump has no UID, and nor has a user who may not read it, so there are other signs too."""

    uid: str
    servers: set[str]
    node_uids: set[str]
    provider_ids: set[str]

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        nodes = cluster.read(NODES).all()
        return cls(
            cluster.uid,
            {cluster.server} - {""},
            {node.uid for node in nodes} - {""},
            {node.provider_id for node in nodes} - {""},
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
        # The weakest sign, since some providers make their IDs from the nodes' names.
        return not self.provider_ids.isdisjoint(other.provider_ids)

    def add(self, other: "Fingerprint") -> None:
        """Of the same cluster at another time."""
        self.uid = self.uid or other.uid
        self.servers |= other.servers
        self.node_uids |= other.node_uids
        self.provider_ids |= other.provider_ids
