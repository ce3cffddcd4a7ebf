"""A PreferNoSchedule taint on the nodes that a rollout has yet to reach.

Work then goes to those that are done, if it can, and is not disturbed a second time.
"""

import contextlib
from collections.abc import Callable, Iterable

import msgspec

from opskit.cluster.live import LiveCluster
from opskit.errors import ApiError, OpskitError
from opskit.kube.api import Api
from opskit.model.journal import PlannedNode, Rollout
from opskit.model.kinds import NODES
from opskit.model.policy import Jobs
from opskit.remediation.engine.outages import is_outage, patiently
from opskit.remediation.engine.owned import Owned
from opskit.support.retry import compare_and_swap
from opskit.support.text import name_list


def taint_of(rollout: str) -> str:
    return f"rollout.opskit.dev/{rollout}"


class Steering:
    def __init__(self, cluster: LiveCluster, owned: Owned[Rollout]) -> None:
        self._cluster = cluster
        self._api = cluster.api.fenced(owned.fence, lambda: None)
        self._key = taint_of(owned.record.id)
        steers = owned.record.options.policy.jobs is not Jobs.SHOWN
        names = [target.name for target in owned.record.nodes] if steers else []
        self._known: dict[str, bool | None] = dict.fromkeys(names)
        """By name, whether it has the taint. An earlier runner may have left one on any."""
        self._last = ""

    def away_from(self, targets: Iterable[PlannedNode], until: Callable[[], object]) -> None:
        """It is only a preference, so a refusal stops nothing."""
        for name in (target.name for target in targets):
            if name not in self._known or self._known[name] is True:
                continue
            if until():
                return
            self._last = name
            self._set(name, True)
            self._known[name] = True

    def back_to(self, targets: Iterable[PlannedNode]) -> None:
        for name in (target.name for target in targets):
            if name not in self._known or self._known[name] is False:
                continue
            if self._set(name, False):
                self._known[name] = False

    def end(self, rollout: Rollout) -> str:
        """Remove every taint. Returns what to do about any that would not go."""
        self.back_to(rollout.nodes)
        return _advice(self._key, [name for name, has in self._known.items() if has is not False])

    def after_losing(self) -> None:
        """Our last write may have landed after another runner had tidied up."""
        with contextlib.suppress(OpskitError):
            if self._last:
                _write(self._cluster, self._cluster.api, self._key, self._last, False)

    def _set(self, name: str, wanted: bool) -> bool:
        self._known[name] = None
        return _write(self._cluster, self._api, self._key, name, wanted)


def remove_everywhere(cluster: LiveCluster, rollout: str) -> str:
    """For a rollout whose nodes are unknown. Returns as `Steering.end` does."""
    key = taint_of(rollout)
    tainted = [n.name for n in patiently(cluster, lambda: cluster.api.all(NODES)) if n.tainted(key)]
    return _advice(key, [n for n in tainted if not _write(cluster, cluster.api, key, n, False)])


def _advice(key: str, names: list[str]) -> str:
    if not names:
        return ""
    return f"Left for you to do: `kubectl taint nodes --all {key}-`, for {name_list(names)}."


def _write(cluster: LiveCluster, api: Api, key: str, name: str, wanted: bool) -> bool:
    """False if the server refused."""

    def swap() -> None:
        node = api.get(NODES, name)
        if node is None or node.tainted(key) == wanted:
            return
        # A merge patch replaces the whole list, so the others go back exactly as they were.
        taints = msgspec.json.decode(node.json)["spec"].get("taints") or []
        others = [each for each in taints if each.get("key") != key]
        ours = [{"key": key, "effect": "PreferNoSchedule"}] if wanted else []
        api.patch(NODES, node, {"spec": {"taints": [*others, *ours] or None}})

    try:
        patiently(cluster, lambda: compare_and_swap(swap, api.clock))
    except ApiError as error:
        if is_outage(error):
            raise
        return False
    return True
