"""The Reservation that holds room for a pod's replacement. Manifests in, manifests out."""

import copy
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from opskit.cluster.importers.repair import from_mapping
from opskit.errors import InvalidInput
from opskit.model.decoding import Json, without_secrets
from opskit.model.holds import Reservation
from opskit.support.durations import parse_duration

LABEL_CREATED_BY = "app.kubernetes.io/created-by"
"""The label that says who made a Reservation."""
DEFAULT_CREATOR = "koord-descheduler"
"""That label's value, unless `reservation_options` is given another `creator`."""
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


def from_manifest(manifest: Mapping[str, Any]) -> Reservation:
    """Make a `Reservation` record from a manifest, with no cluster.

    Args:
        manifest: One Reservation as a dict. It is not changed.

    Returns:
        The record, for `is_available` and the other tests. A field that cannot be read is dropped
        with a warning.

    Raises:
        InvalidInput: That is not a Reservation.
    """
    if not isinstance(manifest, Mapping) or manifest.get("kind", "Reservation") != "Reservation":
        raise InvalidInput(
            "Give one Reservation as a dict, as from `kubectl get reservation NAME -o json`."
        )
    try:
        return from_mapping(Reservation, manifest)
    except (msgspec.DecodeError, TypeError) as error:
        raise InvalidInput(f"The Reservation cannot be read: {error}. Correct it.") from None


def safe_to_show(reservation: Json) -> Json:
    """A whole Reservation, without the parts of it and of its pod that may hold a secret."""
    safe = copy.deepcopy(reservation)
    template = safe.get("spec", {}).get("template") or {}
    for meta in (safe.get("metadata") or {}, template.get("metadata") or {}):
        if meta.get("annotations"):
            meta["annotations"] = without_secrets(meta["annotations"])
    _keep_what_scheduling_needs(template.get("spec") or {}, volume_claims=True)
    return safe


def owners_for(pod: Mapping[str, Any]) -> list[Json]:
    """Work out who may use a Reservation that is made for a pod.

    Args:
        pod: The pod's manifest, as a dict.

    Returns:
        The value for `spec.owners`. It names the pod itself if the scheduler has refused that, and
        otherwise its controller. For a pod with no controller it is empty.
    """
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
    creator: str = DEFAULT_CREATOR,
    volume_claims: bool = True,
) -> Json:
    """Complete a PodMigrationJob's `reservationOptions` from the pod that it moves.

    The Reservation is sized like the pod, avoids the pod's node and can be used once. Its template
    has only what scheduling needs, so no env or command.

    Args:
        job: The PodMigrationJob's manifest. It is not changed.
        pod: The pod's manifest. It is not changed.
        creator: The value of the label `LABEL_CREATED_BY`.
        volume_claims: Whether the template keeps the pod's volume claims.

    Returns:
        The value for the job's `spec.reservationOptions`, which `Koordinator.create` reads.

    Raises:
        InvalidInput: One of the two is not a dict, or Koordinator could not read the job's TTL.
    """
    if not (isinstance(job, Mapping) and isinstance(pod, Mapping)):
        raise InvalidInput("Give the job and the pod as manifests, as from `kubectl get -o json`.")
    wanted = job.get("spec", {})
    options: Json = copy.deepcopy(wanted.get("reservationOptions") or {})
    reservation = options.setdefault("template", {})
    meta = reservation.setdefault("metadata", {})
    spec = reservation.setdefault("spec", {})
    meta["name"] = meta.get("name") or job.get("metadata", {}).get("uid", "")
    meta.setdefault("labels", {}).update(
        {LABEL_CREATED_BY: creator, ORDER: str(time.time_ns() // 10**6)}
    )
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
    spec.pop("nodeName", None)
    _keep_what_scheduling_needs(spec, volume_claims)
    return {"metadata": meta, "spec": spec}


def _keep_what_scheduling_needs(spec: Json, volume_claims: bool) -> None:
    spec.pop("ephemeralContainers", None)
    for field in spec.keys() & {"containers", "initContainers"}:
        spec[field] = [{k: c[k] for k in _CONTAINER_FIELDS if k in c} for c in spec[field]]
    kinds = _SCHEDULING_VOLUMES if volume_claims else ()
    if volumes := [v for v in spec.pop("volumes", ()) if not v.keys().isdisjoint(kinds)]:
        spec["volumes"] = volumes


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
