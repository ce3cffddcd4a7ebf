"""From the ranks and addresses in a pasted error to pods and nodes."""

import re
from typing import TYPE_CHECKING

from opskit.cluster.base import Cluster
from opskit.discovery.directory import Directory, Place, ranks_in
from opskit.discovery.lookup import require_attempts
from opskit.errors import InvalidInput
from opskit.model.kinds import NODES
from opskit.support.frames import Row, frame

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = r"\d{1,7}(?:-\d{1,7})?"
_LIST = rf"{_NUMBERS}(?:(?:, ?| and |, and ){_NUMBERS})*"
_MENTION = re.compile(
    rf"(?<![a-z])ranks[ :=]{{0,2}}[\[({{]?(?P<ranks>{_LIST})\b"
    r"|(?<![a-z])(?P<scope>(?:local|node|group)[ _-]?)?rank[ _=:#]{0,3}(?P<rank>\d{1,7})\b"
    r"|(?<![\d.])(?P<ip>\d{1,3}(?:\.\d{1,3}){3})(?!\.?\d)"
    r"|(?<![\w:])(?P<ip6>[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){1,6}:[0-9a-f]{1,4})(?![\w:])",
    re.IGNORECASE,
)
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*[a-z0-9]", re.IGNORECASE)
# NCCL begins a line with `host:pid:tid`, and `kubectl logs --prefix` with `[pod/name/container]`.
_SIGNATURE = re.compile(r":\d+:\d+ \[\d+\]|/[\w-]+\]")


def locate(
    cluster: Cluster,
    namespace: str,
    job: str,
    text: str,
    *,
    attempt: int | None = None,
    processes_per_pod: int | None = None,
) -> "pd.DataFrame":
    """Find the pod and the node behind each rank, IP address and host that an error names.

    Args:
        cluster: A live cluster or a recording.
        namespace: The job's namespace.
        job: The name of the job or of one of its pods.
        text: An error, as it was printed. A rank in it is a process rank, as is a bare number.
        attempt: By default, the latest one that failed.
        processes_per_pod: By default, one for each GPU.

    Returns:
        A row for each `mention`, with its `pod`, its `node` and `how` they were worked out.
        `reporter` is true for the rank
        or host that wrote the line, which is seldom the one at fault. `attrs["gaps"]` lists what
        could not be read.

    Raises:
        InvalidInput: The text names nothing that could be located.
        NotFound: There is no such job or attempt.
        Unavailable: The namespace's pods cannot be read.

    Example:
        >>> opskit.locate(cluster, "research", "llama-70b", "[rank139]: NCCL timeout")["node"][0]
        'gpu-017'
    """
    if processes_per_pod is not None and processes_per_pod < 1:
        raise InvalidInput("processes_per_pod must be at least 1.")
    attempts, gaps = require_attempts(cluster, namespace, job, attempt)
    chosen = next((a for a in reversed(attempts) if a.state == "Failed"), attempts[-1])
    nodes = cluster.read(NODES)
    its_nodes = filter(None, map(nodes.get, chosen.nodes))
    directory = Directory(chosen, its_nodes, processes_per_pod=processes_per_pod)
    rows: dict[str, Row] = {}
    text = f"rank {text.strip()}" if text.strip().isdecimal() else text
    for match in _MENTION.finditer(text):
        scope = (match["scope"] or "").lower()
        if match["ranks"]:
            for rank in ranks_in(match["ranks"]):
                rows[f"rank {rank}"] = _row(directory.rank(rank))
        elif match["rank"] and not scope:
            wrote_it = text[match.end() : match.end() + 1] == "]"
            rank = int(match["rank"])
            rows.setdefault(f"rank {rank}", _row(directory.rank(rank), wrote_it))
        elif match["rank"] and not scope.startswith("local"):
            rank = int(match["rank"])
            rows.setdefault(f"node rank {rank}", _row(directory.node_rank(rank)))
        elif address := match["ip"] or match["ip6"]:
            place = directory.host(address)
            if match["ip"] or place.member:  # Clock times and PCI ids look like IPv6 too.
                rows.setdefault(address, _row(place))
    for match in _NAME.finditer(text):
        place = directory.host(match[0])
        if place.member and re.search("[a-zA-Z]", match[0]):
            rows.setdefault(match[0], _row(place, bool(_SIGNATURE.match(text, match.end()))))
    if not rows:
        raise InvalidInput(
            "The text has no rank or IP address, and names no pod or node of this job. Paste a "
            'line such as "rank 331".'
        )
    listed = ({"mention": mention} | row for mention, row in rows.items())
    table = frame(listed, "mention pod node how reporter")
    table.attrs["gaps"] = (*gaps, *nodes.gaps)
    return table


def addresses_in(text: str) -> list[str]:
    """Each once. A clock time or a PCI id may be among them, as they look like IPv6."""
    found = (match["ip"] or match["ip6"] for match in _MENTION.finditer(text))
    return list(dict.fromkeys(filter(None, found)))


def _row(place: Place, reporter: bool = False) -> Row:
    row: Row = {"how": place.how, "reporter": reporter}
    if place.member:
        row |= {"pod": place.member.pod.name, "node": place.member.pod.node_name}
    return row
