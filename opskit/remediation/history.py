"""Open and past actions: the table, the metrics, and pruning."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

import pandas as pd
from prometheus_client.core import GaugeHistogramMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import InvalidInput
from opskit.model.journal import Journal, Rollout, State, read_stored
from opskit.model.objects import ConfigMap
from opskit.remediation.assessment import lock_namespace
from opskit.remediation.engine.owned import kind_of, list_stored
from opskit.remediation.recipes import HARDWARE
from opskit.support.frames import Row, frame
from opskit.support.text import count, utcnow

_COLUMNS = "id kind node state step user reason started finished seconds route overrides message"
_BUCKETS = (60, 300, 600, 1200, 1800, 3600, float("inf"))


def actions(cluster: Cluster) -> pd.DataFrame:
    """Actions and rollouts, open ones first. "stalled" means that the runner seems to have died."""
    return actions_table(cluster, fresh=True)


def actions_table(cluster: Cluster, fresh: bool) -> pd.DataFrame:
    rows = [
        _row(record, config_map, cluster.now())
        for record in (Journal, Rollout)
        for config_map in cluster.require(
            kind_of(record), cluster.lock_namespace, fresh=fresh
        ).all()
    ]
    table = frame(rows, _COLUMNS, times="started finished")
    return table.sort_values(
        ["finished", "started"], ascending=False, na_position="first", ignore_index=True
    )


def _row(record: type[Journal | Rollout], config_map: ConfigMap, now: datetime) -> Row:
    try:
        stored = read_stored(record, config_map)
    except InvalidInput as error:
        return {"id": config_map.name, "state": "unreadable", "message": str(error)}
    state = str(stored.state)
    silence = (now - (stored.heartbeat or stored.start_time)).total_seconds()
    if stored.state is State.RUNNING and (not stored.runner or silence > stored.lease_seconds):
        state = "stalled"  # A hint only: `resume` watches the heartbeat before it believes this.
    if isinstance(stored, Journal):
        current = next((s for s in stored.steps if s.started and not s.finished), None)
        node, step = stored.node.name, current.title if current else ""
        message = stored.message or (current.note if current else "")
    else:
        assert isinstance(stored, Rollout)
        node, step, message = count(len(stored.nodes), "node"), "", stored.message
    end = stored.completion_time
    return {
        "id": stored.id,
        "kind": stored.kind,
        "node": node,
        "state": state,
        "step": step,
        "user": stored.user,
        "reason": stored.options.reason,
        "started": stored.start_time,
        "finished": end,
        "seconds": round((end - stored.start_time).total_seconds(), 1) if end else None,
        "route": stored.options.route,
        "overrides": ",".join(stored.options.overrides),
        "message": message,
    }


def prune(cluster: Cluster, older_than: timedelta, *, dry_run: bool = False) -> list[str]:
    """Delete the records that finished longer ago than this, and return their ids."""
    if older_than < timedelta(0):
        raise InvalidInput("The age to prune at must not be negative.")
    api, namespace = live(cluster).api, lock_namespace(cluster)
    # An open rollout needs its journals, to know which nodes it has already done.
    needed = {i for r in list_stored(api, Rollout, namespace, "=open") for i in r.actions.values()}
    pruned = []
    for record in (Journal, Rollout):
        for config_map in api.all(kind_of(record), namespace):
            end = _row(record, config_map, utcnow()).get("finished")
            if end and utcnow() - end > older_than and config_map.name not in needed:
                if not dry_run:
                    api.delete(kind_of(record), config_map, guarded=True)
                pruned.append(config_map.name)
    return pruned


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
        for kind in HARDWARE:
            took = table.loc[(table["kind"] == kind) & (table["state"] == "succeeded"), "seconds"]
            buckets = [(str(b).replace("inf", "+Inf"), float((took <= b).sum())) for b in _BUCKETS]
            repair.add_metric([kind], buckets, float(took.sum()))
        yield repair


def action_metrics(cluster: Cluster) -> Collector:
    """A Prometheus collector of action counts and time to repair."""
    return _Metrics(cluster)
