"""The table of open and past actions."""

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.errors import InvalidInput
from opskit.model.journal import Journal, Rollout
from opskit.model.journal_encoding import read_stored
from opskit.model.kinds import NODES
from opskit.model.objects import ConfigMap
from opskit.remediation.engine.detached import expiry
from opskit.remediation.engine.records import Unreadable, record_kind
from opskit.remediation.engine.states import as_answered, state_of
from opskit.support.frames import Row, frame
from opskit.support.text import count

_COLUMNS = (
    "id kind node state step user reason started finished seconds route overrides message rollout "
    "unverified_user"
)


def actions(cluster: Cluster) -> pd.DataFrame:
    """Every action and rollout on record, the open ones first and then the latest.

    Args:
        cluster: A live cluster or a recording.

    Returns:
        A table with these columns.

        - `id`: What `resume` and `abort` take.
        - `kind`, `node`: What it does, and where. A rollout has its number of nodes.
        - `state`: While it is open, "running", "awaiting approval", "paused", "submitted" (nobody
          has begun it), "stalled" (whoever ran it seems to have died) or "expired" (no runner
          came in time). Afterwards "succeeded", "failed", "blocked", "cancelled", "refused",
          "unconfirmed" or "incomplete". A journal that cannot be read is "unreadable".
        - `step`: The step that is under way.
        - `user`, `reason`: Who confirmed it, and why.
        - `started`, `finished`, `seconds`: When, and how long it took.
        - `route`, `overrides`: As its plan had them.
        - `message`: How it ended, or what it waits for.
        - `rollout`: The id of the rollout that it is a part of.
        - `unverified_user`: The JupyterHub user behind `user`. Nothing vouches for this name.

    Raises:
        Unavailable: The journals cannot be read.

    Example:
        >>> table = opskit.actions(cluster)
        >>> table.query("state == 'stalled'")["id"].tolist()
        []
    """
    rows = [
        row_of(cluster, record, config_map)
        for record in (Journal, Rollout)
        for config_map in cluster.require(
            record_kind(record), cluster.lock_namespace, fresh=True
        ).all()
    ]
    table = frame(rows, _COLUMNS, times="started finished")
    return table.sort_values(
        ["finished", "started"], ascending=False, na_position="first", ignore_index=True
    )


def row_of(cluster: Cluster, record: type[Journal | Rollout], config_map: ConfigMap) -> Row:
    try:
        stored = read_stored(record, config_map)
        assert isinstance(stored, Journal | Rollout)
        stored = as_answered(cluster, stored, config_map)
    except InvalidInput as error:
        node = Unreadable(config_map, str(error)).name_among(cluster.read(NODES).all())
        return {"id": config_map.name, "node": node, "state": "unreadable", "message": str(error)}
    return described(cluster, stored)


def described(cluster: Cluster, stored: Journal | Rollout) -> Row:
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
