"""Typed verbs on one API server. Every write passes the read-only check here."""

import copy
import math
from collections.abc import Callable, Hashable
from typing import TypeVar, cast
from urllib.parse import quote

import msgspec

from opskit.errors import ApiError, InvalidInput, NotFound, NotInstalled, ReadOnly, Unreachable
from opskit.kube import protobuf
from opskit.kube.paged_list import Listing, Progress, list_all
from opskit.kube.transport import JSON, Params, Transport
from opskit.kube.watch import Watch
from opskit.model.base import Resource
from opskit.model.decoding import Json, decode
from opskit.model.kinds import PODS, Kind, R
from opskit.model.pod import Pod

T = TypeVar("T")
FIELD_MANAGER = "opskit"
_MERGE_PATCH = "application/merge-patch+json"
_MEMORY_SECONDS = 10


class Api:
    def __init__(self, transport: Transport, *, writable: bool, use_protobuf: bool = True) -> None:
        self.transport = transport
        self.writable = writable
        self.clock = transport.clock
        self.fence: Callable[[], None] | None = None
        self.on_write: Callable[[], None] = lambda: None
        self.answers: dict[Hashable, object] | None = None
        self._use_protobuf = use_protobuf
        self._allowed: dict[tuple[str, ...], float] = {}
        self._served: dict[str, tuple[float, set[str]]] = {}

    def fenced(self, fence: Callable[[], None], on_write: Callable[[], None]) -> "Api":
        """A client that calls `fence` before each write leaves, and `on_write` once it is made."""
        client = copy.copy(self)
        client.fence = fence
        client.on_write = on_write
        return client

    def remembering(self) -> "Api":
        """A client that sends each read and each dry run once, and never changes its answer."""
        client = copy.copy(self)
        client.answers = {}
        return client

    def _once(self, question: Hashable, ask: Callable[[], T]) -> T:
        if self.answers is None:
            return ask()
        if question not in self.answers:
            self.answers[question] = ask()
        return cast(T, self.answers[question])

    def version_of(self, kind: Kind[Resource]) -> str:
        """The served version that opskit prefers."""
        if not kind.addon:
            return kind.versions[0]
        for age in (_MEMORY_SECONDS, 1):  # An add-on may have been installed a moment ago.
            for version in kind.versions:
                if kind.plural in self._resources(kind.api_version(version), age):
                    return version
        raise NotInstalled(
            f"{kind.addon} is not installed: this cluster does not serve {kind}. "
            "Check that you are connected to the right context."
        )

    def serves(self, kind: Kind[Resource]) -> bool:
        return any(kind.plural in self._resources(kind.api_version(v)) for v in kind.versions)

    def _resources(self, api_version: str, age: float = _MEMORY_SECONDS) -> set[str]:
        asked, names = self._served.get(api_version, (-math.inf, set()))
        if self.clock.monotonic() - asked > age:
            try:
                found = self._json("GET", f"/apis/{api_version}")
                names = {resource["name"] for resource in found["resources"]}
            except NotFound:
                names = set()
            self._served[api_version] = self.clock.monotonic(), names
        return names

    def path(self, kind: Kind[Resource], namespace: str | None = None, *names: str) -> str:
        scope = ("namespaces", namespace) if kind.namespaced and namespace else ()
        segments = (*scope, kind.plural, *names)
        for segment in segments:
            if segment in ("", ".", "..") or "/" in segment or "%" in segment:
                raise InvalidInput(f"{segment!r} is not a Kubernetes name. Check the spelling.")
        root = f"/{'apis' if kind.group else 'api'}/{kind.api_version(self.version_of(kind))}"
        return "/".join([root, *(quote(segment, safe="") for segment in segments)])

    def get(self, kind: Kind[R], name: str, namespace: str | None = None) -> R | None:
        def ask() -> R | None:
            try:
                body = self.transport.request("GET", self.path(kind, namespace, name))
            except NotFound:
                return None
            return decode(kind.record, body)

        return self._once((kind.identity, namespace, name), ask)

    def get_json(self, kind: Kind[Resource], name: str, namespace: str | None = None) -> Json:
        """The whole object, secrets included: never show or store it."""
        return self._json("GET", self.path(kind, namespace, name))

    def listing(
        self,
        kind: Kind[R],
        namespace: str | None = None,
        fields: dict[str, str] | None = None,
        progress: Progress | None = None,
        labels: str = "",
        cached: bool = False,
    ) -> Listing[R]:
        """`cached` takes the server's own copy, which feeds watches and lags as little as they do.

        Otherwise a server before 1.31, or on an old etcd, reads every object to apply a selector.
        """
        path = self.path(kind, namespace)
        selectors = _selectors(kind, fields or {}, labels)

        def fetch(limit: int | None, token: str) -> bytes:
            params = {**selectors, "limit": limit, "continue": token}
            if cached and not token:
                params["resourceVersion"] = "0"
            return self.transport.request("GET", path, params, accept=self._accept(kind))

        return self._once(
            (path, *selectors.values()), lambda: list_all(kind.record, fetch, progress)
        )

    def all(self, kind: Kind[R], namespace: str | None = None) -> list[R]:
        return self.listing(kind, namespace).items

    def pods_on(self, node: str) -> list[Pod]:
        return self.listing(PODS, fields={"spec.nodeName": node}).items

    def watch(self, kind: Kind[R], namespace: str | None, since: str, seconds: int) -> Watch[R]:
        params = {**_selectors(kind, {}), "resourceVersion": since}
        path = self.path(kind, namespace)
        return Watch(self.transport, kind.record, path, params, self._accept(kind), seconds)

    def _accept(self, kind: Kind[Resource]) -> str:
        return protobuf.ACCEPT if kind.record is Pod and self._use_protobuf else JSON

    def log(self, pod: Pod, container: str) -> str:
        """The whole log."""
        params: Params = {"container": container, "limitBytes": 2**29}
        path = self.path(PODS, pod.namespace, pod.name, "log")
        return self.transport.request("GET", path, params, accept="*/*").decode(errors="replace")

    def log_tail(
        self, pod: Pod, container: str, previous: bool, lines: int, most_bytes: int, seconds: float
    ) -> bytes:
        """Each line has the kubelet's timestamp before it."""
        params: Params = {
            "container": container,
            "previous": "true" if previous else None,
            "timestamps": "true",
            "tailLines": lines,
            "limitBytes": most_bytes,
        }
        path = self.path(PODS, pod.namespace, pod.name, "log")
        return self.transport.request("GET", path, params, accept="*/*", timeout=seconds)

    def create(self, kind: Kind[R], body: Json) -> R:
        path = self.path(kind, body["metadata"].get("namespace"))
        return decode(kind.record, self._write("POST", path, self._typed(kind, body)))

    def dry_run(self, kind: Kind[Resource], body: Json) -> None:
        """Raise what `create` would, admission included. Nothing is stored."""
        path = self.path(kind, body["metadata"].get("namespace"))
        typed = self._typed(kind, body)
        self._once(repr(typed), lambda: self._write("POST", path, typed, dry_run=True))

    def replace(self, kind: Kind[R], body: Json, *subresource: str) -> R:
        meta = body["metadata"]
        path = self.path(kind, meta.get("namespace"), meta["name"], *subresource)
        return decode(kind.record, self._write("PUT", path, self._typed(kind, body)))

    def patch(
        self, kind: Kind[R], seen: R, changes: Json, *subresource: str, guarded: bool = True
    ) -> R:
        """A merge patch of the object that was seen: this very version, or if unguarded its UID."""
        guard = (
            {"resourceVersion": seen.metadata.resource_version} if guarded else {"uid": seen.uid}
        )
        body = {**changes, "metadata": {**changes.get("metadata", {}), **guard}}
        path = self.path(kind, seen.namespace, seen.name, *subresource)
        return decode(kind.record, self._write("PATCH", path, body, _MERGE_PATCH))

    def delete(self, kind: Kind[R], seen: R, *, guarded: bool = False, **options: object) -> None:
        """Delete the object with this UID, if guarded at this version. Gone already is fine."""
        guard = {"uid": seen.uid}
        if guarded:
            guard["resourceVersion"] = seen.metadata.resource_version
        body = {"preconditions": guard, "propagationPolicy": "Background", **options}
        try:
            self._write("DELETE", self.path(kind, seen.namespace, seen.name), body)
        except NotFound:
            return

    def evict(self, pod: Pod) -> None:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        self._write("POST", self.path(PODS, pod.namespace, pod.name, "eviction"), body)

    def whoami(self) -> str:
        """The user as the server sees it, or nothing on a server before 1.28."""
        try:
            status = self._review("authentication", "SelfSubjectReview", {})
        except NotFound:
            return ""
        except ApiError as error:
            if error.status != 403:
                raise
            return ""
        return str(status.get("userInfo", {}).get("username", ""))

    def allows(self, verb: str, kind: Kind[Resource], namespace: str = "", sub: str = "") -> bool:
        """A yes is remembered briefly, since a rollout asks the same for every node."""
        question = verb, str(kind), namespace, sub
        if self.clock.monotonic() < self._allowed.get(question, 0):
            return True
        attributes = {
            "verb": verb,
            "group": kind.group,
            "resource": kind.plural,
            "subresource": sub,
            "namespace": namespace,
        }
        body = {"spec": {"resourceAttributes": attributes}}
        answer = self._review("authorization", "SelfSubjectAccessReview", body)
        if allowed := answer.get("allowed") is True:
            self._allowed[question] = self.clock.monotonic() + _MEMORY_SECONDS
        elif self.transport.doubts_refusals:
            self._once("started", self.transport.require_started)
        return allowed

    def _review(self, group: str, kind: str, body: Json) -> Json:
        # A review is a POST that stores nothing, so a read-only connection may send it.
        version = f"{group}.k8s.io/v1"
        body = {"apiVersion": version, "kind": kind, **body}
        return dict(self._json("POST", f"/apis/{version}/{kind.lower()}s", body).get("status", {}))

    def _typed(self, kind: Kind[Resource], body: Json) -> Json:
        return {"apiVersion": kind.api_version(self.version_of(kind)), "kind": kind.name, **body}

    def _json(self, method: str, path: str, body: Json | None = None) -> Json:
        try:
            return msgspec.json.decode(self.transport.request(method, path, None, body), type=Json)
        except msgspec.DecodeError:
            raise Unreachable(
                f"{self.transport.server} did not answer as an API server. Check the kubeconfig."
            ) from None

    def _write(
        self, method: str, path: str, body: Json, content_type: str = JSON, dry_run: bool = False
    ) -> bytes:
        if not self.writable:
            raise ReadOnly(read_only_advice(self.transport.target.context))
        params = {
            "fieldManager": FIELD_MANAGER,
            "fieldValidation": "Strict",
            "dryRun": "All" if dry_run else None,
        }
        reply = self.transport.request(
            method,
            path,
            None if method == "DELETE" else params,
            body,
            content_type=content_type,
            fence=self.fence,
        )
        self.on_write()
        return reply


def read_only_advice(context: str) -> str:
    return (
        f"Context {context!r} is read-only. To allow changes, set `writable = true` under "
        f'[contexts."{context}"] in opskit.toml, or connect with writable=True.'
    )


def _selectors(kind: Kind[Resource], fields: dict[str, str], labels: str = "") -> dict[str, str]:
    escapes = str.maketrans({"\\": "\\\\", ",": "\\,", "=": "\\="})
    terms = (
        f"{name}={value.translate(escapes)}" for name, value in (*kind.fields, *fields.items())
    )
    labels = ",".join(filter(None, (kind.label, labels)))
    return {"labelSelector": labels, "fieldSelector": ",".join(terms)}
