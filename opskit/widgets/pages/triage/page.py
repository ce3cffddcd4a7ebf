"""The search box, the list of jobs, and the one job that is open."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.discovery import Match, jobs, search
from opskit.errors import Forbidden
from opskit.support.text import count
from opskit.widgets.kit.controls import button, field
from opskit.widgets.kit.elements import Child, h, row
from opskit.widgets.kit.grid import Column, Grid
from opskit.widgets.kit.links import Place, Target
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host, Section, Slot
from opskit.widgets.pages.header import save_snapshot
from opskit.widgets.pages.triage import matches
from opskit.widgets.pages.triage.job import Job, placement_grid

_HINT = "A job, pod, node, rank or IP address, or paste an error; then Enter"
_COLUMNS = (
    Column("name", "job", link=lambda row: Target(Place.JOB, row["name"], int(row["attempt"]))),
    "state",
    "nodes",
    "attempt",
    "framework",
    Column("started", "started (UTC)"),
)


class _Jobs(Section):
    """Every attempt of every job, the largest failures first."""

    def __init__(
        self,
        host: Host,
        cluster: Cluster,
        namespace: str | None,
        on_pick: Callable[[Target], object],
    ) -> None:
        super().__init__(host)
        self.namespace = namespace
        self.first: Target | None = None
        self.tally = "Jobs"
        self._cluster = cluster
        self._on_pick = on_pick
        self._grid = Grid(
            "Jobs",
            _COLUMNS,
            many=False,
            height=19,
            empty="There is no job here.",
            on_select=self._picked,
        )

    def load(self) -> None:
        try:
            table = jobs(self._cluster, self.namespace)
        except Forbidden:
            self.namespace = self.namespace or self._cluster.namespace
            table = jobs(self._cluster, self.namespace)
        keys = table[["namespace", "job", "attempt"]].values
        table = table.assign(
            name=[f"{space}/{job}" for space, job, _ in keys],
            uid=[f"{space}/{job}#{attempt}" for space, job, attempt in keys],
            broken=(table["state"] == "Failed") | (table["failed"] > 0),
            open=table["state"].isin(["Running", "Pending"]),
        ).sort_values(["broken", "open", "nodes", "started"], ascending=False, kind="stable")
        where = f" in {self.namespace}" if self.namespace else ""
        with SCREEN:
            self.tally = f"{count(len(table), 'job')}{where}, {int(table['broken'].sum()):,} failed"
            self.first = next(_targets(table.head(1)), None)
            self._grid.show(table)

    def _picked(self) -> None:
        for target in _targets(self._grid.selected):
            self._grid.select("uid", ())
            self._on_pick(target)

    def draw(self) -> Iterable[Child]:
        return [self._grid.draw()]


def _targets(table: pd.DataFrame) -> Iterator[Target]:
    return (
        Target(Place.JOB, name, int(number)) for name, number in table[["name", "attempt"]].values
    )


class TriagePage(Page):
    title = "Job triage"
    loading = ""
    cluster: Cluster

    def __init__(
        self,
        host: Host,
        cluster: Cluster,
        job: str = "",
        *,
        attempt: int | None = None,
        attach: str = "",
        at: datetime | str | None = None,
    ) -> None:
        super().__init__(host)
        self.cluster = cluster
        self._attach = attach
        self._jobs = _Jobs(host, cluster, job.rpartition("/")[0] or None, self.open)
        self._job = Job(host, cluster, job.strip(), attempt, attach, at=at) if job.strip() else None
        self._no_job = placement_grid()
        self._listing = False
        self._typed = ""
        self._found_row: frozenset[str] | None = None
        """What the search selected. Its answer says so, and goes once that is no longer true."""
        self._found = Slot(host)
        self._saved = Slot(host)

    @property
    def grid(self) -> Grid:
        return self._job.grid if self._job else self._no_job

    def bar(self) -> Iterator[Child]:
        yield from super().bar()
        if self.cluster.live:  # The header has scrolled away, and failed pods do not last.
            yield h("span.grow")
            yield button(
                "Save with logs", partial(save_snapshot, self._saved, self.cluster, logs=True)
            )

    def open(self, target: Target) -> bool:
        if target.place is Place.JOB:
            self._show(Job(self.host, self.cluster, target.name, target.attempt))
            self._typed = ""
            self._found.show()
        return target.place is Place.JOB

    def close(self) -> None:
        if self._job:
            self._job.close()

    def _show(self, job: Job) -> None:
        self.close()
        self._job = job
        self._listing = False
        if self._jobs.namespace not in (None, job.name.rpartition("/")[0]):
            self._jobs = _Jobs(self.host, self.cluster, None, self.open)
        self.host.wake()

    def parts(self) -> Iterable[Section]:
        return [*filter(None, [self._job]), self._jobs]

    def main_part(self) -> Section:
        return self._job or self._jobs

    def follow_up(self) -> Section | None:
        if self._job or not (first := self._jobs.first):
            return None
        self._job = Job(self.host, self.cluster, first.name, None, self._attach)
        return self._job

    def _search(self, text: str) -> None:
        self._typed = text
        self._found_row = None
        job = self._job
        if not text.strip():
            self._found.show()
            return
        key, attempt = (job.why.job, job.why.attempt) if job and job.why else ("", None)

        def find() -> Iterable[Child]:
            found = search(self.cluster, text, job=key, attempt=attempt)
            with SCREEN:
                is_current = self._typed == text and self._job is job
                return list(self._act_on(text, found, key)) if is_current else ()

        self._found.run("Looking", find)

    def _act_on(self, text: str, found: list[Match], current: str) -> Iterator[Child]:
        """Only a name that was typed in full opens a job, and only a sole peer is selected."""
        only = found[0] if len(found) == 1 and not found[0].guess else None
        is_a_name = len(text.split()) == 1
        if only and only.job and is_a_name and (only.job != current or not only.pod):
            self._show(Job(self.host, self.cluster, only.job, None, pod=only.pod))
            return
        named = [each for each in found if not (each.reporter or each.guess)]
        pods = {each.pod for each in named}
        sole = self._job is not None and len(pods) == 1 and named[0].job == current
        if self._job and sole:
            self._job.grid.select("pod", pods)
            self._found_row = self.grid.chosen
        if (
            not found
            and self._job
            and self._job.why
            and (logs := matches.in_logs(text, self._job.why))
        ):
            yield logs
            return
        self._listing = self._listing or (is_a_name and not found)
        yield from matches.explain(text, found, current, selected=sole)

    def draw(self) -> Iterator[Child]:
        job = self._job
        must_list = job is None or bool(job.problem)
        yield from self._saved.draw()
        toggle = partial(setattr, self, "_listing", not self._listing)
        yield row(
            field("Find", "find", self._typed, on_enter=self._search, hint=_HINT),
            not must_list
            and button(self._jobs.tally, toggle, key="jobs", pressed=self._listing, offline=True),
        )
        yield from self._found.draw() if self._found_row in (None, self.grid.chosen) else ()
        yield self._listing and not must_list and self._jobs.view()
        yield job.view() if job else None
        yield must_list and self._jobs.view()
