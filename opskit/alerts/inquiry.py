"""The alerts of one cluster, and what was found out about each."""

from collections.abc import Callable
from pathlib import Path

from opskit.alerts.body import Alert
from opskit.alerts.job_answers import of_job
from opskit.alerts.node_answers import of_node
from opskit.alerts.outcome import Outcome
from opskit.alerts.routing import require_same_cluster
from opskit.alerts.subjects import JobSubject, NodeSubject, Subject, Subjects
from opskit.cluster.base import Cluster
from opskit.errors import OpskitError
from opskit.support.redaction import redact
from opskit.support.text import name_list

_LONGEST_REASON = 100
MOST_SUBJECTS = 20
"""Past this it is a storm, and the fleet's view serves better than a report on each."""


class Inquiry:
    """One alert that cannot be looked into does not stop the others."""

    def __init__(self, context: str, kubeconfig: Path | None) -> None:
        self._kubeconfig = kubeconfig
        self.context = context
        self.cluster: Cluster | None = None
        self.alerts: list[Alert] = []
        self.outcomes: list[Outcome] = []
        self.problems: list[str] = []
        self._covered: set[Subject] = set()
        self._tried = 0

    def run(self, open_cluster: Callable[[], Cluster]) -> None:
        try:
            cluster = open_cluster()
        except OpskitError as error:
            self.problems.append(str(error))
            return
        self.cluster = cluster
        self.context = cluster.context
        subjects = Subjects(cluster)
        named: dict[Subject, Alert] = {}
        for alert in self.alerts:
            try:
                require_same_cluster(alert, cluster)
                named |= {each: alert for each in subjects.of(alert) if each not in named}
            except OpskitError as error:
                self.note(error)
        left = []
        # Jobs first, since their pods and logs are what does not last.
        for subject in sorted(named, key=lambda each: isinstance(each, NodeSubject)):
            if subject in self._covered:
                continue
            if self._tried < MOST_SUBJECTS:
                self._look_into(cluster, subjects, subject, named[subject])
            else:
                left.append(str(subject))
        if left:
            self.problems.append(
                f"Only the first {MOST_SUBJECTS} jobs and nodes were looked into, and not "
                f"{name_list(left)}. `opskit scan` and the snapshot cover them all."
            )

    def _look_into(
        self, cluster: Cluster, subjects: Subjects, subject: Subject, alert: Alert
    ) -> None:
        self._tried += 1
        try:
            if isinstance(subject, JobSubject):
                outcome = of_job(cluster, subject, alert.began)
                # A job of 64 pods may well send 64 alerts.
                self._covered |= {JobSubject(m.pod.namespace, m.pod.name) for m in outcome.pods}
            else:
                outcome = of_node(
                    cluster, subjects.node_named(subject.name), self._flags(cluster, alert)
                )
        except OpskitError as error:
            self.note(error)
            return
        if all(each.parameters != outcome.parameters for each in self.outcomes):
            self.outcomes.append(outcome)
            self.problems += outcome.problems

    def _flags(self, cluster: Cluster, alert: Alert) -> list[str]:
        """Whoever pastes a command may have another current context, with the same node names."""
        flags = [f"--reason={redact(alert.name)[:_LONGEST_REASON]}"]
        if self._kubeconfig:
            flags += ["--kubeconfig", str(self._kubeconfig.absolute())]
        if cluster.server:
            flags += ["--context", cluster.context]
        return flags

    def note(self, error: OpskitError) -> None:
        if str(error) not in self.problems:
            self.problems.append(str(error))
