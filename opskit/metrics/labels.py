"""The ways in which exporters and scrape settings spell a series' node and its pod."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from opskit.config import is_loopback
from opskit.metrics.signals import Exporter
from opskit.model.node import Node

Labels = Mapping[str, str]

ADDRESS = "instance"
_NODE_NAMES = ("node", "nodename", "kubernetes_node", "node_name")
# Where a scrape adds a label that the exporter has too, the exporter's gains `exported_`.
HOST_LABELS = {
    Exporter.DCGM: ("hostname", "Hostname", *_NODE_NAMES, ADDRESS),
    Exporter.NODE: (*_NODE_NAMES, ADDRESS),
    Exporter.KUBE_STATE: ("exported_node", "node"),
}
POD_LABELS = (
    ("exported_namespace", "exported_pod"),
    ("pod_namespace", "pod_name"),
    ("namespace", "pod"),
)
DEVICE_LABELS = {
    Exporter.DCGM: ("UUID", "gpu", "modelName"),
    Exporter.NODE: ("device", "port", "controller"),
    Exporter.KUBE_STATE: (),
}


def holder(labels: Labels) -> str:
    """The pod that has a GPU, as `namespace/name`. A free GPU bears only the exporter's own."""
    for namespace, pod in POD_LABELS:
        if name := labels.get(pod):
            space = labels.get(namespace) or labels.get("namespace", "")
            return "" if "dcgm-exporter" in name else f"{space}/{name}"
    return ""


def port(labels: Labels) -> str:
    """Such as mlx5_0/1."""
    return "/".join(filter(None, map(labels.get, DEVICE_LABELS[Exporter.NODE])))


def as_exported(rows: Sequence[Labels]) -> Iterator[dict[str, str]]:
    """The labels of some series, as their exporter wrote them."""
    # Where the scrape adds a `node`, a pod that has none yet seems to be on the exporter's.
    scrapes = {(row.get("job"), row.get(ADDRESS)) for row in rows if "exported_node" in row}
    for row in rows:
        labels = dict(row)
        if (row.get("job"), row.get(ADDRESS)) in scrapes:
            labels.pop("node", None)
        own = (name for name in row if name.startswith("exported_"))
        yield labels | {name.removeprefix("exported_"): row[name] for name in own}


class Hosts:
    """The names and addresses by which series know some nodes."""

    def __init__(self, names: Iterable[str], known: Iterable[Node]) -> None:
        self.names = frozenset(names)
        self._claims: dict[str, set[str]] = defaultdict(set)
        for name in self.names:
            self.add(name, name.partition(".")[0])
        for node in known:
            self.add(node.name, node.labels.get("kubernetes.io/hostname", ""))
            for each in node.status.addresses:
                self.add(node.name, each.address)

    def add(self, node: str, alias: str) -> None:
        if node in self.names and alias and not alias.isdecimal() and not is_loopback(alias):
            self._claims[alias].add(node)

    def learn_from(self, other: "Hosts") -> None:
        for alias, nodes in other._claims.items():  # noqa: SLF001
            self._claims[alias] |= nodes

    def aliases(self, nodes: Iterable[str]) -> set[str]:
        wanted = set(nodes)
        return wanted | {alias for alias, of in self._claims.items() if of & wanted}

    def find(self, exporter: Exporter, labels: Labels) -> tuple[str, str] | None:
        """The node, and the label that says so."""
        for label in _telling(exporter, labels):
            if node := self._node_of(labels[label]):
                return node, label
        return None

    def _node_of(self, value: str) -> str:
        host, _, number = value.rpartition(":")
        host = (host if number.isdecimal() and host else value).strip("[]")
        short = host.partition(".")[0]
        for name in (host, short):
            if name in self.names:
                return name
        claims = self._claims.get(host, ())
        return next(iter(claims)) if len(claims) == 1 else ""


def _telling(exporter: Exporter, labels: Labels) -> Iterator[str]:
    """Addresses are reused, so one counts only where no label gives a name."""
    present = [label for label in HOST_LABELS[exporter] if labels.get(label)]
    named = [label for label in present if label != ADDRESS]
    yield from named[:1] if exporter is Exporter.KUBE_STATE else named or present
