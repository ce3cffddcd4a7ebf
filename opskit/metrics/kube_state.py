"""Reading what kube-state-metrics has seen of pods, batch Jobs and machines."""

import math
from collections.abc import Callable, Iterable, Iterator

from opskit.metrics import queries
from opskit.metrics.labels import as_exported
from opskit.metrics.promql import among, either, equal, like, literal, seconds, selector
from opskit.metrics.queries import ResultRow
from opskit.metrics.series import (
    JOB_FAILURE_SEEN,
    MACHINE_FIRST_SEEN,
    NAME_KEPT,
    POD_LAST_SEEN,
    Fact,
)
from opskit.metrics.store import Session
from opskit.model.matchers import Matcher

_MOST_LOOKS = 10_080
"""Of a subquery: each minute of a week."""
_GPUS = ".*(?:gpu|mig|tpu|neuron|gaudi).*"
_SERVICES = "DaemonSet|ReplicaSet|Node"
_PLACES = ("info", "start_time")
_DETAILS = ("owner", "labels", "created", "status_reason", "container_status_restarts_total")
# Only a pod that has ended has these, so they are cheap to read for a whole cluster.
_ENDINGS = (
    "completion_time",
    "deletion_timestamp",
    "deletion_grace_period_seconds",
    "status_disruption_reason",
    "container_status_terminated_reason",
    "container_status_last_terminated_reason",
    "container_status_last_terminated_exitcode",
    "container_status_last_terminated_timestamp",
    "init_container_status_terminated_reason",
)
_LABELS = frozenset(
    [
        "namespace",
        "pod",
        "uid",
        "node",
        "pod_ip",
        "container",
        "reason",
        "phase",
        "resource",
        "job_name",
        "provider_id",
        "condition",
        "created_by_kind",
        "created_by_name",
        "owner_kind",
        "owner_name",
        "owner_is_controller",
    ]
)

_Scopes = list[list[Matcher]]


def of_job(
    session: Session, namespace: str | None, name: str, start: float, end: float
) -> list[Fact]:
    pattern = f"{literal(name[:NAME_KEPT])}.*" if len(name) > NAME_KEPT else ""
    pattern = pattern or f"{literal(name)}(?:-.*)?"

    def scope(prefix: str, label: str) -> list[Matcher]:
        where = [equal(f"{prefix}namespace", namespace)] if namespace else []
        return [*where, like(label, pattern)]

    pods = [scope(prefix, f"{prefix}pod") for prefix in ("", "exported_")]
    jobs = [scope(prefix, "job_name") for prefix in ("", "exported_")]
    asks = _Asks(session, start, end)
    asks.last("pods", _of_pods(*_PLACES, *_DETAILS, *_ENDINGS), pods)
    asks.seen(POD_LAST_SEEN, "max", "kube_pod_info", pods)
    asks.common(pods, jobs)
    return asks.facts()


def of_every_job(session: Session, start: float, end: float) -> list[Fact]:
    asks = _Asks(session, start, end, looks=_MOST_LOOKS // 10)
    of_jobs = [[Matcher("created_by_kind", "!~", _SERVICES)]]
    asks.last("pods", _of_pods("info"), of_jobs)
    asks.last("starts", _of_pods("start_time"), [[]])
    asks.last("endings", _of_pods(*_ENDINGS), [[]])
    asks.seen(POD_LAST_SEEN, "max", "kube_pod_info", of_jobs)
    asks.seen(MACHINE_FIRST_SEEN, "min", "kube_node_info", [[]])
    asks.common([[]], [[]])
    return asks.facts()


def _of_pods(*names: str) -> list[str]:
    return [f"kube_pod_{name}" for name in names]


class _Asks:
    def __init__(
        self, session: Session, start: float, end: float, looks: int = _MOST_LOOKS
    ) -> None:
        self._session = session
        self._end = end
        self._range = seconds(end - start)
        self._step = seconds(60 * max(math.ceil((end - start) / looks / 60), 1))
        self._queries: dict[str, str] = {}

    def common(self, pods: _Scopes, jobs: _Scopes) -> None:
        requests = _of_pods("container_resource_requests", "container_resource_limits")
        self.last("gpus", requests, pods, like("resource", _GPUS))
        self.last("phases", _of_pods("status_phase"), pods, like("phase", "Failed|Succeeded"))
        self.last("jobs", ["kube_job_owner", "kube_job_created"], jobs)
        reasons = self._each(
            jobs, lambda s: f"{s} > 0", "kube_job_status_failed", like("reason", ".+")
        )
        failed = self._each(
            jobs, lambda s: f"{s} > 0", "kube_job_failed", equal("condition", "true")
        )
        seen = f"max_over_time(timestamp({reasons} or {failed})[{self._range}:{self._step}])"
        self._queries[JOB_FAILURE_SEEN] = seen

    def last(self, key: str, names: Iterable[str], scopes: _Scopes, *more: Matcher) -> None:
        """Alone among its kind, `last_over_time` keeps a series' name."""
        query = self._each(
            scopes,
            lambda s: f"last_over_time({s}[{self._range}])",
            "",
            among("__name__", names),
            *more,
        )
        self._queries[key] = f"({query}) > 0"

    def seen(self, key: str, which: str, name: str, scopes: _Scopes) -> None:
        def when(series: str) -> str:
            # Of a bare selector, older servers read every series anew at each step.
            return f"{which}_over_time(timestamp({series} > 0)[{self._range}:{self._step}])"

        self._queries[key] = self._each(scopes, when, name)

    def _each(self, scopes: _Scopes, wrap: Callable[[str], str], name: str, *more: Matcher) -> str:
        cluster = self._session.store.matchers
        return either(wrap(selector(name, *more, *cluster, *scope)) for scope in scopes)

    def facts(self) -> list[Fact]:
        requests = {key: queries.instant(query, self._end) for key, query in self._queries.items()}
        found = self._session.gather(requests)
        if len(found) < len(requests):  # A pod without its ending would pass for another story.
            return []
        return [fact for key, rows in found.items() for fact in _as_facts(key, rows)]


def _as_facts(key: str, rows: list[ResultRow]) -> Iterator[Fact]:
    for row, labels in zip(rows, as_exported([row.metric for row in rows]), strict=True):
        name = key if key.endswith("_seen") else labels.get("__name__", "")
        kept = {k: v for k, v in labels.items() if k in _LABELS or k.startswith("label_")}
        if math.isfinite(row.value[1]):
            yield Fact(name, row.value[1], kept)
