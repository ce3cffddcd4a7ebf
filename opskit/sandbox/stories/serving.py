"""Inference: pods that can migrate, and one that its PodDisruptionBudget pins."""

from opskit.model.decoding import Json
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import Admin, key_of
from opskit.sandbox.process import until

_HOMES = {"chat": "gpu-050", "embeddings": "gpu-052"}


def deploy(admin: Admin) -> None:
    spec = m.pod_spec(4, schedulerName="koord-scheduler", nodeSelector={"pool": "serving"})
    admin.create(m.workload("Deployment", "serving/chat", spec, replicas=2))
    admin.create(m.workload("Deployment", "serving/embeddings", spec, replicas=1))
    admin.create(m.budget("serving/embeddings", "embeddings", minAvailable=1))
    until(lambda: len(admin.items("Pod", "serving")) == 3, "the Deployments' pods")
    for pod in admin.items("Pod", "serving"):
        admin.bind(key_of(pod), _HOMES[pod["metadata"]["labels"]["app"]])
    admin.create(_oversized_hold())


def _oversized_hold() -> Json:
    template = {"spec": m.pod_spec(16, schedulerName="koord-scheduler")}
    owners = [{"labelSelector": {"matchLabels": {"app": "batch-inference"}}}]
    spec = {"template": template, "owners": owners, "ttl": "24h"}
    return {"kind": "Reservation", "metadata": m.metadata("batch-inference"), "spec": spec}
