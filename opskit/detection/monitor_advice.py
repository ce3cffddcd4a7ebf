"""What would get a node's GPUs watched, by who made them and where they run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from opskit.cluster.reader import Reader
from opskit.detection.gpu_counts import slices_of
from opskit.detection.monitors import is_monitor
from opskit.errors import Unavailable
from opskit.model.node import Node
from opskit.model.quantity import is_gpu
from opskit.support.text import count, name_list

_OWN_CHECK = "Publish a check of your own with node-problem-detector, and give it a rule."
_NVSENTINEL = (
    "Install NVIDIA's NVSentinel, whose GPU and syslog monitors keep conditions on each node. "
    "Or, if dcgm-exporter runs there, name its Prometheus in opskit.toml."
)
# By a word in the name of a resource or of a DRA driver.
_BY_MAKER = {
    "amd.com": "Turn on the node-problem-detector checks of AMD's GPU Operator. Its metrics "
    "exporter labels only a bad GPU, so a healthy node does not show whether that runs.",
    "neuron": "Install Neuron's node-problem-detector, or the EKS node monitoring agent.",
    "tpu": f"Only a TPU that stops being allocatable shows. {_OWN_CHECK}",
    "gaudi": f"Only a Gaudi that stops being allocatable shows. {_OWN_CHECK}",
}
# For NVIDIA's, by the start of the provider ID.
_BY_CLOUD = {
    "aws:": "Install the EKS node monitoring agent, or NVSentinel.",
    "azure:": "Use a node pool on which AKS runs its GPU checks, or install NVSentinel.",
    "gce:": "GKE's device plugin speaks only of a critical XID. For more, install NVSentinel.",
    "oci": "Turn on OKE's GPU Health Monitoring add-on, or install Oracle's node-problem-detector.",
}


def advice_on_monitors(cluster: Reader, unwatched: Iterable[Node]) -> Iterator[str]:
    """A line for each fix, with the nodes that need it."""
    nodes = {node.name: node for node in unwatched}
    devices = {name: [*filter(is_gpu, node.status.capacity)] for name, node in nodes.items()}
    for each in slices_of(cluster, [name for name in nodes if not devices[name]]):
        devices[each.spec.node_name].append(each.spec.driver)
    by_fix: dict[str, list[str]] = defaultdict(list)
    for name, node in nodes.items():
        by_fix[_fix(node, " ".join(devices[name]))].append(name)
    for fix, names in by_fix.items():
        which = f"{count(len(names), 'GPU node')} not monitored ({name_list(names, 2)})."
        yield " ".join(filter(None, (which, _silent_agents(cluster, names[0]), fix)))


def _fix(node: Node, devices: str) -> str:
    by_maker = (fix for word, fix in _BY_MAKER.items() if word in devices)
    by_cloud = (fix for start, fix in _BY_CLOUD.items() if node.provider_id.startswith(start))
    return next(by_maker, "") or next(by_cloud, _NVSENTINEL)


def _silent_agents(cluster: Reader, node: str) -> str:
    try:
        agents = [pod.key for pod in cluster.pods_on(node) if is_monitor(pod)]
    except Unavailable:
        return ""
    if not agents:
        return ""
    return (
        f"{name_list(agents)} is on {node} but publishes no GPU condition: "
        "see its log and settings."
    )
