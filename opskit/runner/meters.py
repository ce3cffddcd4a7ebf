"""The runner's own metrics."""

from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from opskit.webhook import Webhook


class _Posts(Collector):
    def __init__(self, webhook: Webhook) -> None:
        self._webhook = webhook

    def collect(self) -> Iterator[Metric]:
        posts = CounterMetricFamily("opskit_runner_posts", "To the webhook.", labels=["outcome"])
        for outcome in ("sent", "failed", "dropped"):
            posts.add_metric([outcome], self._webhook.outcomes[outcome])
        yield posts


class Meters:
    def __init__(self, webhook: Webhook | None) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        if webhook:
            registry.register(_Posts(webhook))

        def counter(name: str, text: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"opskit_runner_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str) -> prometheus.Gauge:
            return prometheus.Gauge(f"opskit_runner_{name}", text, registry=registry)

        self.claims = counter("claims", "Work that was submitted, or taken over.", "how")
        self.endings = counter("endings", "Actions and rollouts that ended here.", "kind", "state")
        self.interruptions = counter("interruptions", "Work that had to be left unfinished.")
        self.carrying = gauge("carrying", "Actions and rollouts that this runner has now.")
        self.stalled = gauge("stalled", "Actions and rollouts, of anyone's, that nobody runs.")
        self.ready = gauge("ready", "1 while it sees the cluster.")
