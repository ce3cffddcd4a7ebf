"""opskit beside its peers, in one run. Linux only. Usage: python -m benchmarks.speed [PART...]"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import celpy

import opskit
from benchmarks import fleet
from opskit.detection import builtin_rules
from opskit.detection.detector import compiled
from opskit.sandbox.control_plane import ControlPlane

ROUNDS = 3
TABLES = ("jobs", "fleet", "repeat_offenders")


def timed(work, rounds=1):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def contest(names, path, objects):
    """Taking turns, so that a busy spell of the machine hits them alike."""
    results = {name: [] for name in names}
    for round_ in range(ROUNDS):
        for name in names[: 3 if round_ else None]:  # The fourth is slow enough to need no median.
            command = [sys.executable, "-m", "benchmarks.contenders", name, path]
            results[name].append(json.loads(subprocess.check_output(command)))
            assert results[name][-1][2] == (0 if name == "bare_transfer" else objects)
    for name, runs in results.items():
        seconds, megabytes, _ = map(statistics.median, zip(*runs, strict=True))
        print(f"  {name}: {seconds:.2f} s, {megabytes:.0f} MB", flush=True)


def serve(folder, nodes, pods):
    plane = ControlPlane(Path(tempfile.mkdtemp(dir=folder)))
    plane.start_etcd()
    plane.start_api_server()
    plane.admin.create_all({"kind": "Namespace", "metadata": {"name": n}} for n in fleet.NAMESPACES)
    plane.admin.create_all(map(fleet.node, range(nodes)))
    plane.admin.create_all(fleet.pods(nodes, pods))
    return plane, str(plane.write_kubeconfig(plane.folder / "kubeconfig"))


def job_of_64(cluster):
    jobs = opskit.jobs(cluster)
    return tuple(jobs[jobs["pods"] == 64][["namespace", "job"]].iloc[0])


def warm(cluster):
    job = job_of_64(cluster)
    assert len(opskit.placed_nodes(cluster, *job)) == 64
    return timed(lambda: opskit.placed_nodes(cluster, *job), 200)


def live(folder):
    print("Cold load of 2,000 nodes and 20,000 pods from the API server")
    plane, kubeconfig = serve(folder, 2000, 20000)
    contest(["opskit_live", "bare_transfer", "lightkube", "stock_client"], kubeconfig, 22000)
    with opskit.connect(kubeconfig) as cluster:
        namespace, job = job_of_64(cluster)
        print(f"Warm placed_nodes, for a job of 64 pods: {warm(cluster) * 1000:.2f} ms")
    if kubectl := shutil.which("kubectl"):
        command = [kubectl, "--kubeconfig", kubeconfig, "--cache-dir", folder, "get", "pods", "-n"]
        command += [namespace, "-o", "wide", "-l", f"nvcre.nvidia.com/job={job}"]
        print(
            "  kubectl get pods -l: "
            f"{timed(lambda: subprocess.check_output(command), 9) * 1000:.0f} ms"
        )
    plane.stop()


def files(folder):
    for nodes, pods in ((500, 15000), (5000, 150000)):
        path = fleet.write(folder / f"{nodes}.json", nodes, pods)
        print(f"Load of {nodes:,} nodes and {pods:,} pods ({path.stat().st_size >> 20} MB)")
        contest(["opskit_load", "json_load"], str(path), nodes + pods)
        for table in TABLES:
            command = [sys.executable, "-m", "benchmarks.tables", table, path]
            runs = [json.loads(subprocess.check_output(command)) for _ in range(ROUNDS)]
            load, took = map(statistics.median, zip(*runs, strict=True))
            print(f"  {table}: {took:.2f} s, after a load of {load:.2f} s", flush=True)
        print(f"  warm placed_nodes, 64 pods: {warm(opskit.load(path)) * 1000:.2f} ms")


def rules(folder):
    cluster, ten = opskit.load(fleet.write(folder / "nodes.json", 5000, 0)), builtin_rules()[:10]
    environment = celpy.Environment()
    programs = [environment.program(environment.compile(rule.expression)) for rule in ten]
    sample = [json.loads(node.json) for node in cluster.nodes()[:100]]

    def plain():
        for node in sample:
            node["spec"]["taints"] = []
            converted = {"node": celpy.json_to_cel(node)}
            for program in programs:
                program.evaluate(converted)

    compiled.cache_clear()
    print(f"Ten rules over 5,000 nodes: {timed(lambda: opskit.scan(cluster, ten)):.2f} s")
    print(f"  again, nothing changed: {timed(lambda: opskit.scan(cluster, ten)):.3f} s")
    print(f"  plain cel-python, scaled up from 100 nodes: {timed(plain) * 50:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (live, files, rules):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Path(scratch))
