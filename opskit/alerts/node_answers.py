"""What is found out about a node that an alert names."""

import shlex
from collections.abc import Iterator

import pandas as pd

from opskit.alerts.outcome import Outcome
from opskit.cluster.base import Cluster
from opskit.detection.findings import findings
from opskit.detection.monitors import not_monitored
from opskit.detection.results import Finding
from opskit.discovery import jobs_on
from opskit.errors import Unavailable
from opskit.evidence.collect import Extras
from opskit.investigation import Investigation, Verdict, node_timeline
from opskit.investigation.answer import Answer, answer
from opskit.investigation.notes import about_the_gaps
from opskit.investigation.overview import suggestion
from opskit.investigation.report import Chapter, Quote, Report
from opskit.model.gaps import Cause, Gap, gap_from
from opskit.model.node import Node
from opskit.remediation import cordoned_by
from opskit.support.frames import texts
from opskit.support.redaction import redact
from opskit.support.text import name_list, stamp

_MOST_JOBS = 3
_LATEST_EVENTS = 40
_CANNOT_TELL = "cannot tell"
_SHOULD_HAVE_ANSWERED = (Cause.FORBIDDEN, Cause.UNREACHABLE)


def of_node(cluster: Cluster, name: str, flags: str) -> Outcome:
    """Its monitors' findings, and the verdicts on the jobs that have failed there.

    `flags` make a command of opskit's go to this cluster.
    """
    node = cluster.node(name)
    scanned = findings(cluster, only=[name])
    own = scanned.by_node().get(name, [])
    events = node_timeline(cluster, name)
    jobs, unread = _failed_jobs(cluster, name)
    gaps = list(dict.fromkeys((*scanned.gaps, *events.attrs["gaps"], *unread)))
    blaming = [Investigation(cluster, each) for each in jobs if name in each.judged.blamed]
    repair = suggestion(own)[0] or next(filter(None, (why.next_action for why in blaming)), "")
    has_failed = bool(repair) or any(each.outcome == "failed" for each in own)
    missing = list(dict.fromkeys(gap.source for gap in gaps))
    said = _sentences(node, own, blaming)
    problems = []
    if has_failed:
        health = "failed"
    elif missing or scanned.not_monitored:
        health = _CANNOT_TELL
        said += _why_not_known(name, missing, is_monitored=not scanned.not_monitored)
        refused = (gap for gap in gaps if gap.cause in _SHOULD_HAVE_ANSWERED)
        problems = [f"{name} could not be judged. {gap.detail}" for gap in refused][:1]
    else:
        health = own[0].outcome if own else "healthy"
    summary = redact(" ".join(said))
    next_step = _next_step(name, health, repair, flags)
    report = Report(
        title=f"Node report: {name}",
        origin=f"From {cluster.name}, as of {stamp(cluster.now())}.",
        headline=f"Health: {health}. {summary}",
        next_step=next_step,
        chapters=(
            _monitors(own),
            _verdicts(jobs),
            _history(events),
            Chapter("What could not be read", list(about_the_gaps(gaps))),
        ),
    )
    return Outcome(
        is_a_job=False,
        subject=name,
        cluster=cluster.name,
        verdict=health,
        summary=summary,
        next_step=next_step,
        nodes=[name] if has_failed else [],
        report=report,
        parameters={"node": name},
        pods=[member for each in jobs for member in each.case.attempt.members],
        problems=problems,
    )


def _failed_jobs(cluster: Cluster, node: str) -> tuple[list[Answer], list[Gap]]:
    try:
        table = jobs_on(cluster, node).query("failed > 0 or state == 'Failed'")
        newest = table.sort_values("started", ascending=False).head(_MOST_JOBS)
        jobs = [
            answer(cluster, row["namespace"], row["job"], int(row["attempt"]), Extras(), logs=True)
            for row in texts(newest)
        ]
    except Unavailable as error:
        return [], [gap_from("jobs", error)]
    # What a settled verdict had to do without says nothing against this node.
    unsettled = (
        each for each in jobs if each.judged.verdict in (Verdict.INCONCLUSIVE, Verdict.HUNG)
    )
    return jobs, [gap for each in unsettled for gap in each.gaps]


def _sentences(node: Node, own: list[Finding], blaming: list[Investigation]) -> list[str]:
    said = [f"{node.name} is {node.state}."]
    said += (f"{text}." for text in dict.fromkeys(each.statements[0].text for each in own))
    said += (f"It is blamed for {why.job}." for why in blaming)
    if not (own or blaming):
        said.append("No rule finds a fault.")
    if node.cordoned:
        said.append(f"It was cordoned by {cordoned_by(node)}.")
    return said


def _why_not_known(node: str, missing: list[str], *, is_monitored: bool) -> Iterator[str]:
    if not is_monitored:
        yield not_monitored([node])
    if missing:
        yield f"These could not be read: {name_list(missing)}."


def _next_step(node: str, health: str, repair: str, flags: str) -> str:
    if repair not in ("", "none", "inspect"):
        command = f"opskit act {shlex.join([repair, node])} {flags}".strip()
        return f"`{command}` shows the plan for its repair, and asks."
    if health == "failed":
        return f"Cordon {node}, and have someone look at the machine."
    if health == _CANNOT_TELL:
        return (
            "Trust the alert until you have looked at the machine. "
            "The report says what was missing."
        )
    return "Nothing here calls for a repair. See whether the alert has cleared."


def _monitors(own: list[Finding]) -> Chapter:
    statements = (each for finding in own for each in finding.statements if each.raw)
    quotes = [Quote(redact(each.raw), redact(each.text)) for each in statements]
    return Chapter("What its monitors say", quotes=quotes)


def _verdicts(jobs: list[Answer]) -> Chapter:
    rows = [
        {"Job": each.case.attempt.key, "Verdict": str(each.judged.verdict), "Why": each.summary}
        for each in jobs
    ]
    return Chapter("Jobs that have failed on it", rows=rows)


def _history(events: pd.DataFrame) -> Chapter:
    rows = [
        {"Time (UTC)": row["time"] or "Not known", "Pod": row["pod"], "What happened": row["what"]}
        for row in texts(events.tail(_LATEST_EVENTS))
    ]
    return Chapter("Its history", rows=rows)
