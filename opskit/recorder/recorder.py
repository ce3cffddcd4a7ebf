"""Watching the cluster, and deciding when each job is looked at."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, cast

from cachetools import TTLCache

from opskit.cluster.base import Change
from opskit.cluster.live import LiveCluster
from opskit.discovery.labels import frameworks
from opskit.errors import OpskitError
from opskit.model import kinds
from opskit.model.kinds import Kind
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.model.workloads import Workload
from opskit.recorder import triggers
from opskit.recorder.folder import Folder
from opskit.recorder.meters import Meters
from opskit.recorder.race import LogRace
from opskit.recorder.triggers import JobKey
from opskit.recorder.writer import SETTLED, Writer

# All in seconds.
_GATHER = 0.3
"""From a change to the look at its job, since changes come in bursts."""
_FOR_LOGS = 10
_AGAIN = (20, SETTLED.total_seconds())
"""After a job's last change. A monitor or an exporter may be that late."""
_RETRY = 15
_TIDY = 600
_STUCK = 600
_MOST_JOBS = 20_000
_SERVICES = (kinds.DEPLOYMENTS, kinds.STATEFUL_SETS)
_log = logging.getLogger("opskit.recorder")


class _Due:
    def __init__(self, now: float) -> None:
        self.changed = self.at = now + _GATHER
        self.looks = 0
        """Since it last changed."""
        self.nodes: frozenset[str] = frozenset()


class Recorder:
    """`start` lists and watches. `run` then writes until it is told to stop."""

    def __init__(self, cluster: LiveCluster, folder: Folder, meters: Meters) -> None:
        self._cluster = cluster
        self._folder = folder
        self._meters = meters
        self._race = LogRace(cluster, meters)
        self._writer = Writer(cluster, folder, self._race)
        self._lock = threading.Lock()
        self._due: dict[JobKey, _Due] = {}
        self._backlog: deque[JobKey] = deque()
        self._raced: TTLCache[JobKey, bool] = TTLCache(_MOST_JOBS, _FOR_LOGS)
        self._deleted: TTLCache[object, tuple[Kind[Any], Workload]] = TTLCache(_MOST_JOBS, _TIDY)
        self._must_sweep = True
        self._is_watching = False
        self._problem = ""
        self._beat = time.monotonic()
        self._tidy_at = 0.0
        meters.waiting.set_function(lambda: len(self._due) + len(self._backlog))
        meters.ready.set_function(lambda: not self.why_not_ready())

    def start(self) -> None:
        """Raises `Unavailable` without the pods. What else cannot be read is only warned of."""
        self._cluster.subscribe(self._hear)
        self._cluster.require(kinds.PODS)
        workloads = (kind for kind in kinds.WORKLOADS if kind not in _SERVICES)
        for kind in (kinds.NODES, *workloads, kinds.EVENTS, kinds.NODE_EVENTS):
            for gap in self._cluster.read(kind).gaps:
                _log.warning("Case files will lack %s. %s", gap.source, gap.detail)
        if not self._cluster.api.allows("get", kinds.PODS, sub="log"):
            _log.warning("Case files will lack logs. Ask for the opskit-recorder role.")
        self._is_watching = True

    def why_not_alive(self) -> str:
        is_stuck = self._is_watching and time.monotonic() - self._beat > _STUCK
        return "It has been busy with one job for ten minutes." if is_stuck else ""

    def why_not_ready(self) -> str:
        if not self._is_watching:
            return "It is listing the cluster."
        return self.why_not_alive() or self._cluster.freshness().stale or self._problem

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._beat = time.monotonic()
            if not self._step():
                stop.wait(0.1)
        with self._lock:
            unwritten = [job for job, due in self._due.items() if not due.looks]
        for job in unwritten:  # Only this process has their pods' last states.
            self._record(job, with_metrics=False)
        _log.info("Stopped, as asked.")

    def _step(self) -> bool:
        """One piece of work, the most urgent first. Says whether there was any."""
        now = time.monotonic()
        if now >= self._tidy_at:
            self._tidy_at = now + _TIDY
            self._guarded("tidy the folder", lambda: self._folder.tidy(self._cluster.now()))
        elif job := self._next_due(now):
            self._look_again(job)
        elif self._must_sweep:
            self._must_sweep = False
            self._guarded("look for earlier failures", self._sweep)
        elif self._backlog:
            self._look_once(self._backlog.popleft())
        else:
            return False
        return True

    def _next_due(self, now: float) -> JobKey | None:
        with self._lock:
            due = [(each.looks, each.at, job) for job, each in self._due.items() if each.at <= now]
        for _, at, job in sorted(due):
            if now - at > _FOR_LOGS or not self._race.is_running(job):
                return job
        return None

    def _look_again(self, job: JobKey) -> None:
        with self._lock:
            due = self._due.pop(job)
        # The first file is written at once, and so without waiting for Prometheus.
        nodes = self._record(job, with_metrics=due.looks > 0)
        if nodes is None:
            due.at = time.monotonic() + _RETRY
        elif nodes and due.looks < len(_AGAIN):
            due.at = due.changed + _AGAIN[due.looks]
            due.nodes = nodes
            due.looks += 1
        else:
            return
        with self._lock:
            self._due.setdefault(job, due).nodes = due.nodes

    def _look_once(self, job: JobKey) -> None:
        if self._record(job, with_metrics=True) != frozenset():
            self._note(job)

    def _record(self, job: JobKey, *, with_metrics: bool) -> frozenset[str] | None:
        """The nodes of the failures that have yet to settle. None if it must be tried again."""
        with self._lock:
            deleted = [
                each for each in self._deleted.values() if each[1].namespace == job.namespace
            ]
        try:
            unsettled = self._writer.record(job, deleted, with_metrics=with_metrics)
        except (OpskitError, OSError) as error:
            self._failed(f"record {job}", error)
            return None
        except Exception as error:  # A fault of ours with one job must not lose the others.
            self._failed(f"record {job}", error)
            return frozenset()
        self._problem = ""
        return frozenset(node for attempt in unsettled for node in attempt.nodes or [""])

    def _sweep(self) -> None:
        self._backlog = deque(dict.fromkeys(triggers.jobs_with_a_past(self._cluster)))

    def _guarded(self, what: str, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._failed(what, error)

    def _failed(self, what: str, error: Exception) -> None:
        is_expected = isinstance(error, OpskitError | OSError)
        self._meters.cases.labels("failed").inc()
        self._problem = f"It could not {what}. {error}" if is_expected else self._problem
        _log.error("Could not %s. %s", what, error, exc_info=not is_expected)

    def _hear(self, change: Change) -> None:
        """On a watch thread."""
        old = change.old
        new = change.new
        if old is None and new is None:  # A relist tells nothing of what happened meanwhile.
            self._must_sweep |= change.kind in (kinds.PODS, *kinds.WORKLOADS)
        elif change.kind is kinds.PODS:
            self._hear_of_a_pod(cast(Pod | None, old), cast(Pod | None, new))
        elif change.kind is kinds.NODES:
            self._hear_of_a_node(cast(Node | None, old), cast(Node | None, new))
        elif isinstance(new, Workload):
            if triggers.workload_has_news(cast(Workload | None, old), new):
                self._note(JobKey(new.namespace, new.name), race=True)
        elif isinstance(old, Workload):
            with self._lock:
                self._deleted[change.kind, old.uid] = change.kind, old

    def _hear_of_a_pod(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod and triggers.pod_has_news(old, new) and (job := triggers.job_of(self._cluster, pod)):
            if new:
                self._race.enter(job, [new], self._cluster.now(), first=not new.terminating)
            self._note(job, race=new is not None)

    def _hear_of_a_node(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        if node and triggers.node_has_news(old, new):
            with self._lock:
                jobs = [job for job, due in self._due.items() if node.name in due.nodes]
            for job in jobs:
                self._note(job)

    def _note(self, job: JobKey, *, race: bool = False) -> None:
        """With `race`, its other pods' logs are fetched too, since they are the next to go."""
        with self._lock:
            known = self._due.get(job)
            if known is None and len(self._due) >= _MOST_JOBS:
                self._must_sweep = True
            elif known is None or known.looks:
                self._due[job] = _Due(time.monotonic())
            race = race and job not in self._raced
            if race:
                self._raced[job] = True
        if race and (mirror := self._cluster.cache.held(kinds.PODS, None)):
            pods = mirror.store.lookup(frameworks(self._cluster.config.jobs).names, tuple(job))
            running = (pod for pod in pods if not pod.finished)
            self._race.enter(job, running, self._cluster.now())
