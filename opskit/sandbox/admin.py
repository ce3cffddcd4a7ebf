"""Untyped access with every right, for seeding the sandbox, simulating and testing."""

import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import msgspec

from opskit.errors import NotFound
from opskit.kube.transport import Transport
from opskit.model.decoding import Json
from opskit.sandbox.process import until

_BUILT_IN = {
    "v1": "ConfigMap Event Namespace Node Pod",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "batch/v1": "Job",
    "policy/v1": "PodDisruptionBudget",
    "coordination.k8s.io/v1": "Lease",
    "node.k8s.io/v1": "RuntimeClass",
    "admissionregistration.k8s.io/v1": "ValidatingWebhookConfiguration",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
}


class Admin:
    """Objects are named by kind and key, where a key is `name` or `namespace/name`."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._versions = {k: version for version, kinds in _BUILT_IN.items() for k in kinds.split()}

    def create(self, manifest: Json) -> Json:
        """`apiVersion` may be left out. A `status` is written too."""
        kind = manifest["kind"]
        meta = manifest["metadata"]
        self._versions.setdefault(kind, manifest.get("apiVersion", ""))
        manifest = {"apiVersion": self._versions[kind], **manifest}
        made = self._call("POST", self._path(kind, f"{meta.get('namespace', '')}/"), manifest)
        if "status" in manifest and kind not in ("Node", "CustomResourceDefinition"):
            return self.set_status(kind, key_of(made), manifest["status"])
        return made

    def create_all(self, manifests: Iterable[Json]) -> list[Json]:
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self.create, manifests))

    def define(self, definitions: Iterable[Json]) -> None:
        """Create CRDs, and wait until they are served."""
        specs = [made["spec"] for made in self.create_all(definitions)]
        for spec in specs:
            stored = next(version["name"] for version in spec["versions"] if version["storage"])
            self._versions[spec["names"]["kind"]] = f"{spec['group']}/{stored}"
        until(lambda: all(self._is_served(spec["names"]) for spec in specs), "the CRDs")

    def get(self, kind: str, key: str) -> Json | None:
        with contextlib.suppress(NotFound):
            return self._call("GET", self._path(kind, key))
        return None

    def items(self, kind: str, namespace: str = "", selector: str = "") -> list[Json]:
        path = self._path(kind, f"{namespace}/")
        params = {"labelSelector": selector}
        return list(msgspec.json.decode(self.transport.request("GET", path, params))["items"])

    def patch(self, kind: str, key: str, changes: Json, subresource: str = "") -> Json:
        path = f"{self._path(kind, key)}/{subresource}".rstrip("/")
        return self._call("PATCH", path, changes, "application/merge-patch+json")

    def set_status(self, kind: str, key: str, status: Json) -> Json:
        return self.patch(kind, key, {"status": status}, "status")

    def set_conditions(self, node: str, *conditions: Json, **status: object) -> None:
        """Add or replace a node's conditions by type, and leave its others."""
        self.patch_node(node, {"status": {"conditions": conditions, **status}})

    def patch_node(self, node: str, changes: Json) -> None:
        """A strategic merge patch, whose `status` goes to that subresource."""
        strategic = "application/strategic-merge-patch+json"
        path = self._path("Node", node)
        if rest := {key: value for key, value in changes.items() if key != "status"}:
            self._call("PATCH", path, rest, strategic)
        if "status" in changes:
            self._call("PATCH", f"{path}/status", {"status": changes["status"]}, strategic)

    def bind(self, pod: str, node: str) -> None:
        body = {"metadata": {"name": pod.partition("/")[2]}, "target": {"name": node}}
        self._call("POST", f"{self._path('Pod', pod)}/binding", body)

    def delete(self, kind: str, key: str, uid: str | None = None) -> None:
        """With no grace period. Gone already is fine."""
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
        with contextlib.suppress(NotFound):
            self._call("DELETE", self._path(kind, key), options)

    def _is_served(self, names: Json) -> bool:
        with contextlib.suppress(NotFound):
            served = self._call("GET", f"/apis/{self._versions[names['kind']]}")["resources"]
            self.items(names["kind"])
            return any(resource["name"] == names["plural"] for resource in served)
        return False

    def _path(self, kind: str, key: str) -> str:
        version = self._versions[kind]
        namespace, _, name = key.rpartition("/")
        plural = kind.lower() + ("es" if kind.endswith("s") else "s")
        plural = plural.replace("policys", "policies")
        parts = ("apis" if "/" in version else "api", version, namespace and "namespaces")
        return "/" + "/".join(filter(None, (*parts, namespace, plural, name)))

    def _call(
        self, method: str, path: str, body: Json | None = None, content: str = "application/json"
    ) -> Json:
        reply = self.transport.request(method, path, None, body, content_type=content)
        return msgspec.json.decode(reply, type=Json)


def key_of(manifest: Json) -> str:
    meta = manifest["metadata"]
    return f"{meta.get('namespace', '')}/{meta['name']}".lstrip("/")
