"""Karpenter: it ends the machine of a deleted claim, and deletes the claim of a drained node.

Unlike the real one, it launches nothing, and leaves an empty node alone until it is cordoned.
"""

from opskit.model.claims import NodeClaim
from opskit.model.kinds import NODE_CLAIMS, NODE_POOLS, NODES, PODS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.sandbox.simulated.loop import Loop, next_pass_on_error

KINDS = (NODE_CLAIMS, NODE_POOLS)
CONSOLIDATE_AFTER = 1.0


class Karpenter:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._api = loop.api
        self._drained_since: dict[str, float] = {}

    def __call__(self) -> None:
        machines: dict[str, list[Node]] = {}
        for node in self._loop.all(NODES):
            machines.setdefault(node.provider_id, []).append(node)
        for claim in self._loop.all(NODE_CLAIMS):
            with next_pass_on_error():
                if claim.terminating:
                    self._terminate(claim, machines.get(claim.provider_id, []))
                elif self._is_due(claim, machines.get(claim.provider_id, [])):
                    self._api.delete(NODE_CLAIMS, claim)

    def _work_on(self, node: Node) -> list[Pod]:
        here = (p for p in self._loop.all(PODS) if p.node_name == node.name and not p.finished)
        return [pod for pod in here if not (pod.controller and pod.controller.kind == "DaemonSet")]

    def _is_due(self, claim: NodeClaim, nodes: list[Node]) -> bool:
        free = (n.annotations.get("karpenter.sh/do-not-disrupt") != "true" for n in nodes)
        if not (len(nodes) == 1 and nodes[0].cordoned and all(free)) or self._work_on(nodes[0]):
            self._drained_since.pop(claim.uid, None)
            return False
        now = self._api.clock.monotonic()
        return now - self._drained_since.setdefault(claim.uid, now) > CONSOLIDATE_AFTER

    def _terminate(self, claim: NodeClaim, nodes: list[Node]) -> None:
        for node in nodes:
            if not node.tainted("karpenter.sh/disrupted"):
                taint = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
                self._api.patch(NODES, node, {"spec": {"taints": [*node.spec.taints, taint]}})
            elif work := self._work_on(node):
                for pod in work:
                    self._api.evict(pod)
            else:
                self._api.delete(NODES, node)
        if not nodes:
            self._api.patch(NODE_CLAIMS, claim, {"metadata": {"finalizers": None}})
