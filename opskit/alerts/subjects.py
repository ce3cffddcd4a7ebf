"""From an alert's labels to the job and the node that it is about."""

from typing import NamedTuple

from opskit.alerts.body import Alert
from opskit.cluster.base import Cluster
from opskit.errors import InvalidInput, Unavailable
from opskit.metrics.labels import ADDRESS, Hosts
from opskit.metrics.signals import Exporter
from opskit.model.kinds import PODS
from opskit.model.pod import Pod
from opskit.support.text import name_list

_LONGEST_NAME = 253


class JobSubject(NamedTuple):
    namespace: str
    name: str
    """Of the job, or of one of its pods."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class NodeSubject(NamedTuple):
    name: str
    """As the alert spells it."""

    def __str__(self) -> str:
        return self.name


Subject = JobSubject | NodeSubject


class Subjects:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._hosts: Hosts | None = None

    def of(self, alert: Alert) -> list[Subject]:
        """Raises `InvalidInput` if its labels name neither a job nor a node."""
        settings = self._cluster.config.alerts
        namespace = alert.first(settings.namespace_labels)[:_LONGEST_NAME]
        job = alert.first(settings.job_labels)[:_LONGEST_NAME]
        node = alert.first(settings.node_labels)[:_LONGEST_NAME]
        if job and namespace and (exporter := self._exporter(alert, namespace, job, node)):
            is_a_node_agent = exporter.controller and exporter.controller.kind == "DaemonSet"
            job = ""
            node = node or (exporter.node_name if is_a_node_agent else "")
        found: list[Subject] = [JobSubject(namespace, job)] if job and namespace else []
        if node:
            found.append(NodeSubject(node))
        if not found:
            raise InvalidInput(
                f"{alert.name} names no job and no node. It has the labels "
                f"{name_list(sorted(alert.labels), 12) or 'none'}. A job needs "
                f"{' or '.join(settings.namespace_labels)} with "
                f"{' or '.join(settings.job_labels)}, "
                f"and a node {' or '.join(settings.node_labels)}. An exporter's own pod does not "
                "count. Name your labels under [alerts] in opskit.toml."
            )
        return found

    def node_named(self, host: str) -> str:
        """An exporter may give a node's host name, its address or its own pod's name."""
        if self._hosts is None:
            nodes = self._cluster.nodes()
            self._hosts = Hosts((node.name for node in nodes), nodes)
        found = self._hosts.find(Exporter.NODE, {"node": host})
        if found:
            return found[0]
        pods = (pod for pod in self._cluster.read(PODS).all() if pod.name == host)
        return next((pod.node_name for pod in pods if pod.node_name), host)

    def _exporter(self, alert: Alert, namespace: str, name: str, node: str) -> Pod | None:
        """A scrape puts the exporter's own pod on each of its series, and so on the alert."""
        try:
            pod = self._cluster.require(PODS, namespace).get(name)
        except Unavailable:  # Investigating it will say why.
            return None
        owner = pod.controller if pod else None
        if not (pod and owner) or pod.gpus or owner.kind not in ("DaemonSet", "ReplicaSet"):
            return None
        address = alert.labels.get(ADDRESS, "")
        host = (address.rpartition(":")[0] or address).strip("[]")
        was_scraped = bool(host) and host in (pod.status.pod_ip, pod.node_name)
        return pod if node or was_scraped else None
