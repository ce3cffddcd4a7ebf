"""What a rollout costs a real API server for each node. Usage: python -m benchmarks.rollout [NODES]

It is planned over a whole fleet, and aborted once NODES of them are done. Every request and every
byte of its own connection is counted, watches included.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import opskit
from benchmarks import fleet
from opskit.remediation import abort
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.testing import Sandbox
from tests.support.bed import Bed

FLEETS = (500, 5000)
BUDGET = 16


def counting(cluster):
    transport, used = cluster.api.transport, Counter()
    send, receive = transport.open, transport.chunks

    def open_(method, path, params, data, *rest):
        used.update(requests=1, bytes=len(data or b""))
        return send(method, path, params, data, *rest)

    def chunks(*arguments, **options):
        for chunk in receive(*arguments, **options):
            used.update(bytes=len(chunk))
            yield chunk

    transport.open, transport.chunks = open_, chunks
    return used


def healthy_node(number):
    node = fleet.node(number)
    node["status"]["conditions"][1] = m.check("SysLogsXIDError")
    return node


def each(used, nodes):
    return f"{used['requests'] / nodes:6.1f} requests, {used['bytes'] / nodes / 1000:6.0f} kB"


def measure(bed, size, sample):
    bed.admin.create_all(map(healthy_node, range(size)))
    # Signals take the simulated cloud's time, so the number of looks depends on the machine's load.
    cluster = bed.connect(guards={"fleet_budget": BUDGET}, poll=2, lease=60, reboot=600)
    until(lambda: not any(n["spec"].get("taints") for n in bed.admin.items("Node")), seconds=900)
    used, began = counting(cluster), time.monotonic()
    plan = opskit.plan_rollout(cluster, "reboot", selector="nvidia.com/gpu.count", jobs="wait")
    print(f"{size:5} nodes, the plan: {each(used, size)}, in {time.monotonic() - began:.0f} s")
    marks = {}

    def mark(record):
        if "; now" in record.message:
            marks.setdefault("tainted", used.copy())
        for done in (BUDGET, BUDGET + sample):
            if len(record.done) >= done:
                marks.setdefault(done, (len(record.done), used.copy()))

    planned = used.copy()
    running = plan.confirmed("a benchmark").start(mark)
    until(lambda: running.done or BUDGET + sample in marks, seconds=3600)
    assert not running.done, running
    (first, before), (last, after) = marks[BUDGET], marks[BUDGET + sample]
    print(f"{'':12} storing it and tainting: {each(marks['tainted'] - planned, size)}")
    print(f"{'':12} rebooting: {each(after - before, last - first)}")
    running.cancel()
    running.wait()
    abort(cluster, plan.id)


for size in FLEETS:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Sandbox(Path(scratch, "sandbox"), fleet=False, reboot_seconds=0.3) as sandbox,
    ):
        measure(Bed(sandbox, Path(scratch)), size, int(sys.argv[1]) if sys.argv[1:] else 160)
