"""Each thing that opskit needs, whether it is there, and how to get it."""

from collections.abc import Callable, Iterator

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster
from opskit.cluster.snapshots import inventory
from opskit.detection.findings import default_rules
from opskit.errors import NotInstalled, OpskitError
from opskit.kube.api import read_only_advice
from opskit.model import kinds
from opskit.remediation.checks import permissions
from opskit.remediation.steps.signal import provider
from opskit.support.frames import frame
from opskit.support.text import count, stamp

Line = tuple[str, str, str]
_ADDONS = (
    kinds.REBOOT_NODES,
    kinds.NVCRE_JOBS,
    kinds.NODE_CLAIMS,
    kinds.RESERVATIONS,
    kinds.RESOURCE_SLICES,
)


def examine(open_: Callable[[], Cluster], namespace: str | None) -> pd.DataFrame:
    lines: list[Line] = []
    try:
        cluster = open_()
        lines += (
            _live(cluster, namespace or "")
            if isinstance(cluster, LiveCluster)
            else _recorded(cluster)
        )
        lines.append(_try("rules", lambda: count(len(default_rules(cluster.config)), "rule")))
    except OpskitError as error:
        lines.append(("connection", "failed", str(error)))
    columns = ("check", "result", "detail")
    return frame((dict(zip(columns, line, strict=True)) for line in lines), " ".join(columns))


def _try(check: str, probe: Callable[[], str], otherwise: str = "failed") -> Line:
    try:
        return check, "ok", probe()
    except OpskitError as error:
        return check, "absent" if isinstance(error, NotInstalled) else otherwise, str(error)


def _recorded(cluster: Cluster) -> Iterator[Line]:
    yield "recording", "ok", f"{cluster.context}, as of {stamp(cluster.now())}"
    for kind, status, objects in inventory(cluster).itertuples(index=False):
        yield (kind, "absent", status) if pd.isna(objects) else (kind, "ok", str(objects))
    yield from (("recording", "warning", note) for note in cluster.notes)


def _live(cluster: LiveCluster, namespace: str) -> Iterator[Line]:
    api, locks = cluster.api, cluster.lock_namespace
    yield "connection", "ok", f"{cluster.context} at {cluster.server}"
    if cluster.identity == "unknown":
        yield "identity", "warning", "Journals will name no user. That needs Kubernetes 1.28."
    else:
        yield "identity", "ok", cluster.identity
    yield (
        "writing",
        "ok",
        f"Allowed; locks go in {locks}." if cluster.writable else read_only_advice(cluster.context),
    )
    reading = [permissions.needs("list watch", kinds.NODES)]
    reading += [permissions.needs("list watch", k, namespace) for k in (kinds.PODS, kinds.EVENTS)]
    roles = {
        "reader": [need for needs in reading for need in needs],
        "operator": permissions.to_lock_and_cordon(locks) + permissions.to_evict([namespace]),
    }
    for role, wanted in roles.items():
        missing = "; ".join(map(str, permissions.lacking(api, wanted)))
        result = "failed" if role == "operator" and cluster.writable else "warning"
        fix = f"You may not: {missing}. Ask for the opskit-{role} role."
        yield (f"{role} rights", result, fix) if missing else (f"{role} rights", "ok", "All there")
    for kind in _ADDONS:
        served = api.serves(kind) or (kind is kinds.NODE_CLAIMS and api.serves(kinds.MACHINES))
        yield kind.addon, *(("ok", "Installed") if served else ("absent", "Optional"))

    def reach() -> str:
        with provider(cluster, cluster.config.timeouts.request) as client:
            client.check()
            return f"{client.address} answers. Its token is checked only by a real call."

    yield _try("provider", reach, "failed" if cluster.settings.csp else "absent")
