"""The verdicts that ask for a repair. A job's log may show a fault that no monitor has seen."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import pandas as pd

from opskit.cluster.base import Change, Cluster
from opskit.errors import NotFound
from opskit.investigation import Investigation, investigate
from opskit.model.pod import Pod
from opskit.support.frames import texts
from opskit.widgets.kit.elements import Child, Tone, notice
from opskit.widgets.kit.links import Place, Target, link
from opskit.widgets.kit.section import SCREEN, Host, Section
from opskit.widgets.pages.verdicts import shelf_life, touches

_PATIENCE_SECONDS = 10
"""For one load. The jobs that are left wait for the next, so that the page is drawn meanwhile."""
_FLEET_SECONDS = 300
"""The fleet's jobs have many logs, and a kubelet that did not answer seldom does soon."""


class _Judged(NamedTuple):
    why: Investigation | None
    good_until: float


def to_job(row: dict[str, str]) -> Target:
    """From a row of `jobs`."""
    return Target(Place.JOB, f"{row['namespace']}/{row['job']}", int(row["attempt"]))


class Blame(Section):
    """Of the `most` newest jobs that have failed, and against `node` alone if one is given."""

    loading = ""

    def __init__(
        self, host: Host, cluster: Cluster, on_change: Callable[[], None], most: int, node: str = ""
    ) -> None:
        super().__init__(host)
        self.verdicts: list[Investigation] = []
        """The newest first."""
        self._cluster = cluster
        self._on_change = on_change
        self._most = most
        self._node = node
        self._watched: Collection[str] = [node]
        self._failed: list[Target] | None = None
        self._judged: dict[Target, _Judged] = {}

    @property
    def is_known(self) -> bool:
        failed = self._failed
        return failed is not None and self._judged.keys() >= set(failed) and not self.problem

    def against(self) -> dict[str, Investigation]:
        """By node, the newest verdict."""
        return {_blamed(why): why for why in reversed(self.verdicts)}

    def judge(self, jobs: pd.DataFrame) -> None:
        """Given the rows of `jobs`."""
        failed = jobs[(jobs["failed"] > 0) | (jobs["state"] == "Failed")]
        newest = failed.sort_values("started", ascending=False, kind="stable").head(self._most)
        if (targets := list(map(to_job, texts(newest)))) != self._failed:
            self._failed = targets
            self.reload()

    def concerns(self, change: Change) -> bool:
        item = change.new or change.old
        if isinstance(item, Pod):
            return bool(self._node) and item.node_name == self._node
        return touches(change, self._watched, ())

    def load(self) -> None:
        failed = self._failed or []
        began = time.monotonic()
        judged = {job: self._judged[job] for job in failed if job in self._judged}
        expired = [job for job, each in judged.items() if each.good_until <= began]
        for job in [*(job for job in failed if job not in judged), *expired]:
            judged[job] = self._investigate(job)
            if time.monotonic() - began > _PATIENCE_SECONDS:
                break
        found = list(filter(None, (judged[job].why for job in failed if job in judged)))
        asking = [why for why in found if why.next_action and self._node in ("", _blamed(why))]
        with SCREEN:
            before = self.verdicts
            self.verdicts = asking
            self._judged = judged
            self.period = min(filter(None, map(self._life, found)), default=None)
            self._watched = [self._node, *map(_blamed, asking)]
            if list(map(_gist, before)) != list(map(_gist, asking)):
                self._on_change()
        if len(judged) < len(failed):
            self.reload()

    def _investigate(self, job: Target) -> _Judged:
        namespace, _, name = job.name.partition("/")
        try:
            why = investigate(self._cluster, namespace, name, attempt=job.attempt)
        except NotFound:  # It has been deleted since it was listed.
            return _Judged(None, math.inf)
        is_watched = self._node or why.next_action  # Then any load may be for a change to it.
        return _Judged(why, 0 if is_watched else time.monotonic() + (self._life(why) or math.inf))

    def _life(self, why: Investigation) -> float | None:
        life = shelf_life(why) if self._cluster.live else None
        return life if self._node or life is None else _FLEET_SECONDS

    def draw(self) -> Iterator[Child]:
        for why in self.verdicts:
            job = link(Target(Place.JOB, why.job, why.attempt))
            yield notice(Tone.BAD, "Blamed for ", job, f": {why.summary}")


def _blamed(why: Investigation) -> str:
    return str(why.suspects["node"].iloc[0])


def _gist(why: Investigation) -> tuple[str, str, str]:
    return why.job, _blamed(why), why.next_action
