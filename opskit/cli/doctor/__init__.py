"""Each thing that opskit needs, whether it is there, and how to get it."""

from collections.abc import Callable, Collection, Iterable, Iterator

import pandas as pd

from opskit.cli.doctor import access, health, history, rehearsal, settings, unattended
from opskit.cli.doctor.lines import ABSENT, FAILED, OK, WARNING, Line
from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster
from opskit.cluster.snapshots import inventory
from opskit.config import load_config
from opskit.errors import OpskitError
from opskit.kube.api import read_only_advice
from opskit.remediation.catalog import Catalog
from opskit.support.frames import frame
from opskit.support.text import stamp

_COLUMNS = ("check", "result", "detail")


def examine(
    open_: Callable[[], Cluster],
    namespace: str | None,
    kinds: Collection[str] = (),
    detach: bool = False,
) -> pd.DataFrame:
    """`kinds` narrows the actions that must work, and `detach` leaves their work to a runner."""
    try:
        cluster = open_()
    except OpskitError as error:
        lines = [_why_it_did_not_open(error)]
    else:
        for kind in kinds:
            Catalog(cluster.config).named(kind)
        lines = list(_lines(cluster, rehearsal.Wanted(namespace or "", kinds, detach)))
    return frame((dict(zip(_COLUMNS, line, strict=True)) for line in lines), " ".join(_COLUMNS))


def _why_it_did_not_open(error: OpskitError) -> Line:
    try:
        load_config()
    except OpskitError as in_the_settings:
        return "settings", FAILED, str(in_the_settings)
    return "connection", FAILED, str(error)


def _lines(cluster: Cluster, wanted: rehearsal.Wanted) -> Iterator[Line]:
    if not isinstance(cluster, LiveCluster):
        yield from _recording(cluster)
        yield from settings.for_verdicts(cluster.config)
        yield from health.monitors(cluster)
        return
    basics = list(_or_why_not("access", access.basics(cluster, wanted.namespace)))
    yield from basics
    yield from settings.for_verdicts(cluster.config)
    yield from settings.for_actions(cluster)
    yield from _or_why_not("add-ons", access.add_ons(cluster))
    # Many share the team's settings and not its token. A plan that does need it fails below.
    yield access.provider_line(cluster)
    if (wanted.kinds or wanted.detach) and not cluster.writable:
        yield "act", FAILED, read_only_advice(cluster.context)
    # Otherwise every plan would only say the same again.
    if cluster.writable and all(result != FAILED for _, result, _ in basics):
        yield from _or_why_not("act", rehearsal.rehearse(cluster, wanted))
    yield from _or_why_not("runner", unattended.runner(cluster, wanted.detach))
    yield from _or_why_not("approval", unattended.approval_rules(cluster))
    yield from _or_why_not("Prometheus", history.history_checks(cluster))
    yield from health.monitors(cluster)


def _or_why_not(check: str, lines: Iterable[Line]) -> Iterator[Line]:
    """One check that cannot be finished must not hide the others."""
    try:
        yield from lines
    except OpskitError as error:
        yield check, FAILED, str(error)


def _recording(cluster: Cluster) -> Iterator[Line]:
    yield "recording", OK, f"{cluster.context}, as of {stamp(cluster.now())}"
    for kind, status, objects in inventory(cluster).itertuples(index=False):
        yield (kind, ABSENT, status) if pd.isna(objects) else (kind, OK, str(objects))
    yield from (("recording", WARNING, note) for note in cluster.notes)
