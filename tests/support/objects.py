"""Recordings made of manifests, for tests that need no server."""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import opskit
from opskit.sandbox import manifests as m

T0 = datetime(2026, 3, 1, 3, tzinfo=UTC)
VERSIONS = {"Job": "batch/v1", "ResourceSlice": "resource.k8s.io/v1"}


def at(seconds):
    return T0 + timedelta(seconds=seconds)


def typed(item):
    meta = {"uid": m.stable_id(json.dumps(item, sort_keys=True)), **item["metadata"]}
    return {"apiVersion": VERSIONS.get(item["kind"], "v1"), **item, "metadata": meta}


def as_list(*items):
    return {"apiVersion": "v1", "kind": "List", "items": [typed(item) for item in items]}


def recording(*items, config=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dump.json")
        path.write_text(json.dumps(as_list(*items)))
        return opskit.load(path, config=config)


def node(name, *conditions, labels=None, taints=(), **status):
    made = m.node(name, labels, since=at(-30 * 86400))
    by_type = {c["type"]: c for c in (*made["status"]["conditions"], *conditions)}
    made["status"] |= {"conditions": list(by_type.values()), **status}
    made["spec"]["taints"] = list(taints)
    return made


def unwatched(name, *conditions, capacity=None, labels=None):
    """A node without NVSentinel's condition."""
    resources = {} if capacity is None else {"capacity": capacity, "allocatable": capacity}
    made = node(name, labels=labels, **resources)
    made["status"]["conditions"][1:] = conditions
    return made


def published(name="n", driver="gpu.amd.com", taint=None, devices=2, slices=1):
    listed = [{"name": f"gpu-{number}"} for number in range(devices)]
    listed[0]["taints"] = [taint] if taint else []
    pool = {"name": name, "generation": 1, "resourceSliceCount": slices}
    spec = {"driver": driver, "nodeName": name, "pool": pool, "devices": listed}
    return {"kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}


def pod(name, node="", labels=None, status=None, gpus=8, namespace="ml", **meta):
    made = m.pod(f"{namespace}/{name}", node, gpus, labels=labels, **meta)
    return made | {"status": status or m.running(at(-3600))}


def event(kind, name, reason, message, time, type_="Warning", namespace="ml"):
    space = "default" if kind == "Node" else namespace
    return {
        "kind": "Event",
        "metadata": m.metadata(f"{space}/{name}.{reason}.{time.timestamp()}"),
        "involvedObject": {"kind": kind, "name": name},
        **{"type": type_, "reason": reason, "message": message},
        **dict.fromkeys(("firstTimestamp", "lastTimestamp"), m.at(time)),
    }


def rows(table, *columns):
    return [tuple(row) for row in table[list(columns)].itertuples(index=False)]
