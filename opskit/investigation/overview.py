"""Every node's state, health and load in one table, and one node's history."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from opskit.cluster.base import Cluster
from opskit.cluster.reader import gpus_in_use
from opskit.detection.device_taints import usable_dra_gpus
from opskit.detection.findings import findings
from opskit.detection.gpu_faults import REPAIRS
from opskit.detection.results import Finding
from opskit.errors import Unavailable
from opskit.evidence.collect import site_vocabulary
from opskit.evidence.device_events import sampled_history, without_repeats
from opskit.evidence.node_history import node_history
from opskit.evidence.signatures import Where
from opskit.evidence.sources.pods import ending_of
from opskit.investigation.timeline import timeline
from opskit.model.gaps import gap_from
from opskit.support.frames import frame

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = "node rack state health findings action gpus used uid monitored"


def fleet(
    cluster: Cluster, nodes: Collection[str] | None = None, *, usage: bool = True
) -> "pd.DataFrame":
    """Every node's state, health and load.

    Args:
        cluster: A live cluster or a recording.
        nodes: Only those of these names. By default, all.
        usage: Whether to fill in `used`, which reads every pod.

    Returns:
        A row for each node.

        - `node`, `uid`, `rack`: Which it is, and where.
        - `state`: "Ready" or "NotReady", and ", cordoned" if it is.
        - `health`: Its worst finding: "failed", "error", "warning" or "healthy".
        - `findings`: All of them, in a few words. `scan` has the details.
        - `action`: The repair that they ask for, if any.
        - `gpus`: Its usable accelerators, of any make.
        - `used`: How many of those unfinished pods hold. It is missing under a DRA driver.
        - `monitored`: False where no monitor reports on its GPUs, so that "healthy" says little. It
          is missing for a node with none.

        `attrs["gaps"]` lists what could not be read, and `attrs["unchecked"]` has by check why it
        could not be made.

    Raises:
        Unavailable: The nodes cannot be read.

    Example:
        >>> opskit.fleet(cluster, ["gpu-017"])[["health", "action"]].values.tolist()
        [['failed', 'reboot']]
    """
    result = findings(cluster, only=nodes)
    found = result.by_node()
    unchecked = dict(result.unchecked)
    unchecked |= {finding.detector: finding.message for finding in found.pop("*", ())}
    used = None
    try:
        used = gpus_in_use(cluster) if usage else None
    except Unavailable as error:
        unchecked["usage"] = str(error)
        result.gaps.append(gap_from("pods", error))
    rack = cluster.config.topology.rack
    rows = []
    listed = cluster.nodes() if nodes is None else cluster.get_nodes(sorted(nodes)).nodes
    by_dra = usable_dra_gpus(cluster, [node.name for node in listed if not node.gpu_capacity])
    for node in listed:
        own = found.get(node.name, [])
        rows.append(
            {
                "node": node.name,
                "rack": rack(node),
                "state": node.state,
                "health": own[0].outcome if own else "healthy",
                "findings": "; ".join(dict.fromkeys(f.statements[0].text for f in own)),
                "action": suggestion(own)[0] if own else "",
                "gpus": by_dra.get(node.name, node.gpus),
                "used": None if used is None or node.name in by_dra else used.get(node.name, 0),
                "uid": node.uid or node.name,
                "monitored": result.monitored.get(node.name),
            }
        )
    table = frame(rows, _COLUMNS, integers="used")
    table["monitored"] = table["monitored"].astype("boolean")
    table.attrs["unchecked"] = unchecked
    table.attrs["gaps"] = tuple(dict.fromkeys(result.gaps))
    return table


def suggestion(found: list[Finding]) -> tuple[str, tuple[str, ...]]:
    """The strongest repair that one node's findings ask for, and the GPUs that they name."""
    failed = [f for f in found if f.outcome == "failed" and f.action in REPAIRS]
    # A GPU that awaits its reset is also missing from the count, which alone would ask for more.
    if any(f.action == "gpu-reset" for f in failed):
        failed = [f for f in failed if f.reason != "GpuUnhealthy"]
    action = max((f.action for f in failed), key=REPAIRS.index, default="")
    named = [f.gpus for f in failed if f.action == action]
    return action, tuple(dict.fromkeys(g for gpus in named for g in gpus)) if all(named) else ()


def suggested_repair(cluster: Cluster, node: str) -> tuple[str, tuple[str, ...]]:
    """The strongest repair that one node's findings ask for.

    Args:
        cluster: A live cluster or a recording.
        node: Its name.

    Returns:
        The repair, as in the `action` column of `fleet`, and the GPUs that the findings name. The
        repair is empty if none is asked for.

    Raises:
        Unavailable: The nodes cannot be read.
    """
    return suggestion(findings(cluster, only=[node]).by_node().get(node, []))


def node_timeline(cluster: Cluster, node: str) -> "pd.DataFrame":
    """The faults, events, failed pods and actions of one node.

    With Prometheus in the settings, it has a week of the node's Xids, error counters and boots too.

    Args:
        cluster: A live cluster or a recording.
        node: Its name.

    Returns:
        A row for each thing that happened, oldest first: its `time`, its `kind` (such as "fault",
        "exit" or "action"), the `node`, the `pod` if it is about one, and `what` it was.
        `attrs["gaps"]` lists what could not be read.

    Raises:
        Unavailable: The pods cannot be read.

    Example:
        >>> history = opskit.investigation.node_timeline(cluster, "gpu-017")
        >>> history.query("kind == 'fault'")["what"].iloc[0]
        'XID 79 (GPU fell off the bus)'
    """
    words, gaps = site_vocabulary(cluster.config)
    history = node_history(cluster, words, {node})
    ended = (ending_of(pod, words[Where.POD], cluster.now()) for pod in cluster.pods_on(node))
    told = history.seen.get(node, [])
    sampled, more_gaps = sampled_history(cluster, node)
    gaps += more_gaps
    rows = timeline([*filter(None, ended), *told, *without_repeats(sampled, told)])
    table = frame(rows, "time kind node pod what", times="time")
    table.attrs["gaps"] = tuple(dict.fromkeys((*gaps, *history.gaps, *history.gaps_of(node))))
    return table
