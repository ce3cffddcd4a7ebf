"""The recorder's own metrics."""

import prometheus_client as prometheus


class Meters:
    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)

        def counter(name: str, text: str, *outcomes: str) -> prometheus.Counter:
            made = prometheus.Counter(
                f"opskit_recorder_{name}", text, ["outcome"], registry=registry
            )
            for outcome in outcomes:
                made.labels(outcome)
            return made

        def gauge(name: str, text: str) -> prometheus.Gauge:
            return prometheus.Gauge(f"opskit_recorder_{name}", text, registry=registry)

        self.cases = counter("cases", "Case files.", "written", "rewritten", "failed", "pruned")
        self.logs = counter("logs", "Logs that were raced for.", "caught", "missed", "dropped")
        self.files = gauge("files", "Case files in the folder.")
        self.bytes = gauge("bytes", "The size of the case files.")
        self.waiting = gauge("waiting_jobs", "Jobs that are due to be looked at.")
        self.ready = gauge("ready", "1 while it sees the cluster and can write.")
