"""The verdicts that ask for a repair. A job's log may show a fault that no monitor has seen."""

from collections.abc import Callable, Collection, Iterator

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
        self._cluster, self._on_change, self._most, self._node = cluster, on_change, most, node
        self._watched: Collection[str] = [node]
        self._failed: list[Target] | None = None
        self._judged: list[Target] | None = None

    @property
    def is_known(self) -> bool:
        return self._failed is not None and self._judged == self._failed and not self.problem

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
        failed = self._failed
        found = list(filter(None, map(self._investigate, failed or ())))
        lives = filter(None, map(shelf_life, found if self._cluster.live else ()))
        asking = [why for why in found if why.next_action and self._node in ("", _blamed(why))]
        with SCREEN:
            before, self.verdicts = self.verdicts, asking
            self._judged, self.period = failed, min(lives, default=None)
            self._watched = [self._node, *map(_blamed, asking)]
            if list(map(_gist, before)) != list(map(_gist, asking)):
                self._on_change()

    def _investigate(self, job: Target) -> Investigation | None:
        namespace, _, name = job.name.partition("/")
        try:
            return investigate(self._cluster, namespace, name, attempt=job.attempt)
        except NotFound:  # It has been deleted since it was listed.
            return None

    def draw(self) -> Iterator[Child]:
        for why in self.verdicts:
            job = link(Target(Place.JOB, why.job, why.attempt))
            yield notice(Tone.BAD, "Blamed for ", job, f": {why.summary}")


def _blamed(why: Investigation) -> str:
    return str(why.suspects["node"].iloc[0])


def _gist(why: Investigation) -> tuple[str, str, str]:
    return why.job, _blamed(why), why.next_action
