"""koord-scheduler: it places Reservations, and binds its own pods, to a hold where one matches.

It counts GPUs only.
"""

import json
from collections import Counter
from datetime import datetime

from opskit.model.decoding import Json
from opskit.model.fit import obstacles
from opskit.model.holds import Reservation
from opskit.model.kinds import MIGRATION_JOBS, NODES, PODS, RESERVATIONS
from opskit.model.pod import Pod
from opskit.reservations import is_available, is_pending, unschedulable_condition
from opskit.reservations.manifests import ALLOCATED
from opskit.sandbox.manifests import condition
from opskit.sandbox.simulated.loop import Loop, next_pass_on_error

KINDS = (RESERVATIONS, MIGRATION_JOBS)
NAME = "koord-scheduler"
_PLACED = ("Scheduled", "True", "Scheduled")


class Scheduler:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._api = loop.api
        self._bound: dict[str, str] = {}

    def __call__(self) -> None:
        waiting = [
            pod
            for pod in self._loop.all(PODS)
            if pod.spec.scheduler_name == NAME and not (pod.node_name or pod.uid in self._bound)
        ]
        cached = self._loop.all(RESERVATIONS)
        now = self._api.clock.now()
        if any(_expired(h, now) or self._news(h, cached) for h in cached) or any(
            self._node_for(pod, cached)[0] or _match(pod, cached) for pod in waiting
        ):
            self._schedule(waiting)

    def _schedule(self, waiting: list[Pod]) -> None:
        holds = self._api.all(RESERVATIONS)  # Fresh: the cache may not show our own last writes.
        for index, hold in enumerate(holds):
            if status := _expired(hold, self._api.clock.now()) or self._news(hold, holds):
                with next_pass_on_error():
                    holds[index] = self._api.patch(RESERVATIONS, hold, {"status": status}, "status")
        for pod in waiting:
            with next_pass_on_error():
                self._bind(pod, holds)

    def _news(self, hold: Reservation, holds: list[Reservation]) -> Json | None:
        if not is_pending(hold) or hold.spec.template.spec.scheduler_name != NAME:
            return None
        node, refusal = self._node_for(hold.spec.template, holds)
        if node:
            conditions = [condition(*_PLACED), condition("Ready", "True", "Available")]
            return {"phase": "Available", "nodeName": node, "conditions": conditions}
        said = condition("Scheduled", "False", "Unschedulable", refusal)
        return None if unschedulable_condition(hold) else {"phase": "Pending", "conditions": [said]}

    def _bind(self, pod: Pod, holds: list[Reservation]) -> None:
        hold = _match(pod, holds)
        if hold:
            user = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
            conditions = [condition(*_PLACED), condition("Ready", "False", "Succeeded")]
            status = {"phase": "Succeeded", "currentOwners": [user], "conditions": conditions}
            mark = json.dumps({"name": hold.name, "uid": hold.uid})
            self._loop.admin.patch("Pod", pod.key, {"metadata": {"annotations": {ALLOCATED: mark}}})
            holds[holds.index(hold)] = self._api.patch(
                RESERVATIONS, hold, {"status": status}, "status"
            )
        if node := hold.node_name if hold else self._node_for(pod, holds)[0]:
            self._loop.admin.bind(pod.key, node)
            self._bound[pod.uid] = node

    def _node_for(self, pod: Pod, holds: list[Reservation]) -> tuple[str, str]:
        """A node that fits, or else the refusal in a scheduler's words."""
        nodes = sorted(self._loop.all(NODES), key=lambda node: node.name)
        allowed = {node.name: node.gpus for node in nodes if not any(obstacles(pod, node))}
        used = Counter[str]()
        for other in self._loop.all(PODS):
            home = other.node_name or self._bound.get(other.uid, "")
            used[home] += other.gpus if home in allowed and not other.finished else 0
        for hold in filter(is_available, holds):
            used[hold.node_name] += hold.gpus
        refusal = (
            f"0/{len(nodes)} nodes are available: {len(allowed)} Insufficient nvidia.com/gpu, "
            f"{len(nodes) - len(allowed)} node(s) didn't match or were unschedulable."
        )
        return next((n for n, gpus in allowed.items() if gpus - used[n] >= pod.gpus), ""), refusal


def _match(pod: Pod, holds: list[Reservation]) -> Reservation | None:
    mine = (h for h in holds if is_available(h) and any(o.matches(pod) for o in h.owners))
    return next(mine, None)


def _expired(hold: Reservation, now: datetime) -> Json | None:
    if is_available(hold) and hold.expiry and hold.expiry < now:
        conditions = [condition(*_PLACED), condition("Ready", "False", "Expired")]
        return {"phase": "Failed", "conditions": conditions}
    return None
