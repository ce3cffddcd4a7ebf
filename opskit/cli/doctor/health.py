"""Whether anything reports on the health of the GPUs."""

from opskit.cli.doctor.lines import ABSENT, OK, WARNING, Line
from opskit.cluster.base import Cluster
from opskit.detection.exporters import exported
from opskit.detection.monitor_advice import advice_on_monitors
from opskit.detection.monitors import monitored
from opskit.errors import OpskitError
from opskit.support.text import count


def monitors(cluster: Cluster) -> list[Line]:
    check = "GPU monitors"
    try:
        nodes = cluster.nodes()
    except OpskitError as error:
        return [(check, WARNING, f"Not known. {error}")]
    found = monitored(cluster, nodes)
    found |= dict.fromkeys(exported(cluster, nodes, is_all=True).watched & found.keys(), True)
    if unwatched := [node for node in nodes if found.get(node.name) is False]:
        return [(check, WARNING, line) for line in advice_on_monitors(cluster, unwatched)]
    if not found:
        return [(check, ABSENT, "No node has a GPU")]
    return [(check, OK, f"Reporting on {count(len(found), 'GPU node')}, which is all of them")]
