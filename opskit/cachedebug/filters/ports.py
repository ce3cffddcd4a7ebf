"""Ports of the node itself, as kube-scheduler's NodePorts gives them out."""

from collections.abc import Iterator, Sequence

from opskit.model.fit import FitCause, Limit
from opskit.model.pod import Pod, Port

HOST_PORTS = "host ports"
_EVERY_ADDRESS = ("", "0.0.0.0")


def limits(pod: Pod, occupants: Sequence[Pod]) -> Iterator[Limit]:
    """A pod that takes a host port also keeps its own copies off the node."""
    if not (wanted := _host_ports(pod)):
        return
    for other in occupants:
        for taken in _host_ports(other):
            if any(_clash(port, taken) for port in wanted):
                detail = f"{other.key} holds port {taken.host_port}/{taken.protocol}"
                yield Limit(0, FitCause.HOST_PORT, detail, HOST_PORTS)
    yield Limit(1, FitCause.HOST_PORT, "", HOST_PORTS)


def _host_ports(pod: Pod) -> list[Port]:
    sidecars = (each for each in pod.spec.init_containers if each.restart_policy == "Always")
    lasting = (*pod.spec.containers, *sidecars)
    return [port for container in lasting for port in container.ports if port.host_port > 0]


def _clash(one: Port, other: Port) -> bool:
    if (one.host_port, one.protocol) != (other.host_port, other.protocol):
        return False
    everywhere = one.host_ip in _EVERY_ADDRESS or other.host_ip in _EVERY_ADDRESS
    return everywhere or one.host_ip == other.host_ip
