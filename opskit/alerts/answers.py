"""What is found out about one job or node that an alert names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from opskit.alerts.subjects import JobSubject
from opskit.cluster.base import Cluster
from opskit.detection.findings import findings
from opskit.detection.monitors import not_monitored
from opskit.discovery import jobs_on
from opskit.discovery.attempts import Member
from opskit.errors import NotFound, Unavailable
from opskit.evidence.collect import Extras
from opskit.investigation import Investigation, node_timeline
from opskit.investigation.answer import Answer, answer
from opskit.investigation.notes import about_the_gaps
from opskit.investigation.overview import suggestion
from opskit.investigation.report import Chapter, Quote, Report
from opskit.model.gaps import gap_from
from opskit.remediation import cordoned_by
from opskit.support.frames import texts
from opskit.support.redaction import redact
from opskit.support.text import stamp

_MOST_JOBS_OF_A_NODE = 3
_LATEST_EVENTS = 40


@dataclass(frozen=True)
class Outcome:
    is_a_job: bool
    subject: str
    verdict: str
    summary: str
    next_step: str
    nodes: Sequence[str]
    """Those that are at fault."""
    report: Report
    parameters: dict[str, str]
    """For its runbook."""
    pods: Sequence[Member] = field(default=())
    """Whose logs the snapshot needs."""


def of_job(cluster: Cluster, subject: JobSubject, began: datetime | None) -> Outcome:
    found = _investigate(cluster, subject.namespace, subject.name)
    at = None
    started = found.case.attempt.started
    # An alert is sent again for hours, and by then the job may have been started anew.
    if began and started and started > began:
        try:
            found = _investigate(cluster, subject.namespace, subject.name, began)
            at = began
        except NotFound:
            pass
    why = Investigation(cluster, found)
    return Outcome(
        is_a_job=True,
        subject=why.job,
        verdict=str(why.verdict),
        summary=why.summary,
        next_step=why.next_step,
        nodes=found.judged.blamed,
        report=why.full_report(),
        parameters={"job": why.job, "at": at.isoformat() if at else ""},
        pods=found.case.attempt.members,
    )


def _investigate(cluster: Cluster, namespace: str, name: str, at: datetime | None = None) -> Answer:
    return answer(cluster, namespace, name, None, Extras(), logs=True, at=at)


def of_node(cluster: Cluster, name: str) -> Outcome:
    """Its monitors' findings, and the verdicts on the jobs that have failed there."""
    node = cluster.node(name)
    scanned = findings(cluster, only=[name])
    own = scanned.by_node().get(name, [])
    events = node_timeline(cluster, name)
    gaps = [*scanned.gaps, *events.attrs["gaps"]]
    try:
        jobs = _failed_jobs(cluster, name)
    except Unavailable as error:
        jobs = []
        gaps.append(gap_from("jobs", error))
    blaming = [each for each in jobs if name in each.judged.blamed]
    asking = [each for each in blaming if Investigation(cluster, each).next_action]
    health = own[0].outcome if own else "not monitored" if scanned.not_monitored else "healthy"
    health = "failed" if asking else health
    said = [f"{name} is {node.state}."]
    said += (f"{text}." for text in dict.fromkeys(each.statements[0].text for each in own))
    said += (f"It is blamed for {each.case.attempt.key}." for each in blaming)
    if not (own or blaming):
        said.append(not_monitored([name]) if scanned.not_monitored else "No rule finds a fault.")
    if node.cordoned:
        said.append(f"It was cordoned by {cordoned_by(node)}.")
    repair = suggestion(own)[0] or next((Investigation(cluster, e).next_action for e in asking), "")
    summary = redact(" ".join(said))
    next_step = _next_step(name, health, repair)
    quotes = [Quote(redact(s.raw), redact(s.text)) for f in own for s in f.statements if s.raw]
    verdicts = [
        {"Job": each.case.attempt.key, "Verdict": str(each.judged.verdict), "Why": each.summary}
        for each in jobs
    ]
    history = [
        {"Time (UTC)": row["time"] or "Not known", "Pod": row["pod"], "What happened": row["what"]}
        for row in texts(events.tail(_LATEST_EVENTS))
    ]
    report = Report(
        title=f"Node report: {name}",
        origin=f"From {cluster.name}, as of {stamp(cluster.now())}.",
        headline=f"Health: {health}. {summary}",
        next_step=next_step,
        chapters=(
            Chapter("What its monitors say", quotes=quotes),
            Chapter("Jobs that have failed on it", rows=verdicts),
            Chapter("Its history", rows=history),
            Chapter("What could not be read", list(about_the_gaps(list(dict.fromkeys(gaps))))),
        ),
    )
    return Outcome(
        is_a_job=False,
        subject=name,
        verdict=health,
        summary=summary,
        next_step=next_step,
        nodes=[name] if health == "failed" else [],
        report=report,
        parameters={"node": name},
        pods=[member for each in jobs for member in each.case.attempt.members],
    )


def _failed_jobs(cluster: Cluster, node: str) -> list[Answer]:
    table = jobs_on(cluster, node).query("failed > 0 or state == 'Failed'")
    newest = table.sort_values("started", ascending=False).head(_MOST_JOBS_OF_A_NODE)
    return [
        answer(cluster, row["namespace"], row["job"], int(row["attempt"]), Extras(), logs=True)
        for row in texts(newest)
    ]


def _next_step(node: str, health: str, repair: str) -> str:
    if repair not in ("", "none", "inspect"):
        return f"`opskit act {repair} {node}` shows the plan for its repair, and asks."
    if health == "failed":
        return f"Cordon {node}, and have someone look at the machine."
    return "Nothing here calls for a repair. See whether the alert has cleared."
