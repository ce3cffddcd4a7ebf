"""A detached reboot of a fleet whose jobs come and go, through two deaths and an outage.

The real scheduler places the jobs, and the real Job controller makes their pods.
"""

import contextlib
import itertools
import random
import signal
import threading
import time

import pytest

import opskit
from opskit.errors import OpskitError
from opskit.model.journal import Journal
from opskit.model.kinds import NODES, PODS
from opskit.remediation.engine.records import find, is_finished, list_open, locate
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.testing import Sandbox
from tests.support.bed import Bed
from tests.support.runner import runner_processes

RACK = "topology.kubernetes.io/rack"
_PATIENCE = 1500


@pytest.fixture
def own(tmp_path):
    with Sandbox(tmp_path / "sandbox", fleet=False, reboot_seconds=1) as sandbox:
        yield Bed(sandbox, tmp_path)


class Tenants:
    """They keep most nodes busy, with jobs of one or two that run for some seconds."""

    def __init__(self, bed, size, lasting):
        self._bed, self._wanted, self._loop = bed, 0.8 * size, bed.sandbox._loop
        self._random, self._serial, self._ends = random.Random(0), itertools.count(), {}
        self._lasting, self._without_pods = lasting, set()
        self.finished = 0

    def __call__(self):
        pods = [pod for pod in self._loop.all(PODS) if not pod.finished]
        self._without_pods -= {pod.labels["job-name"] for pod in pods}
        due = [pod for pod in pods if pod.ready and self._is_over(pod.labels["job-name"])]
        for pod in due[:10]:
            self._loop.api.patch(PODS, pod, {"status": m.exited(0)}, "status")
            self.finished += 1
        if len(pods) < self._wanted and len(self._without_pods) < 4:
            self._submit()

    def _is_over(self, job):
        return time.monotonic() > self._ends[job]

    def _submit(self):
        name, size = f"job-{next(self._serial)}", self._random.choice((1, 1, 2))
        spec = {"completions": size, "parallelism": size, "ttlSecondsAfterFinished": 0}
        spec["template"] = {"spec": m.pod_spec(8, restartPolicy="Never")}
        self._ends[name] = time.monotonic() + self._random.uniform(*self._lasting)
        metadata = m.metadata(f"{self._bed.namespace}/{name}")
        self._bed.admin.create({"kind": "Job", "metadata": metadata, "spec": spec})
        self._without_pods.add(name)


class Witness:
    """It sees each change of a node, and each signal, as the servers have them."""

    def __init__(self, bed):
        self.most_out = self.most_in_a_rack = 0
        self.hit, self.were_busy = [], set()
        loop, cloud = bed.sandbox._loop, bed.sandbox._cloud
        send, lock = cloud.send, threading.Lock()

        def changed(change):
            if change.kind is NODES:
                with lock:
                    out = [n.labels[RACK] for n in loop.all(NODES) if n.cordoned or not n.ready]
                    self.most_out = max(self.most_out, len(out))
                    self.most_in_a_rack = max([self.most_in_a_rack, *map(out.count, out)])
                if change.new and change.new.cordoned:
                    pods = (pod for pod in loop.all(PODS) if not pod.finished)
                    self.were_busy |= {p.node_name for p in pods} & {change.new.name}

        def signalled(verb, node):
            self.hit += [pod.key for pod in loop.api.pods_on(node.name) if not pod.finished]
            send(verb, node)

        loop.all(NODES), loop.all(PODS)  # A listener must not be the one to start a watch.
        loop._cache.subscribe(changed)
        cloud.send = signalled


@contextlib.contextmanager
def between_signals(bed, cluster, runners):
    """Frozen, at a moment at which none has an intent on its way to the provider.

    A death just then leaves an unknown outcome, and that node rightly gets no signal at all.
    """

    def freeze():
        for each in runners:
            each.process.send_signal(signal.SIGSTOP)
        journals = list_open(cluster, Journal).records
        if all(each.done("signal") or not each.step("signal").started for each in journals):
            return True
        thaw()
        return False

    def thaw():
        for each in runners:
            each.process.send_signal(signal.SIGCONT)

    until(freeze, "a moment between signals")
    yield
    thaw()


@pytest.mark.timeout(_PATIENCE)
@pytest.mark.parametrize(
    ("size", "budget", "lease", "lasting"),
    [
        pytest.param(16, 4, 3, (3, 8), marks=pytest.mark.soak),
        pytest.param(200, 20, 10, (20, 90), marks=pytest.mark.soak),
    ],
)
def test_a_busy_fleet_is_rebooted_with_nobody_there(own, size, budget, lease, lasting):
    bed, plane, per_rack = own, own.sandbox._plane, budget // 2
    names = [f"gpu-{number:03}" for number in range(size)]
    bed.admin.create_all(m.node(name, {RACK: f"r{n * 4 // size}"}) for n, name in enumerate(names))
    loop, tenants, witness = bed.sandbox._loop, Tenants(bed, size, lasting), Witness(bed)
    loop.controllers.append(tenants)
    until(lambda: sum(pod.ready for pod in loop.all(PODS)) > 0.6 * size, "the fleet to be busy")
    settings = {"guards": {"fleet_budget": budget, "rack_budget": per_rack}, "api_outage": 300}
    cluster = bed.connect(**settings)

    def reach(share):
        def has_reached():
            assert not (early := outcome()), early
            return len(bed.sandbox.signals()) >= share * size

        until(has_reached, f"{share:.0%} of the signals", _PATIENCE)

    def kill_whoever_has_it():
        def carriers():
            assert not (early := outcome()), early
            return [each for each in alive if each.metric("carrying")]

        (doomed,) = until(carriers, "a runner to have it", _PATIENCE)
        with between_signals(bed, cluster, [doomed]):
            doomed.kill()
        alive[alive.index(doomed)] = start(lease=lease, poll=0.5, **settings)

    def outcome():
        with contextlib.suppress(OpskitError):
            return is_finished(locate(cluster, id)) and find(cluster, id)

    with runner_processes(bed) as start:
        alive = [start(lease=lease, poll=0.5, **settings) for _ in "ab"]
        alive[0].ready()
        plan = opskit.plan_rollout(cluster, "reboot", names, reason="x", jobs="wait", detach=True)
        id = plan.run().id
        reach(0.15)
        kill_whoever_has_it()
        reach(0.4)
        with between_signals(bed, cluster, alive):
            plane.stop("kube-apiserver")
        plane.start_api_server()
        reach(0.65)
        kill_whoever_has_it()
        ended = until(outcome, "the rollout to end", _PATIENCE)
    print(f"{ended!r} {len(witness.were_busy)} waited, and {tenants.finished} pods came and went.")
    assert ended.message == f"{size} of {size} nodes done."
    assert sorted(node for _, node in bed.sandbox.signals()) == names
    assert ([each for each in bed.sandbox.writes() if "eviction" in each], witness.hit) == ([], [])
    assert (witness.most_out <= budget, witness.most_in_a_rack <= per_rack) == (True, True)
    assert [each["spec"] for each in bed.admin.items("Node") if _is_marked(each)] == []
    assert (len(ended.takeovers) >= 3, len(witness.were_busy) > size / 8) == (True, True)


def _is_marked(node):
    ours = (each for each in node["spec"].get("taints", ()) if "opskit" in each["key"])
    return node["spec"].get("unschedulable") or any(ours) or node["metadata"].get("annotations")
