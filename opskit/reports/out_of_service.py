"""The GPUs that can take no work, and the faulty nodes that still do."""

import contextlib
from collections.abc import Iterator, Mapping

from opskit.cluster.base import Cluster
from opskit.detection.device_taints import usable_dra_gpus
from opskit.detection.gpu_counts import Peers, dra_gpus, expected_gpus, replicas, slices_of
from opskit.detection.results import Finding
from opskit.errors import InvalidInput
from opskit.investigation.overview import suggestion
from opskit.investigation.past_attempts import PastAttempt
from opskit.model.hami import cards
from opskit.model.node import Node
from opskit.support.frames import Row


class GpuCounts:
    """A GPU that is shared counts once."""

    def __init__(self, cluster: Cluster) -> None:
        nodes = cluster.nodes()
        others = [node.name for node in nodes if not node.gpu_capacity]
        self._peers = Peers(nodes)
        self._published = dra_gpus(slices_of(cluster, others))
        self._usable = usable_dra_gpus(cluster, others)

    def installed(self, node: Node) -> int:
        """A GPU that has fallen off the bus leaves the node's own count, but not its peers'."""
        shares = max(expected_gpus(node), self._peers.usual(node))
        return self._published[node.name] or shares // _shares_of_a_gpu(node)

    def offered(self, node: Node) -> int:
        return self._usable.get(node.name, node.gpus // _shares_of_a_gpu(node))

    def in_service(self, node: Node) -> int:
        return self.offered(node) if _takes_work(node) else 0


def out_of_service(
    cluster: Cluster,
    counts: GpuCounts,
    findings: Mapping[str, list[Finding]],
    blamed_for: Mapping[str, PastAttempt],
) -> Iterator[Row]:
    """`blamed_for` has, by node, the job whose verdict asks for its repair."""
    for node in cluster.nodes():
        installed = counts.installed(node)
        out = installed - counts.in_service(node)
        failures = (each for each in findings.get(node.name, ()) if each.outcome == "failed")
        faults = list(dict.fromkeys(each.statements[0].text for each in failures))
        needs = suggestion(findings.get(node.name, []))[0]
        if not faults and node.name in blamed_for:
            faults = [f"Blamed for {blamed_for[node.name].job}"]
            needs = blamed_for[node.name].judged.repair
        if installed and (out or faults):
            yield {
                "node": node.name,
                "rack": cluster.config.topology.rack(node),
                "state": node.state,
                "gpus": installed,
                "out": out,
                "faults": "; ".join(faults),
                "needs": needs,
                "takes_work": out < installed,
            }


def _shares_of_a_gpu(node: Node) -> int:
    """Under time-slicing and HAMi, a node offers each GPU several times over."""
    with contextlib.suppress(InvalidInput):  # The scan reports an annotation that is garbled.
        for card in cards(node):
            return max(card.slots, 1)
    return replicas(node)


def _takes_work(node: Node) -> bool:
    return node.ready and not node.cordoned
