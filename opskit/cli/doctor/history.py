"""`doctor`'s checks of what keeps the past: Prometheus, and the recorder's folder."""

import math
from collections.abc import Iterator
from pathlib import Path

from opskit.cli.doctor.lines import ABSENT, FAILED, OK, WARNING, Line
from opskit.cluster.cases import case_files
from opskit.cluster.live import LiveCluster
from opskit.config import is_loopback
from opskit.metrics.signals import Exporter, Signal
from opskit.metrics.survey import Survey, survey
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import NODES
from opskit.support.text import count, name_list, stamp

_ROUNDS = 8
_MOST_OPENED = 50
_WITHOUT = {
    Exporter.KUBE_STATE: "a job that goes from now on cannot be found later",
    Exporter.DCGM: "Xids, hangs and stragglers do not show",
    Exporter.NODE: "reboots and InfiniBand errors do not show",
}
_WORTH_ADDING = {
    Signal.TENSOR: "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE",
    Signal.XID: "DCGM_FI_DEV_XID_ERRORS",
    Signal.DOUBLE_BIT: "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL",
    Signal.NVLINK_RECOVERY: "DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL",
    Signal.THERMAL: "DCGM_FI_DEV_THERMAL_VIOLATION",
}


def history_checks(cluster: LiveCluster) -> Iterator[Line]:
    yield from _prometheus(cluster)
    yield _case_files(cluster)


def _prometheus(cluster: LiveCluster) -> Iterator[Line]:
    check = "Prometheus"
    settings = cluster.settings.prometheus
    if cluster.store is None or settings is None:
        where = f'[contexts."{cluster.context}".prometheus]'
        advice = f"Optional. Set `url` under {where} for old jobs, hangs and stragglers."
        others = [name for name, each in cluster.config.contexts.items() if each.prometheus]
        yield (
            check,
            ABSENT,
            advice + (f" It is set only for {name_list(others)}." if others else ""),
        )
        return
    nodes = cluster.read(NODES).all()
    found = survey(cluster.store, nodes, cluster.now())
    for gap in found.gaps:
        yield check, WARNING if gap.cause is Cause.PARTIAL else FAILED, gap.detail
    if any(gap.cause is not Cause.PARTIAL for gap in found.gaps):
        return
    if not found.signals and not found.hosts:
        fix = (
            "`matchers` and the tenant's header"
            if settings.matchers
            else "`url` and the tenant's header"
        )
        yield (
            check,
            FAILED,
            f"{cluster.store.client.name} has none of this cluster's series. Check {fix}.",
        )
        return
    yield check, OK, f"{cluster.store.client.name} answers in {found.seconds:.1f} s."
    if (needed := found.seconds * _ROUNDS) > settings.timeout:
        late = f"A verdict asks about {_ROUNDS} times, and waits {settings.timeout:g} s in all."
        yield check, WARNING, f"{late} Set its `timeout` to {math.ceil(needed * 1.5)}."
    url = cluster.store.client.url
    if (
        url.scheme == "http"
        and cluster.store.client.has_credentials
        and not is_loopback(url.host or "")
    ):
        yield check, WARNING, "Its credentials travel unencrypted. Use an https:// URL."
    with_gpus = {node.name for node in nodes if node.gpu_capacity}
    for exporter in Exporter:
        yield from _exporter(exporter, found, with_gpus)


def _exporter(exporter: Exporter, found: Survey, with_gpus: set[str]) -> Iterator[Line]:
    if (hosts := found.hosts.get(exporter)) is None:
        yield exporter, WARNING, f"It has no series there now, so {_WITHOUT[exporter]}."
        return
    by = f", by the label {' or '.join(sorted(hosts.labels))}" if hosts.labels else ""
    yield exporter, OK if hosts.nodes else WARNING, f"{count(len(hosts.nodes), 'node')}{by}."
    if hosts.strangers:
        fix = "Set NODE_NAME on it. " if exporter is Exporter.DCGM else ""
        fix += "If the store has several clusters, set `matchers`."
        unknown = f"{count(len(hosts.strangers), 'host')} of no known node"
        yield (
            exporter,
            WARNING,
            f"It has {unknown}: {name_list(sorted(hosts.strangers), 2)}. {fix}",
        )
    if hosts.nodes and (missing := sorted(with_gpus - hosts.nodes)):
        yield (
            exporter,
            WARNING,
            f"It has no series of {name_list(missing)}. Check its pods there.",
        )
    if exporter is not Exporter.DCGM:
        return
    if not found.names_pods:
        fix = "Set DCGM_EXPORTER_KUBERNETES=true, or only jobs that fill their nodes are compared."
        yield exporter, WARNING, f"No GPU's series names a pod now. {fix}"
    if off := [name for signal, name in _WORTH_ADDING.items() if signal not in found.signals]:
        yield exporter, ABSENT, f"Optional fields that would be read: {', '.join(off)}."


def _case_files(cluster: LiveCluster) -> Line:
    check = "case files"
    folder = cluster.settings.cases
    cases = cluster.cases()
    if cases is None:
        return check, ABSENT, "Optional. Run `opskit record DIR`, and set `cases` to that folder."
    try:
        files = case_files(Path(folder))
    except OSError as error:
        return check, FAILED, f"Cannot read {folder}: {error.strerror}. Check `cases`."
    if not files:
        return check, OK, f"{folder} has none yet."
    newest = files[-1].name
    opened = {file.name for file in files[-_MOST_OPENED:]}
    if gaps := [each for each in cases.read(opened.__contains__) if isinstance(each, Gap)]:
        usable = len(opened) - len(gaps)
        detail = f"Of the last {len(opened)}, {usable} can be used. {gaps[-1].detail}"
        return check, WARNING if usable else FAILED, detail
    return (
        check,
        OK,
        f"{count(len(files), 'file')} in {folder}, the last of {stamp(newest.time)}.",
    )
