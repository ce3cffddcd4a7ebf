"""Open and past actions: the table, the metrics, and pruning."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import pandas as pd
from prometheus_client.core import GaugeHistogramMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.errors import InvalidInput, NotFound, did_you_mean
from opskit.model.journal import (
    DAMAGED,
    Journal,
    PlannedNode,
    Rollout,
    State,
    read_stored,
    readable_journal,
)
from opskit.model.kinds import NODES, ROLLOUT_PAGES
from opskit.model.objects import ConfigMap
from opskit.remediation.catalog import Catalog
from opskit.remediation.engine.handover import expiry
from opskit.remediation.engine.records import Unreadable, list_open, record_kind, seen_rollout
from opskit.remediation.engine.states import as_answered, state_of
from opskit.remediation.engine.tally import ids_of_tries, may_be_tried_again
from opskit.remediation.steps.wait_for_jobs import WAIT_FOR_JOBS
from opskit.support.frames import Row, frame
from opskit.support.text import count

_COLUMNS = (
    "id kind node state step user reason started finished seconds route overrides message rollout "
    "unverified_user"
)
_HELD_UP = "held up"
_WAITING = "waiting"
_WAITING_FOR_JOBS = "waiting for jobs"
_TIME_TO_SUBMIT = timedelta(hours=1)
_BUCKETS = (60, 300, 600, 1200, 1800, 3600, float("inf"))


def actions(cluster: Cluster) -> pd.DataFrame:
    """Actions and rollouts, open ones first.

    "stalled" means that the runner seems to have died, "submitted" that none has begun, and
    "expired" that none did in time. `rollout` is the id of the one that an action is a part of.
    """
    rows = [
        _row(cluster, record, config_map)
        for record in (Journal, Rollout)
        for config_map in cluster.require(
            record_kind(record), cluster.lock_namespace, fresh=True
        ).all()
    ]
    table = frame(rows, _COLUMNS, times="started finished")
    return table.sort_values(
        ["finished", "started"], ascending=False, na_position="first", ignore_index=True
    )


def _row(cluster: Cluster, record: type[Journal | Rollout], config_map: ConfigMap) -> Row:
    try:
        stored = read_stored(record, config_map)
        assert isinstance(stored, Journal | Rollout)
        stored = as_answered(cluster, stored, config_map)
    except InvalidInput as error:
        node = Unreadable(config_map, str(error)).name_among(cluster.read(NODES).all())
        return {"id": config_map.name, "node": node, "state": "unreadable", "message": str(error)}
    return _described(cluster, stored)


def _described(cluster: Cluster, stored: Journal | Rollout) -> Row:
    if isinstance(stored, Journal):
        current = next((s for s in stored.steps if s.started and not s.finished), None)
        node = stored.node.name
        step = current.title if current else ""
        message = stored.message or (current.note if current else "")
    else:
        node = count(stored.size, "node")
        step = ""
        message = stored.message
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
        "message": expiry(stored, cluster.now()) or message,
        "rollout": stored.rollout if isinstance(stored, Journal) else "",
        "unverified_user": stored.unverified_user,
    }


def rollout_nodes(cluster: Cluster, id: str, *, fresh: bool = True) -> pd.DataFrame:
    """Each node of a rollout: its `state`, `why`, when it `started` and `finished`, and its action.

    A node whose turn is to come is "waiting", or "held up" if it is to be tried again. One that
    will have no turn is "skipped" or, if the rollout stopped before it, "not begun". One that is
    cordoned until its jobs end is "waiting for jobs". `action` is the last of its `tries`.
    Without `fresh`, it is read from the connection's watch and costs no request.
    """
    found = cluster.require(record_kind(Rollout), cluster.lock_namespace, fresh=fresh).all()
    rollouts = {config_map.name: config_map for config_map in found}
    found = cluster.require(record_kind(Journal), cluster.lock_namespace, fresh=fresh).all()
    journals = {config_map.name: config_map for config_map in found}
    if id not in rollouts:
        hint = " That is a single action." if id in journals else did_you_mean(id, rollouts)
        raise NotFound(f"There is no rollout {id!r}.{hint} See `actions`.")
    rollout = seen_rollout(cluster, rollouts[id], fresh)
    done = set(rollout.done)

    def row(machine: PlannedNode) -> Row:
        tries = ids_of_tries(rollout, machine, journals)
        known = _of_a_try(cluster, rollout, journals[tries[-1]]) if tries else {}
        if not tries or known["state"] in (_HELD_UP, _WAITING):
            known |= _unbegun(rollout, machine, machine.uid in done, known)
        return {**known, "node": machine.name, "action": known.get("id", ""), "tries": len(tries)}

    rows = list(map(row, rollout.nodes))
    canary = next((each["node"] for each in rows if each["state"] == _WAITING_FOR_JOBS), "")
    if canary and not done:
        first = {"why": f"The canary, {canary}, goes first."}
        rows = [{**each, **first} if each["state"] == _WAITING else each for each in rows]
    return frame(
        rows, "node state why started finished seconds action tries", times="started finished"
    )


def _of_a_try(cluster: Cluster, rollout: Rollout, stored: ConfigMap) -> dict[str, Any]:
    journal = readable_journal(stored)
    known = dict(_described(cluster, journal) if journal else _row(cluster, Journal, stored))
    known["why"] = ": ".join(filter(None, (known.get("step"), known["message"])))
    if journal and may_be_tried_again(journal, rollout.options.policy):
        known["state"] = _WAITING if journal.details.called_off else _HELD_UP
    elif known["state"] == State.RUNNING and known["step"] == WAIT_FOR_JOBS.title:
        known |= {"state": _WAITING_FOR_JOBS, "why": known["message"]}
    return known


def _unbegun(
    rollout: Rollout, machine: PlannedNode, is_done: bool, last_try: Row
) -> dict[str, Any]:
    if is_done:
        return {"state": str(State.SUCCEEDED), "why": "Its journal has been pruned."}
    if why := rollout.details.skipped.get(machine.uid):
        return {"state": "skipped", "why": why}
    why = rollout.details.held_up.get(machine.uid, last_try.get("why", ""))
    was_given_back = last_try.get("state") == _WAITING and why == last_try["why"]
    state = _HELD_UP if why and not was_given_back else _WAITING
    return {"state": state if rollout.open else "not begun", "why": why}


def prune(cluster: Cluster, older_than: timedelta, *, dry_run: bool = False) -> list[str]:
    """Delete the records that finished longer ago than this, and return their ids."""
    if not isinstance(older_than, timedelta):
        raise InvalidInput(f"Give the age as a timedelta, such as timedelta(days={older_than!r}).")
    if older_than < timedelta(0):
        raise InvalidInput("The age to prune at must not be negative.")
    api = live(cluster).api
    namespace = live(cluster).lock_namespace
    now = cluster.now()
    # An open rollout needs its journals, to know which nodes it has already done.
    rollouts = list_open(live(cluster), Rollout)
    going = {each.id for each in rollouts.records}
    going |= {each.config_map.name for each in rollouts.unreadable}
    pruned = []
    for record in (Journal, Rollout):
        for config_map in api.all(record_kind(record), namespace):
            end = _row(cluster, record, config_map).get("finished")
            journal = readable_journal(config_map) if record is Journal else None
            is_needed = journal and (
                journal.rollout in going or (going and journal.kind == DAMAGED)
            )
            if end and now - end > older_than and not is_needed:
                if not dry_run:
                    api.delete(record_kind(record), config_map, guarded=True)
                pruned.append(config_map.name)
    if not dry_run:
        _prune_pages(live(cluster), pruned)
    return pruned


def _prune_pages(cluster: LiveCluster, pruned: list[str]) -> None:
    """Also those of a rollout whose submitter died before it had stored its own record."""
    api = cluster.api
    namespace = cluster.lock_namespace
    pages = api.all(ROLLOUT_PAGES, namespace)
    kept = {each.name for each in api.all(record_kind(Rollout), namespace)} if pages else ()
    for page in pages:
        rollout = page.labels[ROLLOUT_PAGES.label]
        created = page.metadata.creation_timestamp
        is_old = created and cluster.now() - created > _TIME_TO_SUBMIT
        if rollout in pruned or (is_old and rollout not in kept):
            api.delete(ROLLOUT_PAGES, page)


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
