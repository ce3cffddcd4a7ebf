"""Writing the pages of a large rollout."""

import contextlib
from functools import partial

from opskit.cluster.live import LiveCluster
from opskit.errors import Conflict, NotFound
from opskit.model.journal import Rollout
from opskit.model.kinds import ROLLOUT_PAGES
from opskit.model.pages import page_name, pages_of, paginated
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.owned import Owned


def store_pages(cluster: LiveCluster, rollout: Rollout) -> Rollout:
    """Before its own record says that it has them, so that none is ever found missing."""
    if rollout.details.pages:
        return rollout
    rollout = paginated(rollout)
    for number, page in enumerate(pages_of(rollout)):
        metadata = {
            "name": page_name(rollout.id, number),
            "namespace": cluster.lock_namespace,
            "labels": {ROLLOUT_PAGES.label: rollout.id},
        }
        body = {"metadata": metadata, "data": page.data}
        with contextlib.suppress(Conflict):  # A reply was lost, or another was quicker.
            patiently(cluster, partial(cluster.api.create, ROLLOUT_PAGES, body))
    return rollout


class Pages:
    """Keeps them as the rollout's runner has them. Only those that have changed are written."""

    def __init__(self, cluster: LiveCluster, owned: Owned[Rollout]) -> None:
        self._cluster = cluster
        self._owned = owned
        self._api = cluster.api.fenced(owned.fence, lambda: None)
        self._stored = pages_of(owned.record)

    def store(self, with_done: bool) -> None:
        """Until it ends, its journals say which nodes are done, and that costs no write."""
        for number, page in enumerate(pages_of(self._owned.record)):
            old = self._stored[number]
            reasons_differ = (page.held_up, page.skipped) != (old.held_up, old.skipped)
            if reasons_differ or (with_done and page.done != old.done):
                patiently(self._cluster, partial(self._write, number, page.data))
                self._stored[number] = page

    def _write(self, number: int, data: dict[str, str]) -> None:
        name = page_name(self._owned.record.id, number)
        namespace = self._cluster.lock_namespace
        with contextlib.suppress(NotFound):  # Whoever reads it next says that it is missing.
            if found := self._api.get(ROLLOUT_PAGES, name, namespace):
                self._api.patch(ROLLOUT_PAGES, found, {"data": data}, guarded=False)
