"""The pods of burn-ins. They pass at once, unless their node asks otherwise."""

from collections import defaultdict

from opskit.model.decoding import Json
from opskit.model.kinds import NODES, PODS
from opskit.model.pod import Pod
from opskit.remediation.steps.burn_in_job import ACTION, PAIR
from opskit.sandbox import manifests
from opskit.sandbox.simulated.loop import Loop, next_pass_on_error

HABIT = "sandbox.opskit.dev/burn-in"
"""On a node: "fail", "hang", "no-image" or "no-tool"."""
_ENDINGS = {
    "": (0, "Simulated test: every GPU passed."),
    "fail": (1, "Simulated test: GPU 3 gave a wrong result."),
    "no-tool": (125, "sh: nv-hostengine: not found"),
}
_OF_A_FAILING_PEER = (1, "Simulated test: the connection to the other node was lost.")


class BurnIns:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def __call__(self) -> None:
        tests = defaultdict(list)
        for pod in self._loop.all(PODS):
            if ACTION in pod.labels and not pod.terminating:
                tests[pod.labels[ACTION]].append(pod)
        for pods in tests.values():
            for pod in (pod for pod in pods if not pod.finished):
                with next_pass_on_error():
                    self._advance(pod, pods)

    def _habit(self, pod: Pod) -> str:
        node = self._loop.get(NODES, pod.node_name)
        return node.annotations.get(HABIT, "") if node and node.ready else "hang"

    def _advance(self, pod: Pod, together: list[Pod]) -> None:
        container = pod.spec.containers[0].name
        own = self._habit(pod)
        if pod.phase == "Pending":
            self._set(pod, _waiting(pod) if own == "no-image" else _running(container))
            return
        habits = set(map(self._habit, together))
        is_whole = sum(each.phase != "Pending" for each in together) == 1 + (PAIR in pod.labels)
        if own != "no-tool" and (not is_whole or "hang" in habits):
            return
        code, log = _OF_A_FAILING_PEER if habits != {""} and not own else _ENDINGS.get(own, (1, ""))
        self._loop.admin.patch("Pod", pod.key, {"metadata": {"annotations": {manifests.LOG: log}}})
        self._set(pod, manifests.exited(code, "", pod.status.start_time, container=container))

    def _set(self, pod: Pod, status: Json | None) -> None:
        if status:
            self._loop.api.patch(PODS, pod, {"status": status}, "status", guarded=False)


def _running(container: str) -> Json:
    return manifests.running(container=container) | {"podIP": "192.0.2.1"}


def _waiting(pod: Pod) -> Json | None:
    if pod.status.container_statuses:
        return None
    state = {"waiting": {"reason": "ImagePullBackOff"}}
    name = pod.spec.containers[0].name
    return {"containerStatuses": [{"name": name, "image": manifests.IMAGE, "state": state}]}
