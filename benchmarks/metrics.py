"""Judging jobs from a real Prometheus. Usage: python -m benchmarks.metrics"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import opskit
from opskit.metrics.client import Client
from opskit.sandbox.prometheus import Prometheus
from opskit.sandbox.simulated.gpus import Training, Trouble
from opskit.testing import Sandbox
from tests.support.bed import Bed
from tests.support.past import DIED, HOUR, Past

SIZES = (64, 1024)


def measure(kubeconfig, settings, namespace, job):
    """On a new connection, in a process of its own. Only the start of Python is left out."""
    sent, send = [], Client._send
    Client._send = lambda *given: sent.append(1) or send(*given)
    began = time.perf_counter()
    why = opskit.investigate(opskit.connect(kubeconfig, config=settings), namespace, job)
    seconds = time.perf_counter() - began
    print(json.dumps([seconds, len(sent), why.verdict, why.suspects["node"][0], why.caveats]))


def stories(past, gpus):
    """By job, its verdict and its node."""
    nodes = [past.bed.node() for _ in range(gpus // 8)]
    past.scrape((DIED - 3 * HOUR, DIED + HOUR, 30), (-600, 0, 30))
    past.died(nodes, {(5, 3): past.xid((DIED - 40, 79))}, job=f"died{gpus}")
    past.flush()
    yield f"died{gpus}", "node", nodes[5]
    for job, trouble in (("hung", Trouble.STUCK_ON_HOST), ("slow", Trouble.HOT)):
        past.now = time.time()
        past.scrape((-3 * HOUR, 0, 30))
        training = Training(gpus, trouble=trouble, ranks=[43], since=2.5 * HOUR, slower=1.15)
        nodes = past.running(training, 3 * HOUR, job=f"{job}{gpus}")
        past.flush()
        yield f"{job}{gpus}", job, nodes[5]


def main():
    with tempfile.TemporaryDirectory() as scratch, Sandbox(f"{scratch}/s", fleet=False) as sandbox:
        prometheus = Prometheus(Path(scratch), sandbox._plane.ca, sandbox._plane.identity)
        prometheus.wait_until_ready()
        past = Past(Bed(sandbox, Path(scratch)), prometheus)
        settings = past.bed.config({"prometheus": past.settings})
        for gpus in SIZES:
            past.now = time.time()
            for job, *expected in stories(past, gpus):
                given = (sandbox.kubeconfig, settings, past.namespace, job)
                command = [sys.executable, "-m", "benchmarks.metrics", *given]
                runs = [json.loads(subprocess.check_output(command)) for _ in range(5)]
                assert all(run[2:] == [*expected, []] for run in runs), runs
                times = [run[0] for run in runs]
                spent = f"{statistics.median(times):.1f} s, at worst {max(times):.1f} s"
                print(f"{job}: {spent}; {runs[0][1]} requests", flush=True)
        prometheus.stop()


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
