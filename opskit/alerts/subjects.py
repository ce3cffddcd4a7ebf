"""From an alert's labels to the job and the node that it is about."""

from typing import NamedTuple

from opskit.alerts.body import Alert
from opskit.cluster.base import Cluster
from opskit.errors import InvalidInput
from opskit.metrics.labels import ADDRESS, Hosts
from opskit.metrics.signals import Exporter
from opskit.model.kinds import PODS
from opskit.model.pod import Pod
from opskit.support.text import name_list

_LONGEST_NAME = 253
_OWNERS_OF_SERVICES = ("DaemonSet", "ReplicaSet", "StatefulSet")
_EXPORTERS = ("dcgm-exporter", "node-exporter", "kube-state-metrics")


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
        pod = self._pod(namespace, job)
        if _is_the_exporter(alert, job, pod, names_a_node=bool(node)):
            is_a_node_agent = pod and pod.controller and pod.controller.kind == "DaemonSet"
            job = ""
            node = node or (pod.node_name if pod and is_a_node_agent else "")
        if not (node or (job and namespace)) and alert.labels.get(ADDRESS):
            node = self._node_at(alert.labels[ADDRESS])  # node_exporter's alerts have no more.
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
        if found := self._node_at(host):
            return found
        pods = (pod for pod in self._cluster.read(PODS).all() if pod.name == host)
        return next((pod.node_name for pod in pods if pod.node_name), host)

    def _node_at(self, host: str) -> str:
        if self._hosts is None:
            nodes = self._cluster.nodes()
            self._hosts = Hosts((node.name for node in nodes), nodes)
        found = self._hosts.find(Exporter.NODE, {"node": host})
        return found[0] if found else ""

    def _pod(self, namespace: str, name: str) -> Pod | None:
        """If it cannot be read, investigating it will say why."""
        return self._cluster.read(PODS, namespace).get(name) if namespace and name else None


def _is_the_exporter(alert: Alert, name: str, pod: Pod | None, *, names_a_node: bool) -> bool:
    """A scrape puts the exporter's own pod on each of its series, and so on the alert."""
    if pod is None:  # A repair of the node replaces it, and then only its name can tell.
        return names_a_node and any(each in name for each in _EXPORTERS)
    if pod.gpus or pod.controller is None or pod.controller.kind not in _OWNERS_OF_SERVICES:
        return False
    address = alert.labels.get(ADDRESS, "")
    host = (address.rpartition(":")[0] or address).strip("[]")
    was_scraped = bool(host) and host in (pod.status.pod_ip, pod.node_name)
    return names_a_node or was_scraped
