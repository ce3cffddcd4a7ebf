"""The table of one rollout's nodes."""

from typing import Any

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.errors import NotFound, did_you_mean
from opskit.model.journal import Journal, PlannedNode, Rollout, State
from opskit.model.journal_encoding import readable_journal
from opskit.model.objects import ConfigMap
from opskit.remediation.engine.records import record_kind, seen_rollout
from opskit.remediation.engine.tally import ids_of_tries, may_be_tried_again
from opskit.remediation.history.table import described, row_of
from opskit.remediation.steps.wait_for_jobs import WAIT_FOR_JOBS
from opskit.support.frames import Row, frame

_HELD_UP = "held up"
_WAITING = "waiting"
_WAITING_FOR_JOBS = "waiting for jobs"


def rollout_nodes(cluster: Cluster, id: str, *, fresh: bool = True) -> pd.DataFrame:
    """How far each node of a rollout has come.

    Args:
        cluster: A live cluster or a recording.
        id: The rollout's, from `actions`.
        fresh: Whether to ask the server. Otherwise it is read from the connection's watch.

    Returns:
        A row for each `node`, with these other columns.

        - `state`: "waiting" for its turn, "held up" until it is tried again, "waiting for jobs",
          "skipped", "not begun" if the rollout ended first, or else the state of its action.
        - `why`: What it waits for, or how it ended.
        - `started`, `finished`, `seconds`: The times of its last try.
        - `action`, `tries`: The id of that try, and how many it has had.

    Raises:
        NotFound: There is no such rollout.
        Unavailable: The journals cannot be read.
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

    def row(target: PlannedNode) -> Row:
        tries = ids_of_tries(rollout, target, journals)
        known = _of_a_try(cluster, rollout, journals[tries[-1]]) if tries else {}
        if not tries or known["state"] in (_HELD_UP, _WAITING):
            known |= _unbegun(rollout, target, target.uid in done, known)
        return {**known, "node": target.name, "action": known.get("id", ""), "tries": len(tries)}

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
    known = dict(described(cluster, journal) if journal else row_of(cluster, Journal, stored))
    known["why"] = ": ".join(filter(None, (known.get("step"), known["message"])))
    if journal and may_be_tried_again(journal, rollout.options.policy):
        known["state"] = _WAITING if journal.details.called_off else _HELD_UP
    elif known["state"] == State.RUNNING and known["step"] == WAIT_FOR_JOBS.title:
        known |= {"state": _WAITING_FOR_JOBS, "why": known["message"]}
    return known


def _unbegun(rollout: Rollout, target: PlannedNode, is_done: bool, last_try: Row) -> dict[str, Any]:
    if is_done:
        return {"state": str(State.SUCCEEDED), "why": "Its journal has been pruned."}
    if why := rollout.details.skipped.get(target.uid):
        return {"state": "skipped", "why": why}
    why = rollout.details.held_up.get(target.uid, last_try.get("why", ""))
    was_given_back = last_try.get("state") == _WAITING and why == last_try["why"]
    state = _HELD_UP if why and not was_given_back else _WAITING
    return {"state": state if rollout.open else "not begun", "why": why}
