"""Kubelets: on a Ready node, pods start at once and finish terminating at once."""

from opskit.model.kinds import NODES, PODS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.remediation.steps.burn_in_job import ACTION
from opskit.sandbox import manifests
from opskit.sandbox.simulated.cloud import INCURABLE, Cloud
from opskit.sandbox.simulated.loop import Loop, next_pass_on_error


class Kubelets:
    def __init__(self, loop: Loop, cloud: Cloud) -> None:
        self._loop = loop
        self._cloud = cloud
        self._answered: dict[str, str] = {}

    def __call__(self) -> None:
        nodes = {node.name: node for node in self._loop.all(NODES) if node.ready}
        for pod in self._loop.all(PODS):
            version = pod.metadata.resource_version
            if (node := nodes.get(pod.node_name)) and self._answered.get(pod.uid) != version:
                with next_pass_on_error():
                    self._sync(pod, node)
                    self._answered[pod.uid] = version

    def _sync(self, pod: Pod, node: Node) -> None:
        if pod.terminating:
            self._stop(pod)
            return
        if pod.finished or pod.ready or manifests.SCRIPTED in pod.annotations:
            return
        if ACTION in pod.labels:  # `BurnIns` runs it.
            return
        container = pod.spec.containers[0].name
        status = manifests.running(container=container)
        if container == "gpu-reset":
            self._cloud.reset_gpus(node.name)
            status = manifests.exited(int(INCURABLE in node.annotations), container=container)
        self._loop.api.patch(PODS, pod, {"status": status}, "status")

    def _stop(self, pod: Pod) -> None:
        """A kubelet says that it stops each container, and reports its exit before the pod goes."""
        if pod.phase == "Running":
            container = pod.spec.containers[0].name
            now = manifests.at()
            subject = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
            event = {
                "kind": "Event",
                "metadata": manifests.metadata(f"{pod.namespace}/killing-{pod.uid}"),
                "involvedObject": subject,
                "type": "Normal",
                "reason": "Killing",
                "message": f"Stopping container {container}",
                "source": {"component": "kubelet", "host": pod.node_name},
                "firstTimestamp": now,
                "lastTimestamp": now,
            }
            with next_pass_on_error():  # Events are best effort.
                self._loop.admin.create(event)
            if pod.controller and pod.controller.kind == "Job":
                status = manifests.exited(143, "", pod.status.start_time, container=container)
                for earlier in pod.status.container_statuses[:1]:
                    kept = {"lastState": earlier.last_state, "restartCount": earlier.restart_count}
                    status["containerStatuses"][0] |= kept
                self._loop.api.patch(PODS, pod, {"status": status}, "status", guarded=False)
        self._loop.admin.delete("Pod", pod.key, pod.uid)
