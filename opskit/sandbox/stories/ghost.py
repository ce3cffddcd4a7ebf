"""A scheduler that still counts a deleted pod, and the pods that wait because of it.

A second real kube-scheduler turns the pods away, dumps its cache and is stopped; only then is the
ghost deleted. So the dump is real, and the lost delete event is staged.
"""

from opskit.sandbox import manifests as m
from opskit.sandbox.control_plane import ControlPlane
from opskit.sandbox.process import until

SCHEDULER = "gpu-scheduler"
_WAITING = [f"research/mixtral-eval-{index}" for index in range(2)]


def haunt(plane: ControlPlane) -> None:
    admin = plane.admin
    admin.create(
        m.pod("research/warmup", "gpu-012", 8, annotations={m.SCRIPTED: "true"})
        | {"status": m.running()}
    )
    log_pod = m.pod(f"kube-system/{SCHEDULER}", "gpu-000", annotations={m.SCRIPTED: "true"})
    spec = {"schedulerName": SCHEDULER, "nodeSelector": {"dataset": "mixtral"}}
    labels = {"kueue.x-k8s.io/pod-group-name": "mixtral-eval"}
    admin.create_all(m.pod(key, gpus=4, spec=spec, labels=labels) for key in _WAITING)
    plane.start_scheduler(SCHEDULER)

    def refused() -> bool:
        return all((admin.get("Pod", key) or {})["status"].get("conditions") for key in _WAITING)

    until(refused, "the second scheduler")
    dump = plane.scheduler_dump(SCHEDULER)
    plane.stop(SCHEDULER)
    admin.delete("Pod", "research/warmup")
    log_pod["metadata"]["annotations"][m.LOG] = dump
    admin.create(log_pod | {"status": m.exited(0)})
