"""Prometheus metrics that are counted from the journals."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeHistogramMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from opskit.cluster.base import Cluster
from opskit.remediation.catalog import Catalog
from opskit.remediation.history.table import actions

_BUCKETS = (60, 300, 600, 1200, 1800, 3600, float("inf"))


class _Metrics(Collector):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def collect(self) -> Iterator[Metric]:
        # Gauges, because they are counted from journals, and pruning lowers them.
        table = actions(self._cluster)
        table = table[~table["id"].astype(str).str.startswith("opskit-rollout-")].fillna(
            {"kind": ""}
        )
        counts = GaugeMetricFamily("opskit_actions", "Actions on record", labels=["kind", "state"])
        for labels, number in Counter(zip(table["kind"], table["state"], strict=True)).items():
            counts.add_metric(labels, number)
        yield counts
        repair = GaugeHistogramMetricFamily(
            "opskit_time_to_repair_seconds", "From start to verified success", labels=["kind"]
        )
        specs = Catalog(self._cluster.config).specs.values()
        for kind in (spec.name for spec in specs if spec.repair):
            took = table.loc[(table["kind"] == kind) & (table["state"] == "succeeded"), "seconds"]
            buckets = [(str(b).replace("inf", "+Inf"), float((took <= b).sum())) for b in _BUCKETS]
            repair.add_metric([kind], buckets, float(took.sum()))
        yield repair


def action_metrics(cluster: Cluster) -> Collector:
    """A Prometheus collector that counts the journals each time it is scraped.

    Making it raises nothing. A scrape raises what `actions` does.

    Args:
        cluster: A live cluster or a recording.

    Returns:
        A collector for a `prometheus_client` registry. It gives `opskit_actions` by kind and
        state, and `opskit_time_to_repair_seconds` by kind.
    """
    return _Metrics(cluster)
