"""How claims, nodes, pods and pools refer to one another. Provider IDs join, and never names."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from opskit.cluster.base import Cluster
from opskit.errors import NotFound, OpskitError
from opskit.model.base import Resource
from opskit.model.claims import NODE_POOL, PROVISIONER, ClaimKey, NodeClaim, NodePool, StoredMachine
from opskit.model.decoding import from_json
from opskit.model.kinds import NODE_POOLS, NODES, PROVISIONERS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.nodeclaims.conversion import from_provisioner
from opskit.nodeclaims.storage import list_claims, of_both_kinds
from opskit.support.text import name_list


class _AboutProviderId(OpskitError):
    """An error about the objects that have one provider ID.

    Args:
        message: What is wrong, and the next step.

    Attributes:
        provider_id: The cloud's name for the machine.
    """

    def __init__(self, message: str, provider_id: str) -> None:
        super().__init__(message)
        self.provider_id = provider_id


class NodeNotFound(_AboutProviderId, NotFound):
    """No Node has the claim's `provider_id`.

    Args:
        message: What is wrong, and the next step.
    """


class DuplicateNode(_AboutProviderId):
    """Several Nodes have the claim's `provider_id`.

    Args:
        message: What is wrong, and the next step.
    """


class DuplicateClaim(_AboutProviderId):
    """Several claims have the Node's `provider_id`.

    Args:
        message: What is wrong, and the next step.
    """


def caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    """Say whether an error, or any that it was raised from, is of some kind.

    Args:
        error: An exception, or None.
        kind: Its class, such as `NodeNotFound`.

    Returns:
        True if it is, and False for None.
    """
    return error is not None and (isinstance(error, kind) or caused_by(error.__cause__, kind))


@contextlib.contextmanager
def ignoring(*kinds: type[BaseException]) -> Iterator[None]:
    """Suppress some kinds of error, also where they are the cause of another.

    Args:
        *kinds: Their classes, such as `NodeNotFound`.

    Returns:
        A context manager, like that of `contextlib.suppress`.
    """
    try:
        yield
    except Exception as error:
        if not any(caused_by(error, kind) for kind in kinds):
            raise


def _by_provider_id(item: Node | NodeClaim | StoredMachine) -> tuple[str, ...]:
    found = item.provider_id if isinstance(item, Node) else item.status.provider_id
    # Azure writes one resource group in several letter cases.
    return (found.lower() if found.startswith("azure:") else found,) if found else ()


def is_same_machine(one: Node, other: Node) -> bool:
    return not set(_by_provider_id(one)).isdisjoint(_by_provider_id(other))


def nodes_for(cluster: Cluster, claim: NodeClaim) -> list[Node]:
    """Find every Node that has a claim's provider ID.

    Args:
        cluster: A live cluster or a recording.
        claim: The claim.

    Returns:
        The nodes, by name. A claim that has not been launched has none.

    Raises:
        Unavailable: The nodes cannot be read.
    """
    found = (
        n
        for id_ in _by_provider_id(claim)
        for n in cluster.require(NODES).lookup(_by_provider_id, id_)
    )
    return sorted(found, key=lambda node: node.name)


def node_for(cluster: Cluster, claim: NodeClaim) -> Node:
    """Find the one Node that has a claim's provider ID.

    Args:
        cluster: A live cluster or a recording.
        claim: The claim.

    Returns:
        Its node.

    Raises:
        NodeNotFound: There is none.
        DuplicateNode: There are several.
        Unavailable: The nodes cannot be read.
    """
    nodes = nodes_for(cluster, claim)
    id_ = claim.provider_id
    if not nodes:
        advice = "It has not registered, or its Node was deleted; see the claim's conditions."
        raise NodeNotFound(f"no nodes found for provider id '{id_}'. {advice}", id_)
    if len(nodes) > 1:
        advice = f"Find out which of {name_list(node.name for node in nodes)} is the real one."
        raise DuplicateNode(f"multiple found for provider id '{id_}'. {advice}", id_)
    return nodes[0]


def claims_for(cluster: Cluster, node: Node) -> list[NodeClaim]:
    id_ = next(iter(_by_provider_id(node)), "")
    return of_both_kinds(lambda kind: cluster.require(kind).lookup(_by_provider_id, id_))


def claim_for(cluster: Cluster, node: Node) -> NodeClaim:
    """Find the one claim that has a Node's provider ID.

    Args:
        cluster: A live cluster or a recording.
        node: The node, as from `cluster.node(name)`.

    Returns:
        Its claim.

    Raises:
        NotFound: There is none.
        DuplicateClaim: There are several.
        Unavailable: The cluster has no Karpenter, or the claims cannot be read.
    """
    claims = claims_for(cluster, node)
    id_ = node.provider_id
    if not claims:
        raise NotFound(f"No claim has the provider ID of {node.name}, {id_!r}. See `audit`.")
    if len(claims) > 1:
        names = name_list(claim.name for claim in claims)
        raise DuplicateClaim(f"{names} all claim {id_!r}. Find out which is the real one.", id_)
    return claims[0]


def affected_claims(cluster: Cluster, changed: Resource) -> list[ClaimKey]:
    """Find the claims that a change to a pod, a node or a pool concerns.

    Args:
        cluster: A live cluster or a recording.
        changed: A pod, a node, or a pool as `owner` gives it.

    Returns:
        The keys of the claims of the pod's node, of the node, or in the pool. Machines are
        included. A pod that has no node concerns none.

    Raises:
        Unavailable: The cluster has no Karpenter, or the claims cannot be read.
    """
    if isinstance(changed, Pod):
        node = cluster.require(NODES).get(changed.node_name)
        return affected_claims(cluster, node) if node else []
    if isinstance(changed, Node):
        return [claim.claim_key for claim in claims_for(cluster, changed)]
    label = NODE_POOL if isinstance(changed, NodePool) else PROVISIONER
    return [c.claim_key for c in list_claims(cluster) if c.labels.get(label) == changed.name]


class OwnerKey(NamedTuple):
    """What names a pool.

    Attributes:
        name: The pool's name. It is empty for something that is in no pool.
        is_provisioner: Whether it is a Provisioner, and not a NodePool.
    """

    name: str
    is_provisioner: bool = False


def owner_key(item: Resource) -> OwnerKey:
    """Read from its labels which pool a claim or a node belongs to.

    Args:
        item: A claim or a node.

    Returns:
        The pool's key. The NodePool's label outranks the Provisioner's.
    """
    if NODE_POOL not in item.labels and PROVISIONER in item.labels:
        return OwnerKey(item.labels[PROVISIONER], is_provisioner=True)
    return OwnerKey(item.labels.get(NODE_POOL, ""))


def owner(cluster: Cluster, item: Resource) -> NodePool:
    """Fetch the pool that a claim or a node belongs to.

    Args:
        cluster: A live cluster or a recording.
        item: A claim or a node.

    Returns:
        Its NodePool, or its Provisioner converted to one.

    Raises:
        NotFound: It has no pool label, or the pool is gone.
        Unavailable: The pools cannot be read.
    """
    name, is_provisioner = owner_key(item)
    if is_provisioner and (provisioner := cluster.require(PROVISIONERS).get(name)):
        return from_provisioner(provisioner)
    if name and not is_provisioner and (pool := cluster.require(NODE_POOLS).get(name)):
        return pool
    what = "Provisioner" if is_provisioner else "NodePool"
    raise NotFound(f"There is no {what} {name!r} for {item.name}. Check its pool label.")


def with_owner(node: Node, claim: NodeClaim) -> Node:
    """Make a copy of a Node that a claim owns, and no Provisioner does. Nothing is written.

    Args:
        node: The node.
        claim: Its new owner.

    Returns:
        The copy. If the claim owned it already, it is not added twice.
    """
    whole = msgspec.json.decode(node.json)
    owners = [o for o in whole["metadata"].get("ownerReferences", []) if o["kind"] != "Provisioner"]
    new = {"apiVersion": claim.api_version, "kind": claim.kind, "uid": claim.uid}
    if not any(new.items() <= each.items() for each in owners):
        owners.append(new | {"name": claim.name, "blockOwnerDeletion": True})
    whole["metadata"]["ownerReferences"] = owners
    return from_json(Node, whole)
