"""Why a pod is Pending while GPUs are free, and whether the scheduler's cache is the cause."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pandas as pd

from opskit.cachedebug import Cache, CacheDebugger, Dump, SchedulerLog, explain_pending, parse_dump
from opskit.cluster.base import Change, Cluster
from opskit.discovery import search
from opskit.errors import InvalidInput, OpskitError
from opskit.model.pod import Pod
from opskit.support.frames import frame, texts
from opskit.support.text import count, stamp
from opskit.widgets.kit.controls import Values, button, editor, form, submit
from opskit.widgets.kit.elements import Child, Tone, fold, h, listing, notice, row, state
from opskit.widgets.kit.figures import Figure, bars
from opskit.widgets.kit.grid import Column, Grid, node_column
from opskit.widgets.kit.links import Place, Target, link, linked, to_nodes
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host, Section

_NO_DUMP = Dump(incomplete="There is none yet.")
# The library keeps upstream's words for these.
_PLAINLY = {"redundant": "ghost", "missed": "missing"}
_HOW = (
    "On the control-plane machine that holds the Lease kube-system/kube-scheduler, find the "
    "scheduler's process id and run the command below. Be sure of the id: that signal kills most "
    "other programs. A second scheduler that runs as its own process has its own Lease and cache. "
    "A managed control plane may allow no signal, so ask its support."
)


class _Latest:
    """The cache that the debugger is shown. It compares each dump with those before."""

    held = _NO_DUMP

    def dump(self) -> Dump:
        return self.held


class _Check(Section):
    """One reading of one source. The next takes its place, verdict or error alike."""

    loading = "Reading the dump…"

    def __init__(self, host: Host, check: Callable[[], tuple[Dump, pd.DataFrame]]) -> None:
        super().__init__(host)
        self.dump = _NO_DUMP
        self._check = check
        self._said: list[Child] = []

    def concerns(self, change: Change) -> bool:
        return False

    def load(self) -> None:
        try:
            dump, found = self._check()
        except OpskitError as error:
            tone = Tone.BAD if isinstance(error, InvalidInput) else Tone.IDLE
            self._said = [notice(tone, f"The cache was not checked. {error}")]
            return
        with SCREEN:
            self.dump = dump
            self._said = list(_verdict(dump, texts(found)))

    def draw(self) -> Iterable[Child]:
        return self._said


def _verdict(dump: Dump, found: list[dict[str, str]]) -> Iterator[Child]:
    taken = f"The dump of {stamp(dump.time)}"
    nodes = to_nodes({each["node"] for each in found})
    if confirmed := [each for each in found if each["status"] == "confirmed"]:
        yield h("p.notice.headline.bad", *linked(confirmed[0]["harm"], nodes))
        yield h(
            "p",
            f"{taken} shows it. The usual cure is to restart the scheduler; save its log first.",
        )
    elif dump.incomplete or any(each["status"] == "transient" for each in found):
        yield notice(Tone.WARN, f"{taken} settles nothing. Take another, and read again.")
    else:
        yield notice(Tone.GOOD, f"{taken} matches the cluster.")
    unsure = [each for each in found if each["status"] == "transient"]
    yield _differences([each for each in found if each["status"] != "transient"], nodes)
    if unsure:
        summary = f"{count(len(unsure), 'difference')}, perhaps only from changes since the dump"
        yield fold("transient", summary, _differences(unsure, nodes, "Harm, if it lasts"))


def _differences(
    found: list[dict[str, str]], nodes: dict[str, Target], harm: str = "Harm"
) -> Child:
    rows = (
        (
            state(each["status"]),
            " ".join(_PLAINLY.get(word, word) for word in each["problem"].split()),
            each["name"],
            h("span", *linked(each["harm"], nodes)),
        )
        for each in found
    )
    return listing(("Status", "Problem", "Name", harm), rows, most=6)


class _Explanation(Section):
    """Of one pod, in the light of one dump."""

    def __init__(self, host: Host, cluster: Cluster, pod: Pod, dump: Dump) -> None:
        super().__init__(host)
        self.pod = pod
        self.dump = dump
        self.figure: Figure | None = None
        self._cluster = cluster
        self._job: str | None = None
        self._summary = ""
        counts = (Column("free", "free GPUs"), Column("fits", "pods that fit"))
        columns = (node_column(), "rack", *counts, "cause", "detail")
        self._nodes = Grid("Nodes", columns, many=False, height=6)

    def load(self) -> None:
        pod = self.pod
        if self._job is None:
            self._job = next((match.job for match in search(self._cluster, pod.key)), "")
        gang = self._job.partition("/")[2]
        name = gang if gang in pod.labels.values() else pod.name
        why = explain_pending(self._cluster, pod.namespace, name, self.dump)
        # Those that the pod could never use come last.
        nodes = why.nodes.sort_values(
            "cause",
            key=lambda causes: causes.map({"selector": 2, "full": 1}).fillna(0),
            kind="stable",
        )
        most_free = why.racks.groupby("rack")["free"].sum().astype(float).nlargest(15).index
        series = {
            str(cause): dict(part[["rack", "free"]].values)
            for cause, part in why.racks[why.racks["rack"].isin(most_free)].groupby("cause")
        }
        with SCREEN:
            self._summary = why.summary
            self._nodes.show(nodes)
            self.figure = bars("Free GPUs, and what keeps the pod off them", series, "GPUs")

    def draw(self) -> Iterable[Child]:
        job = self._job and link(Target(Place.JOB, self._job))
        return [notice(Tone.IDLE, job, job and ": ", self._summary), self._nodes.draw()]


class SchedulerPage(Page):
    title = "Scheduler cache"
    cluster: Cluster

    def __init__(
        self,
        host: Host,
        cluster: Cluster,
        cache: Cache | str | os.PathLike[str] | None = None,
        *,
        pod: str = "",
    ) -> None:
        super().__init__(host)
        self.cluster = cluster
        self._wanted = pod
        self._source = cache or SchedulerLog(cluster)
        self._can_read_again = not isinstance(cache, Dump) and bool(cache or cluster.live)
        self._latest = _Latest()
        self._debugger = CacheDebugger(cluster, self._latest)
        self._check = _Check(host, self._read)
        self._pods: dict[str, Pod] = {}
        self._waiting = Grid(
            "Pending GPU pods",
            ("pod", Column("gpus", "GPUs"), "scheduler"),
            many=False,
            height=4,
            empty="No GPU pod is waiting for a node.",
            on_select=self._explain,
        )
        self._explanation: _Explanation | None = None

    @property
    def dump(self) -> Dump:
        return self._check.dump

    @property
    def figure(self) -> Figure | None:
        shown = self._explanation
        return shown.figure if shown and not shown.problem else None

    def open(self, target: Target) -> bool:
        if target.place is Place.PENDING_POD:
            self._wanted = target.name
            self.reload()
        return target.place is Place.PENDING_POD

    def parts(self) -> Iterable[Section]:
        return [self._check, *filter(None, [self._explanation])]

    def follow_up(self) -> Section | None:
        before = self._explanation
        self._explain()  # The dump may only now have been read.
        return None if self._explanation is before else self._explanation

    def load(self) -> None:
        waiting = (p for p in self.cluster.pods() if not (p.node_name or p.finished) and p.gpus)
        pods = {pod.key: pod for pod in sorted(waiting, key=lambda pod: pod.key)}
        rows = (
            {"pod": key, "gpus": p.gpus, "scheduler": p.spec.scheduler_name, "uid": p.uid or key}
            for key, p in pods.items()
        )
        with SCREEN:
            self._pods = pods
            self._waiting.show(frame(rows, "pod gpus scheduler uid"))
            if self._wanted in pods or (pods and not self._waiting.chosen):
                self._waiting.select(
                    "pod", [self._wanted] if self._wanted in pods else list(pods)[:1]
                )
            self._wanted = ""

    def _explain(self) -> None:
        pod = next(map(self._pods.get, self._waiting.values_of("pod")), None)
        old = self._explanation
        if pod is None or not self._check.is_loaded:
            self._explanation = None
        elif not (old and old.pod.key == pod.key and old.dump is self.dump):
            self._explanation = _Explanation(self.host, self.cluster, pod, self.dump)
            self.host.wake()

    def _read(self) -> tuple[Dump, pd.DataFrame]:
        source = self._source
        if isinstance(source, str | os.PathLike):
            return self._compare(parse_dump(Path(source).expanduser()))
        return self._compare(source.dump())

    def _compare(self, dump: Dump) -> tuple[Dump, pd.DataFrame]:
        self._latest.held = dump
        return dump, self._debugger.differences()

    def _begin(self, check: Callable[[], tuple[Dump, pd.DataFrame]]) -> None:
        self._check = _Check(self.host, check)
        self._explanation = None
        self.host.wake()

    def draw(self) -> Iterator[Child]:
        yield self._check.view()
        yield self._can_read_again and row(
            button("Read the log again", lambda: self._begin(self._read))
        )
        yield fold(
            "paste",
            "Take a dump, or paste one",
            h("p", _HOW),
            h("pre", "kill -USR2 PID"),
            form(
                editor("Scheduler log", "", None, rows=5),
                row(submit("Check this dump", self._check_pasted, key="check")),
                key="pasted",
            ),
        )
        yield self._waiting.draw()
        yield self._explanation.view() if self._explanation else None

    def _check_pasted(self, values: Values) -> None:
        self._begin(lambda: self._compare(parse_dump(values.get("Scheduler log", "") + "\n")))
