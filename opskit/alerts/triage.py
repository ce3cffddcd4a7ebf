"""Alert in, answer out: a report, a post, a snapshot and the runbooks, in order of urgency."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import opskit
from opskit.alerts import runbook
from opskit.alerts.body import Alert, Body
from opskit.alerts.folder import Folder
from opskit.alerts.inquiry import Inquiry
from opskit.alerts.posts import post
from opskit.alerts.routing import context_for
from opskit.cluster.base import Cluster
from opskit.config import Config
from opskit.errors import OpskitError
from opskit.investigation.report import Chapter, Report
from opskit.investigation.snapshots import snapshot_for
from opskit.kube.kubeconfig import resolve
from opskit.support.notes import notes_in_brief
from opskit.support.redaction import redact
from opskit.support.text import count, stamp, utcnow

_MOST_ALERTS_LISTED = 50
_LONGEST_TEXT = 500


@dataclass(frozen=True)
class Where:
    """What the command line says of the cluster."""

    kubeconfig: Path | None = None
    context: str | None = None
    dump: Path | None = None


@dataclass(frozen=True)
class Runbooks:
    job: Path
    node: Path


class Triage:
    """It never acts: its connections are read-only, and the runbooks get only the snapshot."""

    def __init__(self, config: Config, folder: Folder, say: Callable[[str], None]) -> None:
        self._config = config
        self._folder = folder
        self._say = say
        self._inquiries: dict[str | None, Inquiry] = {}
        self._problems: list[str] = []

    @property
    def problems(self) -> list[str]:
        """Whatever could not be investigated, written or posted."""
        own = (problem for each in self._inquiries.values() for problem in each.problems)
        return list(dict.fromkeys([*own, *self._problems]))

    def investigate(self, body: Body, where: Where) -> None:
        for alert in body.firing:
            try:
                is_given = where.context or where.dump
                context = where.context if is_given else context_for(alert, self._config)
            except OpskitError as error:
                self._inquiry(None, where).note(error)  # So that the current context's team hears.
            else:
                self._inquiry(context, where).alerts.append(alert)
        for context, inquiry in self._inquiries.items():
            inquiry.run(partial(_open, inquiry, replace(where, context=context)))
            if inquiry.cluster:
                self._say(_where_it_looked(inquiry.cluster))
            for each in inquiry.outcomes:
                self._say(f"{each.subject}: {each.verdict}. {each.summary}\nNext: {each.next_step}")
            if body.truncated_alerts:
                inquiry.problems.append(
                    f"Alertmanager left {count(body.truncated_alerts, 'alert')} out of the body. "
                    "Raise its `max_alerts`."
                )
        self._say(f"Report: {self._report(body).write(self._folder.report)}")

    def _inquiry(self, context: str | None, where: Where) -> Inquiry:
        return self._inquiries.setdefault(context, Inquiry(context or "", where.kubeconfig))

    def post(self) -> None:
        report = str(self._folder.report.resolve())
        for each in self._inquiries.values():
            try:
                post(self._config, each.context, each.outcomes, each.problems, report)
            except OpskitError as error:
                self._problems.append(f"The verdict was not posted. {error}")

    def keep_the_evidence(self, runbooks: Runbooks) -> None:
        """Even where nothing was found, since a person may find it in the snapshot."""
        snapshots = [(each, self._snapshot(each)) for each in self._inquiries.values()]
        for inquiry, snapshot in snapshots:
            if snapshot:
                self._run_runbooks(inquiry, snapshot, runbooks)

    def _snapshot(self, inquiry: Inquiry) -> Path | None:
        if inquiry.cluster is None:
            return None
        name = "snapshot" if len(self._inquiries) == 1 else f"snapshot {inquiry.context}"
        path = self._folder.new_file(name, ".json.gz")
        pods = {m.pod.uid or m.pod.key: m for each in inquiry.outcomes for m in each.pods}
        try:
            missing = snapshot_for(inquiry.cluster, path, list(pods.values()))
        except OpskitError as error:
            self._problems.append(f"No snapshot was saved. {error}")
            return None
        finally:
            inquiry.cluster.close()
        lacks = f" (without some or all {', '.join(missing)})" if missing else ""
        self._say(f"Snapshot: {path}{lacks}")
        return path

    def _run_runbooks(self, inquiry: Inquiry, snapshot: Path, runbooks: Runbooks) -> None:
        for each in inquiry.outcomes:
            path = self._folder.new_file(each.subject, ".ipynb")
            parameters = {**each.parameters, "context": inquiry.context, "dump": snapshot.name}
            try:
                runbook.execute(
                    runbooks.job if each.is_a_job else runbooks.node, path, parameters, each.cluster
                )
            except OpskitError as error:
                self._problems.append(str(error))
            else:
                self._say(f"Runbook: {path}")

    def _report(self, body: Body) -> Report:
        outcomes = [outcome for each in self._inquiries.values() for outcome in each.outcomes]
        alerts = Chapter("The alerts", rows=list(_alert_rows(body.firing, self._config)))
        if len(outcomes) == 1 and not self.problems:
            only = outcomes[0].report
            return replace(only, chapters=(*only.chapters, alerts))
        found = [
            {
                "Job or node": each.subject,
                "Cluster": each.cluster,
                "Verdict": each.verdict,
                "Why": each.summary,
            }
            for each in outcomes
        ]
        failure = (
            "Not everything could be investigated." if outcomes else "It could not be investigated."
        )
        return Report(
            title=f"Triage of {count(len(body.firing), 'alert')}",
            origin=f"As of {stamp(utcnow())}.",
            headline=failure if self.problems else "Each job and node has its report below.",
            next_step="",
            chapters=(
                Chapter("What went wrong", self.problems),
                Chapter("What was found", rows=found),
                alerts,
            ),
            parts=[each.report for each in outcomes],
        )


def _where_it_looked(cluster: Cluster) -> str:
    if cluster.live:
        return f"In {cluster.name}:"
    notes = notes_in_brief(cluster.notes)
    return "\n".join([f"In a recording of {cluster.name}, as of {stamp(cluster.now())}:", *notes])


def _open(inquiry: Inquiry, where: Where) -> Cluster:
    if where.dump:
        return opskit.load(where.dump)
    # Known before connecting, so that its webhook hears of a cluster that is down.
    inquiry.context = resolve(where.kubeconfig, where.context).context
    return opskit.connect(where.kubeconfig, where.context, writable=False)


def _alert_rows(alerts: list[Alert], config: Config) -> Iterator[dict[str, str]]:
    settings = config.alerts
    for alert in alerts[:_MOST_ALERTS_LISTED]:
        yield {
            "Alert": redact(alert.name),
            "It says": redact(alert.says)[:_LONGEST_TEXT],
            "Firing since": stamp(alert.began),
            "Namespace": alert.first(settings.namespace_labels),
            "Job or pod": alert.first(settings.job_labels),
            "Node": alert.first(settings.node_labels),
        }
