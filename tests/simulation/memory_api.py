"""An API server in memory. `test_contract.py` holds it to the real one's behaviour."""

import itertools
import re
from collections import defaultdict
from typing import NamedTuple

import msgspec

from opskit.model import kinds
from opskit.model.selectors import parse_selector
from opskit.sandbox.manifests import LOG, at, stable_id

ADDONS = (*kinds.JANITOR_REQUESTS, kinds.NODE_CLAIMS, kinds.NODE_POOLS)
ADDONS += (kinds.RESERVATIONS, kinds.MIGRATION_JOBS)
_FIELDS = ("metadata.name", "spec.nodeName", "spec.unschedulable")
_INDEXED = re.compile(rf"(opskit\.dev/[\w-]+|{'|'.join(_FIELDS)})=.+")
_CORDON = {"f:spec": {"f:unschedulable": {}}}


class Refusal(Exception):
    def __init__(self, code, message, cause=""):
        details = {"causes": [{"reason": cause}]} if cause else {}
        self.code, self.status = code, {"message": message, "details": details}


class Request(NamedTuple):
    method: str
    plural: str
    namespace: str
    name: str
    subresource: str
    params: dict
    body: dict | None

    @classmethod
    def parse(cls, method, path, params, body):
        parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
        namespace = ""
        if len(parts) > 2 and parts[0] == "namespaces":
            namespace, parts = parts[1], parts[2:]
        plural, name, subresource = (*parts, "", "", "")[:3]
        if not plural:
            name = path.removeprefix("/apis/")
        return cls(method, plural, namespace, name, subresource, params, body)

    @property
    def is_review(self):
        return self.plural.startswith("selfsubject")

    @property
    def is_write(self):
        return self.method != "GET" and not self.is_review and "dryRun" not in self.params


def merged(old, patch):
    """RFC 7386. Stored objects are never changed in place."""
    if not isinstance(patch, dict):
        return patch
    new = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            new.pop(key, None)
        else:
            new[key] = merged(new.get(key), value)
    return new


class MemoryApi:
    def __init__(self, clock):
        self.version = 0
        self.admit = lambda request: None
        self.listeners = []
        """Each is called with the plural, the old object and the new one."""
        self._clock, self._objects, self._serial = clock, {}, itertools.count()
        self._index = defaultdict(set)
        for name in ("default", "kube-system"):
            self._create(
                Request("POST", "namespaces", "", "", "", {}, {"metadata": {"name": name}})
            )

    def all(self, plural):
        return [found for _, found in sorted(self._objects.get(plural, {}).items())]

    def get(self, plural, name, namespace=""):
        return self._objects.get(plural, {}).get((namespace, name))

    def handle(self, request, user=""):
        if request.is_review:
            return {"status": {"allowed": True, "userInfo": {"username": user}}}
        if not request.plural:
            served = (kind for kind in ADDONS if kind.api_version() == request.name)
            return {"resources": [{"name": kind.plural} for kind in served]}
        if not request.name:
            return self._list(request) if request.method == "GET" else self._create(request)
        found = self.get(request.plural, request.name, request.namespace)
        if found is None:
            raise Refusal(404, f'{request.plural} "{request.name}" not found')
        match request.method, request.subresource:
            case "GET", "log":
                log = found["metadata"].get("annotations", {}).get(LOG, "")
                return msgspec.Raw(f"{self._now()} {log}".encode())
            case "GET", _:
                return found
            case "PATCH", _:
                self.admit(request)
                return self._patch(request, found)
            case "DELETE", _:
                self.admit(request)
                return self._delete(request.plural, found, request.body or {})
            case "POST", "eviction":
                return self._evict(found, request.body["deleteOptions"])
            case "POST", "binding":
                bound = merged(found, {"spec": {"nodeName": request.body["target"]["name"]}})
                return self._put("pods", found, bound)
        raise AssertionError(f"The simulation does not serve {request}")

    def _list(self, request):
        items = self._candidates(request)
        if request.namespace:
            items = [each for each in items if each["metadata"]["namespace"] == request.namespace]
        if labels := request.params.get("labelSelector"):
            wanted = parse_selector(labels)
            items = [each for each in items if wanted.matches(each["metadata"].get("labels", {}))]
        for term in filter(None, request.params.get("fieldSelector", "").split(",")):
            path, value = term.split("=")
            items = [each for each in items if _field(each, path) == value]
        return {"metadata": {"resourceVersion": str(self.version)}, "items": items}

    def _candidates(self, request):
        """Through an index where there is one, or a fleet of thousands would take hours."""
        selectors = (request.params.get(each, "") for each in ("fieldSelector", "labelSelector"))
        terms = [term for selector in selectors for term in selector.split(",")]
        indexed = list(filter(_INDEXED.fullmatch, terms))
        if not indexed:
            return self.all(request.plural)
        keys = min((self._index[request.plural, term] for term in indexed), key=len)
        return [self._objects[request.plural][key] for key in sorted(keys)]

    def _create(self, request):
        plural, namespace, serial = request.plural, request.namespace, next(self._serial)
        if namespace and not self.get("namespaces", namespace):
            raise Refusal(404, f'namespaces "{namespace}" not found')
        self.admit(request)
        meta = request.body["metadata"]
        name = meta.get("name") or f"{meta['generateName']}{serial:05}"
        if self.get(plural, name, namespace):
            raise Refusal(409, f'{plural} "{name}" already exists')
        ours = {"name": name, "uid": stable_id(str(serial)), "creationTimestamp": self._now()}
        made = merged({}, merged(request.body, {"metadata": ours}))
        if plural != "nodes":
            made = merged(made, {"status": {"phase": "Pending"} if plural == "pods" else None})
        return made if "dryRun" in request.params else self._put(plural, None, made)

    def _patch(self, request, old):
        patch, meta = dict(request.body), old["metadata"]
        given = patch.get("metadata", {})
        if given.get("resourceVersion", meta["resourceVersion"]) != meta["resourceVersion"]:
            raise Refusal(409, "the object has been modified")
        if given.get("uid", meta["uid"]) != meta["uid"]:
            raise Refusal(422, "metadata.uid: field is immutable")
        status = patch.pop("status", {})
        if request.subresource:
            patch = {"status": status}
            if request.params.get("strategic"):
                conditions = (*old["status"]["conditions"], *status["conditions"])
                status["conditions"] = list({each["type"]: each for each in conditions}.values())
        new = merged(old, patch)
        if request.plural == "nodes" and _is_cordoned(new) != _is_cordoned(old):
            manager = {"manager": request.params.get("fieldManager", "other"), "fieldsV1": _CORDON}
            new = merged(new, {"metadata": {"managedFields": [manager] * _is_cordoned(new)}})
        if new == old:
            return old
        self._put(request.plural, old, None if _may_go(new) else new)
        return self.get(request.plural, request.name, request.namespace) or new

    def _delete(self, plural, old, options):
        _check_preconditions(old, options)
        meta = old["metadata"]
        ended = old.get("status", {}).get("phase") in ("Succeeded", "Failed")
        graceful = plural == "pods" and old["spec"].get("nodeName") and not ended
        marks = {
            "deletionTimestamp": meta.get("deletionTimestamp") or self._now(),
            "deletionGracePeriodSeconds": options.get("gracePeriodSeconds", 30) if graceful else 0,
        }
        new = merged(old, {"metadata": marks})
        if new != old:
            self._put(plural, old, None if _may_go(new) else new)
        return new

    def _evict(self, pod, options):
        _check_preconditions(pod, options)
        meta = pod["metadata"]
        counts = pod["status"]["phase"] == "Running" and "deletionTimestamp" not in meta
        for budget in self.all("poddisruptionbudgets") if counts else ():
            if budget["spec"]["selector"]["matchLabels"].items() <= meta.get("labels", {}).items():
                if not (allowed := budget["status"]["disruptionsAllowed"]):
                    raise Refusal(429, "Cannot evict pod", "DisruptionBudget")
                spent = merged(budget, {"status": {"disruptionsAllowed": allowed - 1}})
                self._put("poddisruptionbudgets", budget, spent)
        return self._delete("pods", pod, options)

    def _put(self, plural, old, new):
        self.version += 1
        meta = (new or old)["metadata"]
        objects, key = (
            self._objects.setdefault(plural, {}),
            (meta.get("namespace", ""), meta["name"]),
        )
        if new:
            new = objects[key] = merged(new, {"metadata": {"resourceVersion": str(self.version)}})
        else:
            del objects[key]
        for term in _terms(old):
            self._index[plural, term].discard(key)
        for term in _terms(new):
            self._index[plural, term].add(key)
        for listener in self.listeners:
            listener(plural, old, new)
        return new

    def _now(self):
        return at(self._clock.now())


def _field(found, path):
    for key in path.split("."):
        found = found.get(key, {})
    return "true" if found is True else found or ""


def _terms(found):
    if found:
        yield from (f"{key}={value}" for key, value in found["metadata"].get("labels", {}).items())
        yield from (f"{path}={_field(found, path)}" for path in _FIELDS)


def _is_cordoned(node):
    return bool(node["spec"].get("unschedulable"))


def _may_go(found):
    meta = found["metadata"]
    held = meta.get("finalizers") or meta.get("deletionGracePeriodSeconds")
    return "deletionTimestamp" in meta and not held


def _check_preconditions(found, options):
    for key, value in options.get("preconditions", {}).items():
        if value not in (None, found["metadata"][key]):
            raise Refusal(409, f"Precondition failed: {key}")


def answer(server, request, user=""):
    """The status code and the body."""
    try:
        return 200, msgspec.json.encode(server.handle(request, user))
    except Refusal as refusal:
        return refusal.code, msgspec.json.encode(refusal.status)
