"""A fleet whose objects are as bulky as real ones: about 11 kB a node and 3 kB a pod."""

import json
import random

from opskit.sandbox import manifests as m
from tests.support.objects import at

NAMESPACES = [f"team-{n}" for n in range(8)]


def node(number):
    name = f"gpu-{number:05}"
    labels = {
        f"feature.node.kubernetes.io/pci-{vendor:04x}.present": "true" for vendor in range(95)
    }
    labels |= {
        "topology.kubernetes.io/rack": f"rack-{number // 18:03}",
        "nvidia.com/gpu.count": "8",
    }
    made = m.node(name, labels, since=at(-number))
    pressures = ("MemoryPressure", "DiskPressure", "PIDPressure", "KernelDeadlock")
    made["status"]["conditions"] += [
        m.condition(kind, "False", since=at(-number)) for kind in pressures
    ]
    made["status"]["images"] = [
        {
            "names": [
                f"images.example/ml/tool-{n}@sha256:{n:064}",
                f"images.example/ml/tool-{n}:2",
            ],
            "sizeBytes": 2**30,
        }
        for n in range(40)
    ]
    if number % 50 == 7:
        made["status"]["conditions"][1] = m.xid(
            name, 79, "fell off the bus", "RESTART_BM", at(number)
        )
    made["metadata"]["uid"] = m.stable_id(name)
    return {"apiVersion": "v1", **made}


def pod(key, host, job, rank, status):
    labels = {"nvcre.nvidia.com/job": job, "batch.kubernetes.io/job-completion-index": str(rank)}
    amounts = {"cpu": "8", "memory": "32Gi", **({m.GPU: "8"} if rank == 0 else {})}
    container = {
        "name": "main",
        "image": m.IMAGE,
        "env": [{"name": f"OPTION_{n}", "value": f"{key}/{n}"} for n in range(24)],
        "resources": {"requests": amounts, "limits": amounts},
        "volumeMounts": [{"name": f"shard-{n}", "mountPath": f"/shards/{n}"} for n in range(4)],
    }
    volumes = [{"name": f"shard-{n}", "hostPath": {"path": f"/srv/{n}"}} for n in range(4)]
    spec = {"containers": [container], "volumes": volumes}
    made = m.pod(
        key,
        host,
        spec=spec,
        labels=labels,
        uid=m.stable_id(key),
        creationTimestamp=status["startTime"],
    )
    stages = ("Initialized", "ContainersReady", "PodScheduled")
    conditions = [
        {"type": s, "status": "True", "lastTransitionTime": status["startTime"]} for s in stages
    ]
    return {
        "apiVersion": "v1",
        **made,
        "status": status | {"conditions": status["conditions"] + conditions},
    }


def pods(node_count, count):
    rng, made, serial = random.Random(1), 0, 0
    while made < count:
        size, job = (
            min(rng.choice((2, 8, 16, 64)), node_count, count - made),
            f"train-{serial // 8}",
        )
        began, code = at(serial * 7), rng.choice((None, None, None, 0, 1))
        for rank, host in enumerate(rng.sample(range(node_count), size)):
            ended = at(serial * 7 + 3600 + rng.randrange(60))
            status = m.running(began) if code is None else m.exited(code, "", began, ended)
            yield pod(f"{NAMESPACES[serial % 8]}/{job}-{rank}", f"gpu-{host:05}", job, rank, status)
        made, serial = made + size, serial + 1


def write(path, node_count, pod_count):
    with path.open("w") as file:
        file.write('{"apiVersion": "v1", "kind": "List", "items": [')
        file.write(",".join(json.dumps(node(number)) for number in range(node_count)))
        file.writelines(f",{json.dumps(each)}" for each in pods(node_count, pod_count))
        file.write("]}")
    return path
