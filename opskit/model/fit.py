"""What keeps a pod off a node, as far as the two objects alone can tell."""

from collections.abc import Iterator

from opskit.model.node import Node, Taint
from opskit.model.pod import Pod

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_NODE_STATE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", _CORDON.key)


def tolerates_cordon(pod: Pod) -> bool:
    return any(each.tolerates(_CORDON) for each in pod.spec.tolerations)


def obstacles(pod: Pod, node: Node) -> Iterator[tuple[str, str]]:
    """(cause, detail), with the pod's own choice first. Resources are the caller's to count."""
    spec = pod.spec
    if unmet := sorted(spec.node_selector.items() - node.labels.items()):
        yield "selector", f"It lacks the label {unmet[0][0]}={unmet[0][1]}"
    affinity = spec.affinity and spec.affinity.node_affinity
    if affinity and affinity.required and not affinity.required.matches(node.name, node.labels):
        yield "selector", "It does not match the required node affinity"
    if not node.ready:
        yield "not ready", "It is not Ready"
    if node.cordoned and not tolerates_cordon(pod):
        yield "cordon", "It is cordoned"
    for taint in node.spec.taints:
        repels = taint.effect in ("NoSchedule", "NoExecute") and taint.key not in _NODE_STATE
        if repels and not any(each.tolerates(taint) for each in spec.tolerations):
            yield "taint", f"The pod does not tolerate {taint.key}:{taint.effect}"
