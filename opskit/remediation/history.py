"""Open and past actions: the table, the metrics, and pruning."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

import pandas as pd
from prometheus_client.core import GaugeHistogramMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import InvalidInput, NotFound, did_you_mean
from opskit.model.journal import Journal, Machine, Rollout, State, Stored, read_stored
from opskit.model.kinds import NODES
from opskit.model.objects import ConfigMap
from opskit.remediation.catalog import Catalog
from opskit.remediation.engine.records import Unreadable, kind_of, list_open
from opskit.remediation.engine.spec import LOCK
from opskit.support.frames import Row, frame
from opskit.support.text import count

_COLUMNS = "id kind node state step user reason started finished seconds route overrides message"
_BUCKETS = (60, 300, 600, 1200, 1800, 3600, float("inf"))


def actions(cluster: Cluster) -> pd.DataFrame:
    """Actions and rollouts, open ones first.

    "stalled" means that the runner seems to have died, and "submitted" that none has begun.
    """
    rows = [
        _row(cluster, record, config_map)
        for record in (Journal, Rollout)
        for config_map in cluster.require(kind_of(record), cluster.lock_namespace, fresh=True).all()
    ]
    table = frame(rows, _COLUMNS, times="started finished")
    return table.sort_values(
        ["finished", "started"], ascending=False, na_position="first", ignore_index=True
    )


def _row(cluster: Cluster, record: type[Journal | Rollout], config_map: ConfigMap) -> Row:
    try:
        stored = read_stored(record, config_map)
    except InvalidInput as error:
        node = Unreadable(config_map, str(error)).name_among(cluster.read(NODES).all())
        return {"id": config_map.name, "node": node, "state": "unreadable", "message": str(error)}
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
        "state": state_of(stored, cluster.now()),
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


def state_of(stored: Stored, now: datetime) -> str:
    if stored.state is not State.RUNNING:
        return str(stored.state)
    if not stored.runner:
        begun = not isinstance(stored, Journal) or any(
            step.started or step.note for step in stored.steps if step.name != LOCK
        )
        return "stalled" if begun else "submitted"
    # A hint only: `resume` watches the heartbeat before it believes this.
    silence = (now - (stored.heartbeat or stored.start_time)).total_seconds()
    return "stalled" if silence > stored.lease_seconds else str(stored.state)


def rollout_nodes(cluster: Cluster, id: str, *, fresh: bool = True) -> pd.DataFrame:
    """Each node of a rollout: its `state`, `why`, when it `started` and `finished`, and its action.

    A node that has no action yet is "waiting", "held up" or, once the rollout is over, "not begun".
    Without `fresh`, it is read from the connection's watch and costs no request.
    """
    found = cluster.require(kind_of(Rollout), cluster.lock_namespace, fresh=fresh).all()
    rollouts = {config_map.name: config_map for config_map in found}
    if id not in rollouts:
        raise NotFound(f"There is no rollout {id!r}.{did_you_mean(id, rollouts)} See `actions`.")
    return _nodes_table(cluster, read_stored(Rollout, rollouts[id]), fresh)


def _nodes_table(cluster: Cluster, rollout: Rollout, fresh: bool) -> pd.DataFrame:
    found = cluster.require(kind_of(Journal), cluster.lock_namespace, fresh=fresh).all()
    journals = {config_map.name: config_map for config_map in found}

    def row(machine: Machine) -> Row:
        journal = journals.get(rollout.actions[machine.uid])
        known = _row(cluster, Journal, journal) if journal else _unbegun(rollout, machine)
        why = ": ".join(filter(None, (known.get("step"), known["message"])))
        return {**known, "node": machine.name, "why": why, "action": known.get("id", "")}

    columns = "node state why started finished seconds action"
    return frame(map(row, rollout.nodes), columns, times="started finished")


def _unbegun(rollout: Rollout, machine: Machine) -> Row:
    if machine.uid in rollout.done:
        return {"state": str(State.SUCCEEDED), "message": "Its journal has been pruned."}
    if why := rollout.details.held_up.get(machine.uid):
        return {"state": "held up", "message": why}
    return {"state": "waiting" if rollout.open else "not begun", "message": ""}


def prune(cluster: Cluster, older_than: timedelta, *, dry_run: bool = False) -> list[str]:
    """Delete the records that finished longer ago than this, and return their ids."""
    if not isinstance(older_than, timedelta):
        raise InvalidInput(f"Give the age as a timedelta, such as timedelta(days={older_than!r}).")
    if older_than < timedelta(0):
        raise InvalidInput("The age to prune at must not be negative.")
    api, namespace, now = live(cluster).api, live(cluster).lock_namespace, cluster.now()
    # An open rollout needs its journals, to know which nodes it has already done.
    rollouts = list_open(live(cluster), Rollout)
    needed = {id for each in rollouts.records for id in each.actions.values()}
    unreadable = " ".join(
        text for each in rollouts.unreadable for text in each.config_map.data.values()
    )
    pruned = []
    for record in (Journal, Rollout):
        for config_map in api.all(kind_of(record), namespace):
            end = _row(cluster, record, config_map).get("finished")
            kept = config_map.name in needed or config_map.name in unreadable
            if end and now - end > older_than and not kept:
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
        specs = Catalog(self._cluster.config).specs.values()
        for kind in (spec.name for spec in specs if spec.repair):
            took = table.loc[(table["kind"] == kind) & (table["state"] == "succeeded"), "seconds"]
            buckets = [(str(b).replace("inf", "+Inf"), float((took <= b).sum())) for b in _BUCKETS]
            repair.add_metric([kind], buckets, float(took.sum()))
        yield repair


def action_metrics(cluster: Cluster) -> Collector:
    """A Prometheus collector of action counts and time to repair."""
    return _Metrics(cluster)
