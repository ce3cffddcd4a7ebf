"""A small cluster in memory, with the sandbox's own simulated controllers, on a virtual clock."""

import contextlib
import os
import random
import threading
from functools import partial
from pathlib import Path
from unittest import mock

from greenlet import getcurrent

from opskit.cluster.live import LiveCluster
from opskit.config import BurnIn, Config, ContextSettings, Csp, GpuReset, Guards, Timeouts
from opskit.errors import Unavailable
from opskit.model.kinds import JANITOR_REQUESTS, NODES
from opskit.runner.runner import Runner
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated import janitor_webhook
from opskit.sandbox.simulated.burn_ins import BurnIns
from opskit.sandbox.simulated.cloud import Cloud
from opskit.sandbox.simulated.descheduler import Descheduler
from opskit.sandbox.simulated.janitor import Janitor
from opskit.sandbox.simulated.karpenter import Karpenter
from opskit.sandbox.simulated.koordinator import Scheduler as KoordScheduler
from opskit.sandbox.simulated.kubelets import Kubelets
from opskit.sandbox.simulated.loop import next_pass_on_error
from opskit.sandbox.stories.claims import claim
from tests.simulation.controllers import ControllerManager, Loop
from tests.simulation.memory_api import ADDONS, MemoryApi, Refusal
from tests.simulation.referee import LOCKS, PLUGIN, Referee
from tests.simulation.scheduler import Process, Scheduler
from tests.simulation.watches import WATCHED, Changes, Watches
from tests.simulation.wire import Faults, Line, Provider, Wire

LEASE = 30
TIMEOUTS = {"poll": 6, "lease": LEASE, "api_outage": 60, "soak": 6, "hold": 600, "reserve": 30}
TIMEOUTS |= dict.fromkeys(("drain", "reboot", "terminate", "replacement", "gpu_reset"), 60)
TIMEOUTS |= {"manual": 120, "gpu_services": 40, "janitor_pickup": 30, "fault_clear": 30}
_BOOT_SECONDS = 18
_WEBHOOKED = {kind.plural for kind in JANITOR_REQUESTS}


class Kernel(LiveCluster):
    """A real watch would need a real thread."""

    def require(self, kind, namespace=None, *, fresh=False, only=None):
        if kind is WATCHED.get(kind.plural) and not fresh:
            return self.watches.found(kind, namespace)
        return super().require(kind, namespace, fresh=True)


class World(contextlib.ExitStack):
    def __init__(self, seed=0, budget=100):
        super().__init__()
        self.random = random.Random(seed)
        self.scheduler = Scheduler()
        self.nature = Process(self.scheduler, "nature")
        self.server = MemoryApi(self.nature)
        self.server.admit = self._admit
        self.changes = Changes(self.server, self.scheduler)
        self.settings = {}
        """Sections of the settings of everyone who connects from now on."""
        self.referee = Referee(self.server, self.scheduler, budget, LEASE)
        self.loop = loop = Loop(self.server, Line(self.server, self.nature).transport())
        self.admin, self.api = loop.admin, loop.api
        self.admin._versions |= {kind.name: kind.api_version() for kind in ADDONS}
        self.cloud = Cloud(loop, Path(os.devnull), _BOOT_SECONDS)
        self.manager, self.janitor = ControllerManager(loop), Janitor(loop, self.cloud)
        self.controllers = [self.cloud, self.manager, Kubelets(loop, self.cloud), self.janitor]
        self.controllers += [Karpenter(loop), KoordScheduler(loop), Descheduler(loop)]
        self.controllers.append(BurnIns(loop))
        self.people, self.runners, self._wires = [], [], {}
        for name in (LOCKS, "work"):
            self.admin.create({"kind": "Namespace", "metadata": {"name": name}})
        self._take_over_chance(seed)
        self.callback(self.scheduler.close)
        self.nature.spawn("controllers", self._reconcile)

    def _take_over_chance(self, seed):
        self.callback(random.setstate, random.getstate())
        random.seed(seed)  # For the jitter of retries.
        stand_ins = {
            "secrets.token_hex": lambda size: self.random.randbytes(size).hex(),
            "opskit.remediation.routes.csp.CspClient": lambda **_: Provider(self._wire()),
        }
        for name, stand_in in stand_ins.items():
            self.enter_context(mock.patch(name, stand_in))

    def _wire(self):
        return self._wires[getcurrent().process]

    def _admit(self, request):
        asked = request.plural in _WEBHOOKED and request.method == "POST"
        if asked and (why := janitor_webhook.refusal(self.api, request.body)):
            raise Refusal(403, f"admission webhook denied the request: {why}")

    def _reconcile(self):
        settled, since = None, 0
        while True:
            # Some work falls due with time alone.
            if settled != self.server.version or self.cloud._due or self.scheduler.now > since + 20:
                settled, since = self.server.version, self.scheduler.now
                self.tick()
            self.nature.sleep(self.random.uniform(0.5, 3))

    def tick(self):
        for controller in self.controllers:
            with next_pass_on_error():
                controller()

    def person(self, name, script, faults=None, skew=0, lag=0, settings=(), **timeouts):
        """A process that runs `script(cluster)`, once it has connected."""
        process = Process(self.scheduler, name, skew)
        wire = self._wires[process] = Wire(self, process, faults or Faults())
        context = ContextSettings(True, lock_namespace=LOCKS, route="csp", csp=Csp("127.0.0.1:1"))
        sections = {
            "contexts": {"simulated": context},
            "guards": Guards(fleet_budget=self.referee.budget),
            "timeouts": Timeouts(**TIMEOUTS | timeouts),
            "gpu_reset": GpuReset(m.IMAGE),
            "burn_in": dict.fromkeys(("dcgm", "nccl"), BurnIn(m.IMAGE, timeout=40)),
        }
        config = Config(**sections | self.settings | dict(settings))

        def connect_and_play():
            cluster = Kernel(wire.transport(), config, None)
            cluster.watches = Watches(self.changes, self.scheduler, lag)
            script(cluster)

        self.people.append(process)
        process.spawn(name, connect_and_play)
        return process

    def runner(self, faults=None, adopts=False, **options):
        """It runs until it dies, or its `leave` is called. `play` does not wait for it."""
        leaving = threading.Event()

        def serve(cluster):
            cluster.leaving = leaving
            while not leaving.is_set():  # As a kubelet restarts one that could not start.
                with contextlib.suppress(Unavailable):
                    Runner(cluster, adopts).run()

        process = self.person(f"runner-{len(self.runners)}", serve, faults, **options)
        process.leave = leaving.set
        self.runners.append(self.people.pop())
        return process

    def play(self):
        """Until everyone has finished or died."""
        waiting = [True]

        def watch():
            while any(process.busy for process in self.people):
                self.nature.sleep(3)
            waiting.clear()

        self.nature.spawn("watch", watch)
        self.scheduler.run(until=lambda: not waiting)

    def at(self, seconds, happen):
        def later():
            self.nature.sleep(seconds)
            with next_pass_on_error():
                happen()

        self.nature.spawn("event", later)

    def add_node(self, name, pods=0, claimed=False, gpus=8, services=False, annotations=None):
        labels = {"karpenter.sh/nodepool": "h100"} if claimed else {}
        node = m.node(name, labels | ({PLUGIN: "true"} if services else {}), gpus)
        self.admin.create(node | {"metadata": node["metadata"] | {"annotations": annotations}})
        if claimed:
            self.admin.create(claim(name, [m.condition("Registered", "True")]))
        if services and not self.server.all("daemonsets"):
            spec = m.pod_spec(nodeSelector={PLUGIN: "true"})
            self.admin.create(m.workload("DaemonSet", "work/plugin", spec))
        if pods:
            spec = m.pod_spec(2, schedulerName="koord-scheduler")
            owner = self.admin.create(m.workload("ReplicaSet", f"work/{name}", spec, replicas=pods))
            for _ in range(pods):
                self.manager.add_pod(owner, nodeName=name)
        return name

    def add_job(self, name, nodes, seconds=None):
        """Its pods succeed after that long, and nothing replaces one that is evicted."""
        keys = [f"work/{name}-{node}" for node in nodes]
        owner = m.owner(
            {"apiVersion": "batch/v1", "kind": "Run", "metadata": {"name": name, "uid": name}}
        )
        for key, node in zip(keys, nodes, strict=True):
            meta = {"labels": {"job-name": name}, "annotations": {m.SCRIPTED: "true"}}
            pod = m.pod(key, node, 2, ownerReferences=[owner], **meta)
            self.admin.create(pod | {"status": m.running()})
        for key in keys if seconds is not None else ():
            self.at(seconds, partial(self.admin.set_status, "Pod", key, m.exited(0)))

    def node(self, name):
        return self.loop.get(NODES, name)
