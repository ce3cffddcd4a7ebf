"""What GPUs were doing over time, as a table: a job's ranks, or one node's devices."""

from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING

from opskit.cluster.base import Cluster
from opskit.errors import InvalidInput
from opskit.evidence.observations import Meaning, Observation
from opskit.metrics.series import Ask, Topic
from opskit.metrics.signals import Signal
from opskit.model.gaps import Gap
from opskit.model.kinds import NODES
from opskit.support.frames import frame

if TYPE_CHECKING:
    import pandas as pd

    from opskit.metrics.activity import Activity

_COLUMNS = "rank pod node gpu time state work"
_MOST_HOURS = 92 * 24


def activity_table(activity: "Activity | None", seen: Iterable[Observation] = ()) -> "pd.DataFrame":
    """A row for each GPU at each step. `seen` says which GPUs lag."""
    if activity is None or not activity.gpus:
        return frame((), _COLUMNS, integers="rank", times="time")
    import numpy as np
    import pandas as pd

    lagging = np.zeros_like(activity.working)
    rows = {(gpu.node, gpu.uuid): row for row, gpu in enumerate(activity.gpus)}
    for each in seen:
        if each.meaning is Meaning.SLOW and each.pod and (each.node, each.gpu) in rows:
            since = each.time.timestamp() if each.time else 0
            lagging[rows[each.node, each.gpu]] = activity.times > since
    shown = (~activity.reported, activity.idle, activity.stopped, lagging)
    states = np.select(shown, ("unknown", "idle", "waiting", "slow"), "working")
    labels = ({"rank": g.rank, "pod": g.pod, "node": g.node, "gpu": g.index} for g in activity.gpus)
    gpus = frame(labels, "rank pod node gpu", integers="rank")
    return (
        gpus.loc[gpus.index.repeat(len(activity.times))]
        .reset_index(drop=True)
        .assign(
            time=pd.to_datetime(np.tile(activity.times, len(gpus)), unit="s", utc=True),
            state=states.ravel(),
            work=activity.work.ravel().round(2),
        )
    )


def node_activity(cluster: Cluster, node: str, hours: float = 24) -> "pd.DataFrame":
    """What each GPU of one node has been doing, from Prometheus. It is empty without one.

    Args:
        cluster: A live cluster, or a snapshot that has the node's series.
        node: The node's name.
        hours: How far back to look. There are at most 120 steps.

    Returns:
        A row for each `gpu` of the `node` at each `time`, with its `state` and its `work` as in
        `Investigation.activity`. `rank` and `pod` are empty. `attrs["gaps"]` lists what could not
        be read.

    Raises:
        InvalidInput: `hours` is out of range.
    """
    if not 0 < hours <= _MOST_HOURS:
        raise InvalidInput(f"`hours` must be above 0 and at most {_MOST_HOURS:,}.")
    table = activity_table(None)
    gaps = tuple[Gap, ...]()
    if metrics := cluster.metrics():
        from opskit.metrics.activity import Activity, Gpu

        now = cluster.now()
        ask = Ask(Topic.ACTIVITY, (node,), now - timedelta(hours=hours), now)
        series, gaps = metrics.read(ask, filter(None, [cluster.read(NODES).get(node)]))
        gpus = {Gpu(node, s.index, s.gpu) for s in series if s.signal is not Signal.HOLDER}
        ordered = sorted(gpus, key=lambda gpu: gpu.index.zfill(3))
        table = activity_table(Activity.of(ordered, series, alone=True))
        # The last step has only begun.
        table["time"] = table["time"].where(table["time"] < now, now)
    table.attrs["gaps"] = gaps
    return table
