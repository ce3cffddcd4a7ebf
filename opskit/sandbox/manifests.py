"""Short ways to write the objects that stories and tests are made of."""

import hashlib
import uuid
from datetime import datetime

from opskit.model.decoding import Json
from opskit.support.text import utcnow

GPU = "nvidia.com/gpu"
SCRIPTED = "sandbox.opskit.dev/scripted"
"""The kubelet leaves the status of a pod with this annotation alone."""
LOG = "sandbox.opskit.dev/log"
"""A pod's log. A line may begin with its time; the others get that of the pod's last change."""
PREVIOUS_LOG = "sandbox.opskit.dev/previous-log"
LOG_FAULT = "sandbox.opskit.dev/log-fault"
"""With "hang" or "refuse", the kubelet does that when it is asked for the pod's log."""
IMAGE = "example.invalid/simulated"


def at(moment: datetime | None = None) -> str:
    return f"{moment or utcnow():%Y-%m-%dT%H:%M:%SZ}"


def stable_id(seed: str) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(seed.encode()).digest()[:16], version=4))


def metadata(key: str, **fields: object) -> Json:
    namespace, _, name = key.rpartition("/")
    return {"name": name, **({"namespace": namespace} if namespace else {}), **fields}


def condition(
    type_: str, status: str, reason: str = "", message: str = "", since: datetime | None = None
) -> Json:
    fields = {"type": type_, "status": status, "reason": reason or type_, "message": message}
    return fields | {"lastTransitionTime": at(since)}


def check(name: str, fault: str = "", since: datetime | None = None) -> Json:
    """A condition as NVSentinel writes it."""
    if fault:
        return condition(name, "True", f"{name}IsNotHealthy", fault, since)
    return condition(name, "False", f"{name}IsHealthy", "No Health Failures", since)


def xid(node: str, code: int, text: str, action: str, since: datetime | None = None) -> Json:
    entities = f"PCI:0000:53:00 GPU_UUID:GPU-{stable_id(node + '/gpu')}"
    kernel = f"NVRM: Xid (PCI:0000:53:00): {code}, {text}"
    message = f"ErrorCode:{code} {entities} {kernel} Recommended Action={action};"
    return check("SysLogsXIDError", message, since)


def node(
    name: str,
    labels: dict[str, str] | None = None,
    gpus: int = 8,
    since: datetime | None = None,
    kubelet_port: int = 0,
) -> Json:
    resources = {"cpu": "192", "memory": "2Ti", "pods": "110", GPU: str(gpus)}
    ready = condition("Ready", "True", "KubeletReady", "kubelet is posting ready status", since)
    return {
        "kind": "Node",
        "metadata": metadata(name, labels={"kubernetes.io/hostname": name, **(labels or {})}),
        "spec": {"providerID": f"sandbox:///{name}"},
        "status": {
            "capacity": resources,
            "allocatable": dict(resources),
            "conditions": [ready, check("SysLogsXIDError", since=since)],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "nodeInfo": {"bootID": stable_id(name + "/boot")},
        },
    }


def pod_spec(gpus: int = 0, **fields: object) -> Json:
    resources = {"limits": {GPU: str(gpus)}} if gpus else {}
    return {"containers": [{"name": "main", "image": IMAGE, "resources": resources}], **fields}


def pod(key: str, node: str = "", gpus: int = 0, spec: Json | None = None, **meta: object) -> Json:
    spec = pod_spec(gpus, nodeName=node, restartPolicy="Never") | (spec or {})
    return {"kind": "Pod", "metadata": metadata(key, **meta), "spec": spec}


def workload(kind: str, key: str, template: Json, **spec: object) -> Json:
    """A Deployment, ReplicaSet or DaemonSet whose pods have its name as their `app` label."""
    labels = {"app": key.partition("/")[2]}
    template = {"metadata": {"labels": labels}, "spec": template}
    spec = {"selector": {"matchLabels": labels}, "template": template, **spec}
    return {"kind": kind, "metadata": metadata(key), "spec": spec}


def budget(key: str, app: str, **spec: object) -> Json:
    spec = {"selector": {"matchLabels": {"app": app}}, **spec}
    return {"kind": "PodDisruptionBudget", "metadata": metadata(key), "spec": spec}


def owner(made: Json) -> Json:
    fields = {"apiVersion": made["apiVersion"], "kind": made["kind"], "controller": True}
    return fields | {"name": made["metadata"]["name"], "uid": made["metadata"]["uid"]}


def running(since: datetime | None = None, container: str = "main") -> Json:
    """A pod's status."""
    state = {"running": {"startedAt": at(since)}}
    return _status("Running", container, state, since, condition("Ready", "True", since=since))


def exited(
    code: int,
    reason: str = "",
    started: datetime | None = None,
    finished: datetime | None = None,
    container: str = "main",
) -> Json:
    end = {"exitCode": code, "reason": reason or ("Error" if code else "Completed")}
    state = {"terminated": end | {"startedAt": at(started), "finishedAt": at(finished)}}
    unready = condition("Ready", "False", "PodCompleted", since=finished)
    return _status("Failed" if code else "Succeeded", container, state, started, unready)


def _status(phase: str, container: str, state: Json, since: datetime | None, ready: Json) -> Json:
    return {
        "phase": phase,
        "startTime": at(since),
        "conditions": [ready],
        "containerStatuses": [
            {"name": container, "image": IMAGE, "ready": phase == "Running", "state": state}
        ],
    }


def definition(group: str, version: str, kind: str, scope: str = "Cluster") -> Json:
    """A CRD that accepts any fields. Upstream's schemas are stricter."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    return {
        "kind": "CustomResourceDefinition",
        "metadata": metadata(f"{plural}.{group}"),
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"subresources": {"status": {}}}],
        },
    }
