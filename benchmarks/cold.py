"""A whole cold `opskit why` beside kubectl, on a real API server with 5,000 nodes.

Usage: python -m benchmarks.cold
"""

import contextlib
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import big_job, fleet
from opskit.kube.protobuf import ACCEPT
from opskit.model.decoding import from_json
from opskit.model.journal import Journal, Options, PlannedNode, State, StepRecord
from opskit.model.journal_encoding import DATA_KEY, as_data
from opskit.model.pod import Pod
from opskit.sandbox import manifests as m
from opskit.sandbox.control_plane import ControlPlane
from opskit.sandbox.simulated.https import QuietHandler, serve
from tests.support.objects import at

NODES, OTHER_PODS, JOURNALS, NODE_EVENTS = 5000, 20_000, 2000, 2000
ROUNDS = 5
JOB_NAME = "batch.kubernetes.io/job-name"


class Job(NamedTuple):
    namespace: str
    name: str
    pods: int
    first_node: int
    by_condition: bool
    """Otherwise no node shows anything, and the cause is one line in the last log but one."""

    @property
    def nodes(self):
        # The fleet's own faulty nodes are passed over.
        numbers = (n for n in range(self.first_node, NODES) if n % 50 != 7)
        return [f"gpu-{number:05}" for number in numbers][: self.pods]

    @property
    def guilty(self):
        return self.pods - 2


JOBS = (
    Job("team-0", "small", 32, 0, True),
    Job("team-1", "large", 1024, 100, True),
    Job("team-2", "small-in-logs", 32, 1500, False),
    Job("team-3", "large-in-logs", 1024, 2000, False),
)


def kubelets(plane):
    """One server for them all. It shares the machine's cores, which real kubelets do not."""
    logs = {guilty: big_job.log_of(1, guilty, True).encode() for guilty in (True, False)}
    guilty = {f"{job.name}-{job.guilty}-abcde" for job in JOBS}

    class Handler(QuietHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            text = logs[self.path.split("/")[3] in guilty]
            self.send_response(200)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

    return serve(Handler, plane.identity, client_ca=plane.ca)


def nodes(port):
    faulty = {job.nodes[job.guilty] for job in JOBS if job.by_condition}
    for number in range(NODES):
        node = fleet.node(number)
        name, status = node["metadata"]["name"], node["status"]
        status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": port}}
        status["conditions"][0]["lastTransitionTime"] = m.at(at(-86400))
        if name in faulty:
            status["conditions"][1] = m.xid(name, 79, "fell off the bus", "RESTART_BM", at(-31))
        yield node


def event(key, kind, name, reason, message, uid=""):
    namespace = key.partition("/")[0]
    subject = {"kind": kind, "name": name, "uid": uid, "namespace": namespace * (kind != "Node")}
    times = dict.fromkeys(("firstTimestamp", "lastTimestamp"), m.at(at(-7200)))
    about = {"involvedObject": subject, "reason": reason, "message": message, "type": "Normal"}
    return {"kind": "Event", "metadata": m.metadata(key), **about, **times}


def add_job(admin, job):
    spec = {"completionMode": "Indexed", "completions": job.pods, "parallelism": job.pods}
    spec["template"] = {"spec": m.pod_spec(8, restartPolicy="Never")}
    key = f"{job.namespace}/{job.name}"
    owner = m.owner(admin.create({"kind": "Job", "metadata": m.metadata(key), "spec": spec}))
    pods = []
    for rank, node in enumerate(job.nodes):
        status = m.exited(1, "", at(-7200), at(rank % 60))
        pod = fleet.pod(f"{key}-{rank}-abcde", node, job.name, 0, status)
        pod["metadata"]["ownerReferences"] = [owner]
        pod["metadata"]["labels"] = {
            JOB_NAME: job.name,
            "job-name": job.name,
            "batch.kubernetes.io/controller-uid": owner["uid"],
            "batch.kubernetes.io/job-completion-index": str(rank),
        }
        pods.append(pod)
    events = []
    for pod in admin.create_all(pods):
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        for reason in ("Scheduled", "Pulled", "Created", "Started"):
            text = f"Successfully assigned {job.namespace}/{name} to {pod['spec']['nodeName']}"
            events.append(event(f"{job.namespace}/{name}.{reason}", "Pod", name, reason, text, uid))
    admin.create_all(events)


def old_journal(number, node):
    """As the first release wrote it: with no label that names a job."""
    name, uid, began = node["metadata"]["name"], node["metadata"]["uid"], at(-86400 - number * 600)
    manifests = (
        fleet.pod(f"team-{n}/old-{number}-{n}", name, f"old-{number}", n, m.running(began))
        for n in range(4)
    )
    steps = ("lock", "cordon", "drain", "signal", "verify", "soak", "uncordon", "release")
    journal = Journal(
        format=1,
        id=f"opskit-reboot-{number:010x}",
        kind="reboot",
        user="sre",
        options=Options("Firmware"),
        start_time=began,
        completion_time=began,
        state=State.SUCCEEDED,
        node=PlannedNode(name, uid),
        steps=tuple(StepRecord(step, step, began, began) for step in steps),
        pods=tuple(from_json(Pod, each) for each in manifests),
    )
    labels = {"opskit.dev/journal": "finished", "opskit.dev/node-uid": uid}
    data = {DATA_KEY: as_data(journal)[DATA_KEY]}
    metadata = m.metadata(f"opskit/{journal.id}", labels=labels)
    return {"kind": "ConfigMap", "metadata": metadata, "data": data}


@contextlib.contextmanager
def cluster(folder):
    plane = ControlPlane(folder)
    try:
        plane.start_etcd()
        plane.start_api_server()
        admin = plane.admin
        spaces = (*fleet.NAMESPACES, "opskit")
        admin.create_all({"kind": "Namespace", "metadata": {"name": each}} for each in spaces)
        made = admin.create_all(nodes(kubelets(plane).server_port))
        for job in JOBS:
            add_job(admin, job)
        admin.create_all(fleet.pods(NODES, OTHER_PODS))
        chosen = random.Random(1).choices(made, k=JOURNALS)
        admin.create_all(old_journal(number, node) for number, node in enumerate(chosen))
        admin.create_all(
            event(f"default/gpu-{n:05}.1", "Node", f"gpu-{n:05}", "RegisteredNode", "Registered")
            for n in range(NODE_EVENTS)
        )
        # The server's cache has caught up once it can answer for the present.
        admin.transport.request("GET", "/api/v1/pods", {"limit": 1}, accept=ACCEPT)
        yield plane.write_kubeconfig(folder / "kubeconfig")
    finally:
        plane.stop()


def seconds(*commands, saying=""):
    # A user's Python keeps its compiled modules.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    began = time.perf_counter()
    said = [subprocess.check_output(command, env=environment) for command in commands]
    took = time.perf_counter() - began
    assert saying.encode() in said[0], said[0][:1000]
    return took


def compare(kubeconfig, job):
    why = [Path(sys.executable).with_name("opskit"), "why", f"{job.namespace}/{job.name}"]
    why += ["--kubeconfig", kubeconfig]
    get = ["kubectl", "--kubeconfig", kubeconfig, "--cache-dir", kubeconfig.parent / "cache"]
    get += ["get", "-o", "json", "-n", job.namespace]
    # Given as names, kubectl would fetch only five nodes a second.
    hosts = f"kubernetes.io/hostname in ({','.join(job.nodes)})"
    fetch = ([*get, "pods", "-l", f"{JOB_NAME}={job.name}"], [*get, "nodes", "-l", hosts])
    fetch += ([*get, "events"],)
    verdict = f"node. {job.nodes[job.guilty]} killed it"
    # They take turns, so that a busy spell hits both. The first round fills kubectl's cache.
    rounds = [(seconds(why, saying=verdict), seconds(*fetch)) for _ in range(ROUNDS + 1)][1:]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    how = "a node's condition" if job.by_condition else "every pod's log"
    print(
        f"  {job.pods:,} pods, settled by {how}: opskit {ours:.2f} s, kubectl {theirs:.2f} s, "
        f"{ours / theirs:.2f}x",
        flush=True,
    )


if __name__ == "__main__":
    if not shutil.which("kubectl"):
        sys.exit("This benchmark needs kubectl on PATH.")
    print(f"Cold `opskit why` on {NODES:,} nodes, with {JOURNALS:,} old journals", flush=True)
    with tempfile.TemporaryDirectory() as scratch, cluster(Path(scratch)) as config:
        for each in JOBS:
            compare(config, each)
