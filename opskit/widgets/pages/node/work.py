"""One node's jobs, pods and history."""

from collections.abc import Iterable

import pandas as pd

from opskit.cluster.base import Change, Cluster
from opskit.discovery import jobs_on
from opskit.investigation import node_activity, node_timeline
from opskit.metrics.series import PROMETHEUS
from opskit.model.pod import Pod
from opskit.support.frames import frame, texts
from opskit.widgets.kit.elements import (
    Child,
    Tone,
    heading,
    listing,
    notice,
    state,
)
from opskit.widgets.kit.grid import Column, Grid
from opskit.widgets.kit.links import link
from opskit.widgets.kit.section import SCREEN, Host, Section
from opskit.widgets.pages.blame import Blame, to_job
from opskit.widgets.pages.heat import heat_map

_FIRST = {"Running": 0, "Failed": 1}
_POD_COLUMNS = ("pod", "phase", Column("gpus", "GPUs"), "exit", "owner")


class Work(Section):
    """What runs on a node, and what has happened there. `blame` is told of its failed jobs."""

    period = 5  # One node's pods are asked for, and not watched.

    def __init__(self, host: Host, cluster: Cluster, name: str, blame: Blame) -> None:
        super().__init__(host)
        self._cluster = cluster
        self._name = name
        self._blame = blame
        self._jobs: Child = None
        self._history: list[Child] = []
        self._pods = Grid(
            "Pods", _POD_COLUMNS, many=False, height=6, empty="No pod is bound to it."
        )
        self._events = Grid(
            "History",
            (Column("time", "time (UTC)"), "kind", "pod", "what"),
            many=False,
            height=8,
            empty="Nothing is on record.",
        )

    def concerns(self, change: Change) -> bool:
        item = change.new or change.old
        return not isinstance(item, Pod) or item.node_name == self._name

    def load(self) -> None:
        cluster = self._cluster
        found = jobs_on(cluster, self._name).sort_values("started", ascending=False)
        rows = (
            (link(to_job(job)), state(job["state"]), job["nodes"], job["gpus"], job["started"])
            for job in sorted(texts(found), key=lambda job: _FIRST.get(job["state"], 2))
        )
        jobs = listing(("Job", "State", "Nodes", "GPUs", "Started (UTC)"), rows, most=5)
        pods = _pod_table(cluster.pods_on(self._name))
        events = node_timeline(cluster, self._name)
        activity = node_activity(cluster, self._name)
        history = list(heat_map("GPUs, the last day", activity, events))
        gaps = (*events.attrs["gaps"], *activity.attrs["gaps"])
        unread = (gap.detail for gap in gaps if gap.source == PROMETHEUS and cluster.live)
        history.append(notice(Tone.WARN, "\n".join(dict.fromkeys(unread))))
        with SCREEN:
            self._jobs = jobs
            self._history = history
            self._blame.judge(found)
            self._pods.show(pods)
            self._events.show(events.drop(columns="node").iloc[::-1])

    def draw(self) -> Iterable[Child]:
        jobs = [self._jobs and heading("Jobs"), self._jobs]
        return [*jobs, self._pods.draw(), *self._history, self._events.draw()]


def _pod_table(pods: Iterable[Pod]) -> pd.DataFrame:
    rows = (
        {
            "pod": pod.key,
            "phase": "Terminating" if pod.terminating else pod.phase,
            "gpus": pod.gpus,
            "exit": str(pod.exit or ""),
            "owner": pod.controller.kind if pod.controller else "none",
            "uid": pod.uid or pod.key,
        }
        for pod in sorted(pods, key=lambda p: (p.phase != "Failed", -p.gpus, p.key))
    )
    return frame(rows, "pod phase gpus exit owner uid")
