"""`investigate`, and the answer that it gives."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.discovery.lookup import require_attempts
from opskit.discovery.tables import placement_of
from opskit.errors import OpskitError
from opskit.investigation import report
from opskit.investigation.case import case_of, latest_failure, pod_events
from opskit.investigation.overview import fleet
from opskit.investigation.timeline import timeline
from opskit.investigation.verdict import Case, Suspect, Verdict, judge
from opskit.support.frames import frame
from opskit.support.text import count, some, stamp


def investigate(
    cluster: Cluster, namespace: str, job: str, *, attempt: int | None = None
) -> "Investigation":
    """Why the job failed. With no `attempt`, its latest failed one is examined."""
    attempts = require_attempts(cluster, namespace, job)
    if attempt is None:
        return Investigation(cluster, latest_failure(cluster, attempts), len(attempts))
    chosen = require_attempts(cluster, namespace, job, attempt)[0]
    following = next((a for a in attempts if a.number == attempt + 1), None)
    return Investigation(cluster, case_of(cluster, chosen, following), len(attempts))


class Investigation:
    """The facts as they stood when `investigate` was called."""

    def __init__(self, cluster: Cluster, case: Case, attempts: int) -> None:
        self._cluster, self._case, self._judged = cluster, case, judge(case)
        self.job, self.attempt = case.attempt.key, case.attempt.number
        self.verdict: Verdict = self._judged.verdict
        self.summary = self._judged.summary
        self.notes = tuple(self._notes(attempts))
        self.suspects = frame(
            map(self._row, self._judged.suspects), "node rack blamed action evidence"
        )
        self.placement = placement_of(cluster, [case.attempt])
        events = pod_events(cluster, case.attempt)
        self.timeline = timeline(case.scene, case.endings, events, case.attempt.started, case.first)

    def logs(self, pods: int = 3, lines: int = 20) -> dict[str, str]:
        """By pod, the log tail of the first failures and of the pod on the likeliest suspect."""
        case, api = self._case, live(self._cluster).api
        present = {pod.name: pod for pod in case.attempt.pods}
        names = [name for name, pod in present.items() if pod.node_name in self._judged.blamed[:1]]
        names += [ending.pod for ending in case.endings if ending.pod in present]
        tails = {}
        for pod in (present[name] for name in list(dict.fromkeys(names))[:pods]):
            statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
            ends = ((s, s.state.terminated or s.last_state.terminated) for s in statuses)
            failed = next((status for status, end in ends if end and end.exit_code), None)
            container = failed.name if failed else pod.spec.containers[0].name
            try:
                previous = bool(failed and not failed.state.terminated)
                tails[pod.name] = api.log_tail(pod, container, previous, lines, 2**20, 30).decode()
            except OpskitError as error:
                tails[pod.name] = f"The log could not be read. {error}"
        return tails

    def room_to_restart(self) -> str:
        """Whether enough healthy nodes have the job's GPUs free. It reads every pod."""
        per_node = Counter[str]()
        for pod in self._case.attempt.pods:
            per_node[pod.node_name] += pod.gpus
        each, nodes = max(per_node.values(), default=0), fleet(self._cluster)
        usable = nodes[(nodes["health"] != "failed") & (nodes["state"] == "Ready")]
        fitting = int((usable["gpus"] - usable["used"] >= max(each, 1)).sum())
        return (
            f"A restart needs {count(len(self._case.nodes), 'node')} with {count(each, 'GPU')} "
            f"free; {fitting} healthy ones have that. Selectors and quotas are not counted."
        )

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write a self-contained report: Markdown if the name ends in .md, HTML if in .html."""
        cluster = self._cluster
        done = [
            {"started": j.start_time, "node": j.node.name, "kind": j.kind, "user": j.user}
            | {"reason": j.options.reason, "state": str(j.state), "result": j.message}
            for j in self._case.scene.journals
            if not (self._case.attempt.started and j.start_time < self._case.attempt.started)
        ]
        tables = {
            "Evidence": self.suspects,
            "Timeline (UTC)": self.timeline,
            "Placement": self.placement.drop(columns="uid"),
            "Actions taken": frame(
                done, "started node kind user reason state result", times="started"
            ),
        }
        source = f"From {cluster.context}, as of {stamp(cluster.now())}."
        lines = [f"Verdict: {self.verdict}. {self.summary}", *self.notes, source]
        return report.write(Path(path), f"Incident report: {self.job}", lines, tables)

    def _row(self, suspect: Suspect) -> dict[str, object]:
        node = (self._case.scene.nodes or {}).get(suspect.node)
        return {
            "node": suspect.node,
            "rack": self._cluster.config.topology.rack(node),
            "blamed": suspect.node in self._judged.blamed,
            "action": next((clue.action for clue in suspect.clues if clue.action), ""),
            "evidence": " ".join(dict.fromkeys(clue.text for clue in suspect.clues)),
        }

    def _notes(self, attempts: int) -> Iterator[str]:
        case, topology = self._case, self._cluster.config.topology
        run = case.attempt
        yield f"{run.framework}, attempt {run.number} of {attempts}: {run.coverage}."
        blamed = self._judged.blamed
        nodes = [(case.scene.nodes or {}).get(name) for name in blamed]
        for what, place_of in (("rack", topology.rack), ("switch", topology.switch)):
            places = [place_of(node) for node in nodes]
            for place, number in Counter(filter(None, places)).items():
                if number > 1:
                    names = some(n for n, p in zip(blamed, places, strict=True) if p == place)
                    yield f"{names} share {what} {place}. Check the {what} before the machines."
        yield from case.scene.gaps

    def __repr__(self) -> str:
        lines = [f"{self.job}: {self.verdict}. {self.summary}"]
        for row in self.suspects.itertuples():
            lines.append(
                f"  {row.node} ({'blamed' if row.blamed else 'not blamed'}): {row.evidence}"
            )
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        lines = [f"Verdict: {self.verdict}. {self.summary}", *self.notes]
        tables: dict[str, pd.DataFrame] = {"Suspects": self.suspects}
        return report.fragment(self.job, lines, tables)
