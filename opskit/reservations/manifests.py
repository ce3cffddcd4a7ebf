"""The Reservation that holds room for a pod's replacement. Manifests in, manifests out."""

import copy
import time
from collections.abc import Mapping
from typing import Any

from opskit.errors import InvalidInput
from opskit.model.decoding import Json, without_secrets
from opskit.support.durations import parse_duration

CREATED_BY = "app.kubernetes.io/created-by"
ORDER = "scheduling.koordinator.sh/reservation-order"
ALLOCATED = "scheduling.koordinator.sh/reservation-allocated"
# A Reservation is cluster-scoped, so it gets only what scheduling needs, and no env or command.
_CONTAINER_FIELDS = ("name", "image", "resources", "ports", "restartPolicy")
_SCHEDULING_VOLUMES = ("persistentVolumeClaim", "ephemeral")
_STALE = (
    ALLOCATED,
    "scheduling.koordinator.sh/device-allocated",
    "scheduling.koordinator.sh/resource-status",
    "gang.scheduling.koordinator.sh/",
    "pod-group.scheduling.sigs.k8s.io",
)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def owners_for(pod: Mapping[str, Any]) -> list[Json]:
    """Who may use the hold: an unschedulable pod itself, or else any pod of its controller."""
    meta = pod.get("metadata", {})
    status = pod.get("status", {})
    namespace = {"namespace": meta.get("namespace", "")}
    refused = any(
        (c.get("type"), c.get("status")) == ("PodScheduled", "False")
        for c in status.get("conditions", ())
    )
    if status.get("phase") == "Pending" and refused:
        itself = {"kind": "Pod", "name": meta.get("name", ""), "uid": meta.get("uid", "")}
        return [{"object": itself | namespace}]
    controllers = [o for o in meta.get("ownerReferences", ()) if o.get("controller")]
    return [{"controller": controller | namespace} for controller in controllers[:1]]


def reservation_options(
    job: Mapping[str, Any],
    pod: Mapping[str, Any],
    *,
    creator: str = "koord-descheduler",
    volume_claims: bool = True,
) -> Json:
    """A PodMigrationJob's `reservationOptions`, completed from its pod. Neither is changed."""
    if not (isinstance(job, Mapping) and isinstance(pod, Mapping)):
        raise InvalidInput("Give the job and the pod as manifests, as from `kubectl get -o json`.")
    wanted = job.get("spec", {})
    options: Json = copy.deepcopy(wanted.get("reservationOptions") or {})
    reservation = options.setdefault("template", {})
    meta = reservation.setdefault("metadata", {})
    spec = reservation.setdefault("spec", {})
    meta["name"] = meta.get("name") or job.get("metadata", {}).get("uid", "")
    meta.setdefault("labels", {}).update({CREATED_BY: creator, ORDER: str(time.time_ns() // 10**6)})
    spec["owners"] = spec.get("owners") or owners_for(pod)
    spec["allocateOnce"] = True
    ttl = wanted.get("ttl", "")
    if ttl and parse_duration(ttl) is None:
        raise InvalidInput(f"Koordinator cannot read the TTL {ttl!r}. Use h, m and s, as in 1h30m.")
    if parse_duration(ttl) and not {"ttl", "expires"} & spec.keys():
        spec["ttl"] = ttl
    spec["template"] = _trimmed(spec.get("template") or copy.deepcopy(dict(pod)), volume_claims)
    if node := pod.get("spec", {}).get("nodeName"):
        _avoid(spec["template"]["spec"], node)
    return options


def _trimmed(pod: Json, volume_claims: bool) -> Json:
    meta = pod.get("metadata", {})
    spec = pod.get("spec", {})
    meta.pop("managedFields", None)
    for field, safe in (("labels", dict), ("annotations", without_secrets)):
        if field in meta:
            meta[field] = {k: v for k, v in safe(meta[field]).items() if not k.startswith(_STALE)}
    for field in ("nodeName", "ephemeralContainers"):
        spec.pop(field, None)
    for field in spec.keys() & {"containers", "initContainers"}:
        spec[field] = [{k: c[k] for k in _CONTAINER_FIELDS if k in c} for c in spec[field]]
    kinds = _SCHEDULING_VOLUMES if volume_claims else ()
    if volumes := [v for v in spec.pop("volumes", ()) if not v.keys().isdisjoint(kinds)]:
        spec["volumes"] = volumes
    return {"metadata": meta, "spec": spec}


def _avoid(spec: Json, node: str) -> None:
    """Terms are ORed, so each one has to exclude the node."""
    required = (
        spec.setdefault("affinity", {}).setdefault("nodeAffinity", {}).setdefault(_REQUIRED, {})
    )
    required["nodeSelectorTerms"] = required.get("nodeSelectorTerms") or [{}]
    entry = {"key": "metadata.name", "operator": "NotIn", "values": [node]}
    for term in required["nodeSelectorTerms"]:
        if entry not in term.setdefault("matchFields", []):
            term["matchFields"].append(copy.deepcopy(entry))
