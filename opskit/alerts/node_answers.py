"""What is found out about a node that an alert names."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple, Self

import pandas as pd

from opskit.alerts.outcome import Outcome
from opskit.cluster.base import Cluster
from opskit.detection.findings import findings
from opskit.detection.monitors import not_monitored
from opskit.detection.results import Finding
from opskit.discovery import jobs_on
from opskit.errors import Unavailable
from opskit.evidence.collect import Extras
from opskit.investigation import Verdict, node_timeline
from opskit.investigation.advice import next_action
from opskit.investigation.answer import Answer, answer
from opskit.investigation.notes import about_the_gaps
from opskit.investigation.overview import suggestion
from opskit.investigation.report import Chapter, Quote, Report
from opskit.investigation.running_jobs import RunningJobs, examine_running
from opskit.model.gaps import Cause, Gap, gap_from
from opskit.model.node import Node
from opskit.remediation import cordoned_by
from opskit.support.frames import texts
from opskit.support.redaction import redact
from opskit.support.text import name_list, stamp

_MOST_JOBS = 3
_LATEST_EVENTS = 40
_FAULTY = "faulty"
_UNSETTLED = (Verdict.INCONCLUSIVE, Verdict.HUNG)
_SHOULD_HAVE_ANSWERED = (Cause.FORBIDDEN, Cause.UNREACHABLE)


def of_node(cluster: Cluster, name: str, flags: list[str]) -> Outcome:
    """Its monitors' findings, and the verdicts on the jobs that have failed or are held up there.

    `flags` are what `opskit act` needs besides the repair: the cluster and a reason.
    """
    node = cluster.node(name)
    scanned = findings(cluster, only=[name])
    own = scanned.by_node().get(name, [])
    events = node_timeline(cluster, name)
    jobs = _Jobs.on(cluster, name)
    gaps = list(dict.fromkeys((*scanned.gaps, *events.attrs["gaps"], *jobs.gaps)))
    blaming = [each for each in jobs.failed if name in each.judged.blamed]
    held_up = [each for each in jobs.running.ailing if each.judged.deciding[0].node == name]
    repair, gpus = suggestion(own)
    asked_for = (next_action(each.case, each.judged) for each in blaming)
    repair = repair or next(filter(None, asked_for), "")
    said = _sentences(node, own, blaming, held_up)
    problems = []
    if repair or any(each.outcome == "failed" for each in own):
        health = _FAULTY
        next_step = _how_to_repair(name, repair, gpus, flags)
    elif held_up:
        health = str(held_up[0].judged.verdict)
        next_step = held_up[0].next_step
    elif gaps or scanned.not_monitored:
        health = "cannot tell"
        next_step = "Trust the alert until you have looked. The report says what was missing."
        said += _why_not_known(name, gaps, is_monitored=not scanned.not_monitored)
        refused = (gap for gap in gaps if gap.cause in _SHOULD_HAVE_ANSWERED)
        problems = [f"{name} could not be judged. {gap.detail}" for gap in refused][:1]
    else:
        health = own[0].outcome if own else "no fault found"
        next_step = "Look at what the alert measures, which opskit's rules may not cover."
    summary = redact(" ".join(said))
    report = Report(
        title=f"Node report: {name}",
        origin=f"From {cluster.name}, as of {stamp(cluster.now())}.",
        headline=f"Verdict: {health}. {summary}",
        next_step=next_step,
        chapters=(
            _monitors(own),
            _verdicts([*jobs.running.ailing, *jobs.failed]),
            _history(events),
            Chapter(
                "What this rests on",
                [*filter(None, [jobs.running.coverage]), *about_the_gaps(gaps)],
            ),
        ),
    )
    return Outcome(
        is_a_job=False,
        subject=name,
        cluster=cluster.name,
        verdict=health,
        summary=summary,
        next_step=next_step,
        nodes=[name] if health == _FAULTY or held_up else [],
        report=report,
        parameters={"node": name},
        pods=[member for each in jobs.failed for member in each.case.attempt.members],
        problems=problems,
    )


class _Jobs(NamedTuple):
    failed: list[Answer]
    running: RunningJobs
    gaps: list[Gap]

    @classmethod
    def on(cls, cluster: Cluster, node: str) -> Self:
        try:
            table = jobs_on(cluster, node)
            newest = table.query("failed > 0 or state == 'Failed'").sort_values("started")
            failed = [
                answer(cluster, r["namespace"], r["job"], int(r["attempt"]), Extras(), logs=True)
                for r in reversed(texts(newest.tail(_MOST_JOBS)))
            ]
            running = examine_running(cluster, table, _MOST_JOBS)
        except Unavailable as error:
            return cls([], RunningJobs([], "", []), [gap_from("jobs", error)])
        # What a settled verdict had to do without says nothing against this node.
        unsettled = (each for each in failed if each.judged.verdict in _UNSETTLED)
        return cls(failed, running, [*running.gaps, *(g for each in unsettled for g in each.gaps)])


def _sentences(
    node: Node, own: list[Finding], blaming: list[Answer], held_up: list[Answer]
) -> list[str]:
    said = [f"{text}." for text in dict.fromkeys(each.statements[0].text for each in own)]
    said += (f"It is blamed for {each.case.attempt.key}." for each in blaming)
    said += (f"{each.case.attempt.key}: {each.summary}" for each in held_up)
    said = said or ["No rule finds a fault."]
    said.append(f"Kubernetes has it as {node.state}.")
    if node.cordoned:
        said.append(f"It was cordoned by {cordoned_by(node)}.")
    return said


def _why_not_known(node: str, gaps: list[Gap], *, is_monitored: bool) -> Iterator[str]:
    if not is_monitored:
        yield not_monitored([node])
    if gaps:
        yield f"These could not be read: {name_list(dict.fromkeys(gap.source for gap in gaps))}."


def _how_to_repair(node: str, repair: str, gpus: tuple[str, ...], flags: list[str]) -> str:
    if repair in ("", "none", "inspect"):
        repair = "cordon"
    which = ["--gpus", ",".join(gpus) or "all"] if repair == "gpu-reset" else []
    command = shlex.join(["opskit", "act", repair, node, *which, *flags])
    then = " Then have someone look at the machine." if repair == "cordon" else ""
    return f"`{command}` shows the plan, and asks.{then}"


def _monitors(own: list[Finding]) -> Chapter:
    statements = (each for finding in own for each in finding.statements if each.raw)
    quotes = [Quote(redact(each.raw), redact(each.text)) for each in statements]
    return Chapter("What its monitors say", quotes=quotes)


def _verdicts(jobs: list[Answer]) -> Chapter:
    rows = [
        {"Job": each.case.attempt.key, "Verdict": str(each.judged.verdict), "Why": each.summary}
        for each in jobs
    ]
    return Chapter("Its jobs that have failed, hang or lag", rows=rows)


def _history(events: pd.DataFrame) -> Chapter:
    rows = [
        {"Time (UTC)": row["time"] or "Not known", "Pod": row["pod"], "What happened": row["what"]}
        for row in texts(events.tail(_LATEST_EVENTS))
    ]
    return Chapter("Its history", rows=rows)
