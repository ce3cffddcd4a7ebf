"""Pods from Kubernetes' protobuf encoding, which the API server writes far faster than JSON."""

import functools
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from opskit.kube import wire_pb2 as wire
from opskit.model import pod as model
from opskit.model.base import Condition, Metadata, Reference
from opskit.model.decoding import Json, without_secrets
from opskit.model.selectors import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    PodAffinityTerm,
    Requirement,
    SpreadConstraint,
)

ACCEPT = "application/vnd.kubernetes.protobuf, application/json"
_MAGIC = b"k8s\x00"
_shared = functools.lru_cache(maxsize=4096)


def is_protobuf(body: bytes) -> bool:
    return body.startswith(_MAGIC)


def unwrap(body: bytes) -> bytes:
    return wire.Envelope.FromString(body[len(_MAGIC) :]).raw


def status(body: bytes) -> Json:
    found = wire.Status.FromString(unwrap(body))
    causes = [{"reason": cause.reason} for cause in found.details.causes]
    return {"code": found.code, "message": found.message, "details": {"causes": causes}}


def pod(message: wire.Pod) -> model.Pod:
    return model.Pod(_metadata(message.metadata), _spec(message.spec), _status(message.status))


def _metadata(meta: wire.ObjectMeta) -> Metadata:
    return Metadata(
        meta.name,
        meta.namespace,
        meta.uid,
        meta.resource_version,
        dict(meta.labels),
        without_secrets(dict(meta.annotations)),
        tuple(map(_owner, meta.owner_references)),
        tuple(meta.finalizers),
        _time(meta.creation_timestamp),
        _time(meta.deletion_timestamp),
    )


def _spec(spec: wire.PodSpec) -> model.PodSpec:
    return model.PodSpec(
        spec.node_name,
        spec.scheduler_name,
        _containers(spec.containers),
        _containers(spec.init_containers),
        _quantities(spec.overhead),
        tuple(map(_volume, spec.volumes)),
        dict(spec.node_selector),
        tuple(map(_toleration, spec.tolerations)),
        _affinity(spec.affinity) if spec.HasField("affinity") else None,
        tuple(model.Named(gate.name) for gate in spec.scheduling_gates),
        tuple(model.Named(claim.name) for claim in spec.resource_claims),
        spec.termination_grace_period_seconds,
        spec.priority,
        _resources(spec.resources) if spec.HasField("resources") else None,
        tuple(map(_spread, spec.topology_spread_constraints[:])),
    )


def _containers(found: Iterable[wire.Container]) -> tuple[model.Container, ...]:
    # A slice is the quickest way out of a repeated field.
    return tuple([_container(c.name, c.resources, c.restart_policy, *c.ports[:]) for c in found])


def _status(found: wire.PodStatus) -> model.PodStatus:
    return model.PodStatus(
        found.phase,
        found.reason,
        found.message,
        found.pod_ip,
        _time(found.start_time),
        tuple(map(_condition, found.conditions)),
        tuple(map(_container_status, found.container_statuses)),
        tuple(map(_container_status, found.init_container_statuses)),
        found.nominated_node_name,
    )


def _container_status(found: wire.ContainerStatus) -> model.ContainerStatus:
    return model.ContainerStatus(
        found.name, _state(found.state), _state(found.last_state), found.restart_count
    )


def _quantities(amounts: Mapping[str, wire.Quantity]) -> dict[str, str]:
    return {name: amounts[name].text for name in amounts}


def _requirements(found: Iterable[wire.Requirement]) -> tuple[Requirement, ...]:
    return tuple(Requirement(r.key, r.operator, tuple(r.values)) for r in found)


@_shared
def _time(data: bytes) -> datetime | None:
    return datetime.fromtimestamp(wire.Time.FromString(data).seconds, UTC) if data else None


@_shared
def _owner(data: bytes) -> Reference:
    ref = wire.OwnerReference.FromString(data)
    return Reference(
        ref.api_version, ref.kind, ref.name, ref.uid, "", ref.controller, ref.block_owner_deletion
    )


@_shared
def _container(name: str, resources: bytes, restart_policy: str, *ports: bytes) -> model.Container:
    return model.Container(name, _resources(resources), restart_policy, tuple(map(_port, ports)))


@_shared
def _resources(data: bytes) -> model.Resources:
    found = wire.Resources.FromString(data)
    return model.Resources(_quantities(found.limits), _quantities(found.requests))


def _port(data: bytes) -> model.Port:
    found = wire.Port.FromString(data)
    return model.Port(found.host_port, found.protocol, found.host_ip)


@_shared
def _volume(data: bytes) -> model.Volume:
    found = wire.Volume.FromString(data)
    if found.source.HasField("empty_dir"):
        return model.Volume(found.name, model.EmptyDir(found.source.empty_dir.medium))
    if found.source.HasField("host_path"):
        return model.Volume(found.name, host_path=model.HostPath())
    return model.Volume(found.name)


@_shared
def _toleration(data: bytes) -> model.Toleration:
    found = wire.Toleration.FromString(data)
    return model.Toleration(found.key, found.operator, found.value, found.effect)


@_shared
def _affinity(data: bytes) -> model.Affinity:
    found = wire.Affinity.FromString(data)
    return model.Affinity(
        _node_affinity(found.node_affinity) if found.HasField("node_affinity") else None,
        model.PodAffinity(tuple(map(_term, found.pod_affinity.required))),
        model.PodAffinity(tuple(map(_term, found.pod_anti_affinity.required))),
    )


def _node_affinity(found: wire.NodeAffinity) -> model.NodeAffinity:
    if not found.HasField("required"):
        return model.NodeAffinity()
    terms = tuple(
        NodeSelectorTerm(_requirements(term.match_expressions), _requirements(term.match_fields))
        for term in found.required.terms
    )
    return model.NodeAffinity(NodeSelector(terms))


def _term(found: wire.PodAffinityTerm) -> PodAffinityTerm:
    return PodAffinityTerm(
        _selector(found.label_selector) if found.HasField("label_selector") else None,
        tuple(found.namespaces),
        found.topology_key,
        _selector(found.namespace_selector) if found.HasField("namespace_selector") else None,
    )


@_shared
def _spread(data: bytes) -> SpreadConstraint:
    found = wire.SpreadConstraint.FromString(data)
    return SpreadConstraint(
        found.max_skew,
        found.topology_key,
        found.when_unsatisfiable,
        _selector(found.label_selector) if found.HasField("label_selector") else None,
        found.min_domains,
        found.node_affinity_policy,
        found.node_taints_policy,
        tuple(found.match_label_keys),
    )


def _selector(data: bytes) -> LabelSelector:
    found = wire.LabelSelector.FromString(data)
    return LabelSelector(dict(found.match_labels), _requirements(found.match_expressions))


@_shared
def _condition(data: bytes) -> Condition:
    found = wire.Condition.FromString(data)
    since = _time(found.last_transition_time)
    return Condition(found.type, found.status, found.reason, found.message, since)


@_shared
def _state(data: bytes) -> model.ContainerState:
    found = wire.ContainerState.FromString(data)
    waiting = ended = None
    if found.HasField("waiting"):
        waiting = model.Waiting(found.waiting.reason, _text(found.waiting.message))
    if found.HasField("terminated"):
        end = found.terminated
        began = _time(end.started_at)
        finished = _time(end.finished_at)
        ended = model.Exit(end.exit_code, end.reason, began, finished, _text(end.message))
    return model.ContainerState(waiting, ended)


def _text(message: bytes) -> str:
    """A termination message is cut at a number of bytes, which may fall within a character."""
    return message.decode(errors="replace")
