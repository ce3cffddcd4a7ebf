"""What one pod's labels say about its job."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from opskit.cluster.selectors import Selector, is_label_key, is_label_value, labelled
from opskit.config import Framework
from opskit.model.base import Reference
from opskit.model.journal_encoding import readable_journal
from opskit.model.objects import ConfigMap
from opskit.model.pod import Pod
from opskit.support.packaged import packaged

JOBSET = "jobset.sigs.k8s.io/jobset-name"
RAY_CLUSTER = "ray.io/cluster"
_RAY_SUFFIX = re.compile(r"(-raycluster)?-[a-z0-9]{5}$")
_INDEX = "batch.kubernetes.io/job-completion-index"
_INDEX_LABEL = "kueue.x-k8s.io/pod-group-pod-index-label"
_SHARED_FIELDS = ("name", "group", "uid", "attempt", "restarts", "role", "replica", "size")
_Owners = tuple[Reference, ...]


class JobLabels(msgspec.Struct, frozen=True, gc=False):
    framework: str
    job: str
    uid: str = ""
    attempt: str = ""
    role: str = ""
    replica: int = 0
    index: int | None = None
    size: int | None = None
    rank_rule: str = "index"
    restarts: int | None = None


class Frameworks:
    def __init__(self, frameworks: tuple[Framework, ...]) -> None:
        self._frameworks = frameworks
        self._name_keys = frozenset(key for f in frameworks for key in f.name)
        marks = (marker.partition("=")[0] for f in frameworks for marker in f.marker)
        keys = (key for f in frameworks for field in _SHARED_FIELDS for key in getattr(f, field))
        self._shared_keys = frozenset((*marks, *keys, _INDEX_LABEL))
        self.keys = self._shared_keys | {_INDEX, *(key for f in frameworks for key in f.index)}
        """Every label that says something of a pod's job."""
        # A job's pods differ only in their index, so the rest is worked out once.
        self._shared = functools.lru_cache(maxsize=1024)(self._read_shared)

    def names(self, pod: Pod) -> set[tuple[str, str]]:
        """Every (namespace, name) that the pod's job goes by. This is the job index."""
        meta = pod.metadata
        values = meta.annotations | meta.labels if meta.annotations else meta.labels
        names = {values[key] for key in self._name_keys.intersection(values)}
        for framework in self._frameworks:
            if framework.group and framework.name[0] in values:
                names.add(_job_name(values, framework))
        if RAY_CLUSTER in values:
            names.add(ray_job_name(values[RAY_CLUSTER]))
        return {(meta.namespace, name) for name in names if name}

    def selectors(self, name: str) -> Iterator[Selector]:
        """For the pods that have this among their `names` by a label. Each is sent only once."""
        if not is_label_value(name):
            return
        others: list[str] = []
        for key in filter(is_label_key, sorted(self._name_keys)):
            yield from labelled(key, [name], also=",".join(others))
            others.append(f"{key}!={name}")
        stems = [name[:place] for place, letter in enumerate(name) if letter == "-"]
        for framework in self._frameworks:
            if framework.group:
                yield from labelled(framework.name[0], stems, also=",".join(others))
        yield Selector(",".join([RAY_CLUSTER, *others]))  # No selector matches a prefix.

    def is_named_by_annotation(self, pod: Pod) -> bool:
        """Then the rest of its job may have none of its labels."""
        if self._name_keys.isdisjoint(pod.annotations) or not (labels := self.labels_of(pod)):
            return False
        keys = (key for f in self._frameworks if f.framework == labels.framework for key in f.name)
        return pod.labels.keys().isdisjoint(keys)

    def owned_by(self, kind: str) -> Framework | None:
        """That whose pods have an owner of this kind. Its group may be left out."""
        owners = ((f, owner) for f in self._frameworks for owner in f.owner)
        return next((f for f, owner in owners if f"{owner}.".startswith(f"{kind}.")), None)

    def rank_rule(self, framework: str) -> str:
        return next((f.rank for f in self._frameworks if f.framework == framework), "none")

    def names_in_journal(self, config_map: ConfigMap) -> set[tuple[str, str]]:
        journal = readable_journal(config_map)
        return {name for pod in journal.pods for name in self.names(pod)} if journal else set()

    def labels_of(self, pod: Pod) -> JobLabels | None:
        meta = pod.metadata
        values = meta.annotations | meta.labels if meta.annotations else meta.labels
        items = tuple([item for item in values.items() if item[0] in self._shared_keys])
        if (shared := self._shared(items, meta.owner_references)) is None:
            return None
        labels, index_keys = shared
        return msgspec.structs.replace(labels, index=_number(_first(values, index_keys)))

    def _read_shared(
        self, items: tuple[tuple[str, str], ...], owners: _Owners
    ) -> tuple[JobLabels, tuple[str, ...]] | None:
        """All but the index, and the keys that may hold that."""
        values = dict(items)
        present = self._name_keys.intersection(values)
        matches = [
            f for f in self._frameworks if not present.isdisjoint(f.name) and _is(owners, values, f)
        ]
        if not matches:
            return None

        def first(field: str) -> str:
            return _first(values, (key for f in matches for key in getattr(f, field)))

        # A launcher's inner batch Job has a UID and retries of its own, which are not the job's.
        outer = next((f for f in matches if f.uid or f.owner or f.attempt), matches[0])
        ranked = next((f for f in matches if f.index), matches[0])
        labels = JobLabels(
            framework=matches[0].framework,
            job=_job_name(values, matches[0]),
            uid=_first(values, outer.uid) or _owner_uid(owners, outer),
            attempt=_first(values, outer.attempt),
            role=first("role"),
            replica=_number(first("replica")) or 0,
            size=_number(first("size")),
            rank_rule=ranked.rank,
            restarts=_number(_first(values, outer.restarts)),
        )
        index_keys = (key for f in matches for key in f.index)
        return labels, (*index_keys, values.get(_INDEX_LABEL, ""), _INDEX)


def ray_job_name(cluster: str) -> str:
    """The RayJob that KubeRay would have named this cluster after."""
    return _RAY_SUFFIX.sub("", cluster)


@functools.cache
def frameworks(site: tuple[Framework, ...]) -> Frameworks:
    """One reader for each set of frameworks, so that its index is built once."""
    listed = packaged(Path(__file__).with_name("frameworks.yaml"))
    return Frameworks(site + msgspec.convert(listed, tuple[Framework, ...]))


def _is(owners: _Owners, values: dict[str, str], framework: Framework) -> bool:
    pairs = (marker.partition("=") for marker in framework.marker)
    return bool(_first(values, framework.name)) and (
        not framework.marker
        or any(values.get(key) == value for key, _, value in pairs)
        or bool(_owner_uid(owners, framework))
    )


def _job_name(values: dict[str, str], framework: Framework) -> str:
    name = _first(values, framework.name)
    group = _first(values, framework.group)
    return f"{name}-{group}" if group else name


def _owner_uid(owners: _Owners, framework: Framework) -> str:
    return next((o.uid for o in owners if f"{o.kind}.{o.group}" in framework.owner), "")


def _first(values: dict[str, str], keys: Iterable[str]) -> str:
    for key in keys:
        if value := values.get(key):
            return value
    return ""


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None
