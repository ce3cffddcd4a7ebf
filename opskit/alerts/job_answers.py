"""What is found out about a job that an alert names."""

from dataclasses import replace
from datetime import datetime

from opskit.alerts.outcome import Outcome
from opskit.alerts.subjects import JobSubject
from opskit.cluster.base import Cluster
from opskit.errors import NotFound
from opskit.evidence.collect import Extras
from opskit.investigation import Investigation, Verdict
from opskit.investigation.answer import Answer, answer
from opskit.support.text import stamp


def of_job(cluster: Cluster, subject: JobSubject, alerted: datetime | None) -> Outcome:
    found = _investigate(cluster, subject)
    at = None
    doubt = ""
    started = found.case.attempt.started
    # An alert is sent again for hours, and by then the job may have been started anew.
    if alerted and started and started > alerted:
        try:
            found = _investigate(cluster, subject, alerted)
            at = alerted
        except NotFound:
            doubt = (
                f"This run began at {stamp(started)}, after the alert did, and nothing is left of "
                "an earlier one."
            )
    why = Investigation(cluster, found)
    report = why.full_report()
    is_unanswered = doubt and why.verdict is Verdict.NOT_FAILED
    return Outcome(
        is_a_job=True,
        subject=why.job,
        cluster=cluster.name,
        verdict=str(why.verdict),
        summary=f"{why.summary} {doubt}".strip(),
        next_step=why.next_step,
        nodes=found.judged.blamed,
        report=replace(report, headline=f"{report.headline} {doubt}".strip()),
        parameters={"job": why.job, "at": at.isoformat() if at else ""},
        pods=found.case.attempt.members,
        problems=[f"The run of {why.job} that raised the alert is gone."] if is_unanswered else [],
    )


def _investigate(cluster: Cluster, job: JobSubject, at: datetime | None = None) -> Answer:
    return answer(cluster, job.namespace, job.name, None, Extras(), logs=True, at=at)
