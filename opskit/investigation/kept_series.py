"""The series that a snapshot keeps: those that its verdicts and its scan read."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

from opskit.cluster.base import Cluster
from opskit.cluster.remembered import Remembered
from opskit.detection.findings import findings
from opskit.discovery.attempts import Attempt
from opskit.discovery.lookup import all_attempts
from opskit.discovery.recall import period, recall_every_job
from opskit.errors import NotFound, Unavailable
from opskit.evidence.collect import Extras
from opskit.investigation.answer import answer
from opskit.metrics.saved import Keeping, Section
from opskit.metrics.series import LONG_PATIENCE, PROMETHEUS

MOST_JOBS = 100


def kept_series(
    cluster: Cluster, namespaces: tuple[str, ...], time: datetime, missing: dict[str, str]
) -> Section | None:
    """Reach each verdict once, and keep what it read. `missing` is told what it could not."""
    if (metrics := cluster.metrics(LONG_PATIENCE)) is None:
        return None
    keeping = Keeping(metrics)
    with contextlib.suppress(Unavailable):  # The snapshot says that it has no nodes.
        findings(Remembered(cluster, keeping, as_of=time))
    listing = Remembered(cluster, keeping, as_of=time)
    recall_every_job(listing, period(listing)[0])
    attempts = sorted(_worth_a_verdict(listing, namespaces), key=_urgency)
    asked = (each for each in list(cluster.questions) if not namespaces or each[0] in namespaces)
    jobs = [*dict.fromkeys((*asked, *((each.namespace, each.job, None) for each in attempts)))]
    for namespace, job, at in jobs[:MOST_JOBS]:
        try:
            reader = Remembered(cluster, keeping, as_of=time)
            answer(reader, namespace, job, None, Extras(), logs=False, at=at)
        except (NotFound, Unavailable):
            continue
    if keeping.gaps:
        missing[PROMETHEUS] = keeping.gaps[0].detail
    elif len(jobs) > MOST_JOBS:
        missing[PROMETHEUS] = (
            f"It has the series of {MOST_JOBS} of {len(jobs):,} jobs: the latest to fail, and then "
            "those that run. Save fewer namespaces."
        )
    return keeping.section()


def _worth_a_verdict(reader: Remembered, namespaces: tuple[str, ...]) -> Iterator[Attempt]:
    for namespace in namespaces or (None,):
        try:
            attempts = all_attempts(reader, namespace).attempts
        except Unavailable:
            attempts = [] if namespace else list(_worth_a_verdict(reader, (reader.namespace,)))
        yield from (each for each in attempts if each.nodes and each.state != "Succeeded")


def _urgency(attempt: Attempt) -> tuple[int, float]:
    order = {"Failed": 0, "Running": 1}.get(attempt.state, 2)
    return order, -attempt.started.timestamp() if attempt.started else 0
