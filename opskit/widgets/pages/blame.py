"""The verdicts that blame one node."""

from collections.abc import Callable, Iterator

from opskit.cluster.base import Change, Cluster
from opskit.investigation import Investigation, investigate
from opskit.model.pod import Pod
from opskit.widgets.kit.elements import (
    Child,
    Tone,
    notice,
)
from opskit.widgets.kit.links import Place, Target, link
from opskit.widgets.kit.section import SCREEN, Host, Section
from opskit.widgets.pages.verdicts import shelf_life, touches

_MOST_VERDICTS = 3


class Blame(Section):
    """A job's log may show a fault that no monitor has seen."""

    loading = ""

    def __init__(
        self, host: Host, cluster: Cluster, name: str, on_load: Callable[[], None]
    ) -> None:
        super().__init__(host)
        self.verdicts: list[Investigation] = []
        """Those of its latest failed jobs that ask for a repair of this node."""
        self._cluster, self._name, self._on_load = cluster, name, on_load
        self._failed: list[Target] | None = None
        self._judged: list[Target] | None = None

    @property
    def is_known(self) -> bool:
        return self._failed is not None and self._judged == self._failed and not self.problem

    def judge(self, failed: list[Target]) -> None:
        """The newest comes first."""
        if failed[:_MOST_VERDICTS] != self._failed:
            self._failed = failed[:_MOST_VERDICTS]
            self.reload()

    def concerns(self, change: Change) -> bool:
        item = change.new or change.old
        if isinstance(item, Pod):
            return item.node_name == self._name
        return touches(change, [self._name], ())

    def load(self) -> None:
        failed = self._failed
        found = list(map(self._investigate, failed or ()))
        lives = filter(None, map(shelf_life, found if self._cluster.live else ()))
        with SCREEN:
            self._judged, self.period = failed, min(lives, default=None)
            self.verdicts = [
                w for w in found if w.next_action and w.suspects["node"][0] == self._name
            ]
            self._on_load()

    def _investigate(self, job: Target) -> Investigation:
        namespace, _, name = job.name.partition("/")
        return investigate(self._cluster, namespace, name, attempt=job.attempt)

    def draw(self) -> Iterator[Child]:
        for why in self.verdicts:
            job = link(Target(Place.JOB, why.job, why.attempt))
            yield notice(Tone.BAD, "Blamed for ", job, f": {why.summary}")
