"""Each thing that opskit needs, whether it is there, and how to get it."""

import contextlib
from collections.abc import Callable, Iterator

import pandas as pd

from opskit.cli.doctor.history import history_checks
from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster
from opskit.cluster.snapshots import inventory
from opskit.config import Approval
from opskit.detection.exporters import exported
from opskit.detection.findings import default_rules
from opskit.detection.monitor_advice import advice_on_monitors
from opskit.detection.monitors import monitored
from opskit.errors import Forbidden, NotInstalled, OpskitError
from opskit.model import kinds
from opskit.remediation.catalog import Catalog
from opskit.remediation.checks import connection, permissions
from opskit.remediation.custody import check_approval_rules
from opskit.remediation.engine import approval
from opskit.remediation.engine.draft import needs
from opskit.remediation.engine.handover import Presence, live_runners
from opskit.remediation.recovery import unfinished
from opskit.remediation.routes.csp import provider
from opskit.remediation.steps.burn_in_job import problems_with
from opskit.support.frames import frame
from opskit.support.text import count, name_list, stamp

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
        lines += history_checks(cluster) if isinstance(cluster, LiveCluster) else ()
        lines += _monitors(cluster)
    except OpskitError as error:
        lines.append(("connection", "failed", str(error)))
    columns = ("check", "result", "detail")
    return frame((dict(zip(columns, line, strict=True)) for line in lines), " ".join(columns))


def _try(check: str, probe: Callable[[], str], otherwise: str = "failed") -> Line:
    try:
        return check, "ok", probe()
    except OpskitError as error:
        return check, "absent" if isinstance(error, NotInstalled) else otherwise, str(error)


def _monitors(cluster: Cluster) -> list[Line]:
    check = "GPU monitors"
    try:
        nodes = cluster.nodes()
    except OpskitError as error:
        return [(check, "warning", f"Not known. {error}")]
    found = monitored(cluster, nodes)
    found |= dict.fromkeys(exported(cluster, nodes, is_all=True).watched & found.keys(), True)
    if unwatched := [node for node in nodes if found.get(node.name) is False]:
        return [(check, "warning", line) for line in advice_on_monitors(cluster, unwatched)]
    if not found:
        return [(check, "absent", "No node has a GPU")]
    return [(check, "ok", f"Reporting on {count(len(found), 'GPU node')}, which is all of them")]


def _recorded(cluster: Cluster) -> Iterator[Line]:
    yield "recording", "ok", f"{cluster.context}, as of {stamp(cluster.now())}"
    for kind, status, objects in inventory(cluster).itertuples(index=False):
        yield (kind, "absent", status) if pd.isna(objects) else (kind, "ok", str(objects))
    yield from (("recording", "warning", note) for note in cluster.notes)


def _is_pinned(cluster: LiveCluster) -> tuple[str, str]:
    binding = cluster.binding
    here = binding.identity()
    if why := binding.mismatch(here):
        return "failed", why
    if binding.is_pinned(here):
        return "ok", f"UID {here.uid}, as the settings expect"
    if not here.uid:
        unknown = "Its UID is unknown: you may not read the namespace kube-system."
        return "warning" if cluster.writable else "ok", unknown
    if not cluster.writable:
        return "ok", f"Before you allow writes, {binding.how_to_pin(here)}."
    risk = "Another cluster may have the same context name"
    return "warning", f"{risk}, so {binding.how_to_pin(here)}."


def _may_write(cluster: LiveCluster) -> tuple[str, str]:
    for blocker in connection.may_write(cluster):
        return "failed" if cluster.writable else "ok", blocker.message
    return "ok", f"Allowed; locks go in {cluster.lock_namespace}."


def _live(cluster: LiveCluster, namespace: str) -> Iterator[Line]:
    api = cluster.api
    locks = cluster.lock_namespace
    yield "connection", "ok", f"{cluster.context} at {cluster.server}"
    if cluster.identity == "unknown":
        yield "identity", "warning", "Journals will name no user. That needs Kubernetes 1.28."
    else:
        yield "identity", "ok", cluster.identity
    yield "cluster", *_is_pinned(cluster)
    yield "writing", *_may_write(cluster)
    yield from (("actions", "failed", problem) for problem in Catalog(cluster.config).problems)
    reading = [needs("list watch", kinds.NODES)]
    reading += [needs("list watch", k, namespace) for k in (kinds.PODS, kinds.EVENTS)]
    roles = {
        "reader": [need for each in reading for need in each],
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
    rules = kinds.DEVICE_TAINT_RULES
    if api.serves(rules) and permissions.lacking(api, needs("list watch", rules)):
        fix = "You may not read them, so their taints do not show. Update the opskit-reader role."
        yield "DeviceTaintRules", "warning", fix

    def reach() -> str:
        with provider(cluster, cluster.config.timeouts.request) as client:
            client.check()
            return f"{client.address} answers, and does not reject the token."

    yield _try("provider", reach, "failed" if cluster.settings.csp else "absent")
    yield from _unattended(cluster)


def _stranded(cluster: LiveCluster) -> list[str]:
    with contextlib.suppress(Forbidden):  # The line on rights says so.
        return [each.id for each in unfinished(cluster) if each.details.handover]
    return []


def _unattended(cluster: LiveCluster) -> Iterator[Line]:
    if alive := live_runners(cluster):
        yield "runner", "ok", f"{count(len(alive), 'runner')} alive"
    elif stranded := _stranded(cluster):
        fix = "Start `opskit runner`, or resume or abort each."
        yield (
            "runner",
            "failed",
            f"None is alive, and work waits for one: {name_list(stranded)}. {fix}",
        )
    else:
        yield "runner", "absent", "Optional. Work that is detached needs `opskit runner`."
    rules: list[Approval | Presence] = [cluster.config.approval, *alive.values()]
    is_asked_for = any(r.kinds or {r.above_nodes, r.above_gpus} != {None} for r in rules)
    if is_asked_for and cluster.writable:

        def enforced() -> str:
            check_approval_rules(cluster)
            return "Enforced by its admission policy" if approval.is_enforced(cluster) else ""

        line = _try("approval", enforced)
        fix = "Apply deploy/approval.yaml."
        yield line if line[2] else ("approval", "warning", f"{approval.ADVISORY} {fix}")
    if problems := list(problems_with(cluster.config)):
        yield from (("burn-in", "failed", problem) for problem in problems)
    elif cluster.config.burn_in:
        yield "burn-in", "ok", ", ".join(cluster.config.burn_in)
    if hook := cluster.webhook:
        yield _try("webhook", lambda: f"Posts go to {hook.check()}. None was sent to try it.")
