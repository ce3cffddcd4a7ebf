"""From a seed to one run: a fleet, its operators, their bad luck, and everyone else."""

import contextlib

import opskit
from opskit.errors import OpskitError
from opskit.remediation import abort, pause, resume
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.cloud import INCURABLE, LATE_GPUS, LATE_MONITOR
from opskit.sandbox.simulated.janitor import HABIT, TIMEOUT
from opskit.sandbox.stories.claims import claim
from tests.simulation.people import finish
from tests.simulation.referee import LOCKS
from tests.simulation.wire import Faults
from tests.simulation.world import LEASE, World

CASES = [
    ("cordon", ""),
    ("uncordon", ""),
    ("drain", ""),
    ("migrate", "holds"),
    ("migrate", "koordinator"),
    ("gpu-reset", "job"),
    ("gpu-reset", "janitor"),
    ("reboot", "csp"),
    ("reboot", "janitor"),
    ("reboot", "manual"),
    ("terminate", "csp"),
    ("terminate", "janitor"),
    ("terminate", "karpenter"),
    ("terminate", "manual"),
    ("end-claim", "karpenter"),
    ("burn-in", ""),
]
TARGETS = ["n1", "n2", "n3"]
_HABITS = [
    {INCURABLE: "yes"},
    {LATE_GPUS: "20"},
    {LATE_MONITOR: "20"},
    {HABIT: "manual"},
    {HABIT: "provider-down"},
    {TIMEOUT: "5"},
]


def run(seed):
    """Returns the referee."""
    with World(seed, budget=1 + seed // len(CASES) % 3) as world:
        Scenario(world, *CASES[seed % len(CASES)]).play()
        return world.referee


class Scenario:
    def __init__(self, world, kind, route):
        self.world, self.random, self.referee = world, world.random, world.referee
        self.kind, self.route = kind, route
        self.told = []
        """Every error that a user was shown."""

    def play(self):
        world, random = self.world, self.random
        self._build_the_fleet()
        self._operator("first", self.kind, self.route, "n1")
        for name in ("second", "third")[: random.choice((0, 0, 1, 1, 2))]:
            kind, route = random.choice([(self.kind, self.route), random.choice(CASES)])
            self._operator(name, kind, route, random.choice(TARGETS))
        for name in ("rescuer", "other rescuer")[: random.choice((0, 1, 1, 2))]:
            world.person(name, self._rescue, self._bad_luck(0.4), self._skew())
        for _ in range(random.choice((0, 0, 1, 2))):
            world.at(random.uniform(0, random.choice((2, 40))), self._rival())
        world.nature.spawn("hands", self._do_manual_steps)
        world.play()
        self._nothing_is_open_unseen()
        world.person("last", self._end_what_is_open)
        world.play()
        self.referee.judge_the_end()

    def _chance(self, chance):
        return self.random.random() < chance

    def _skew(self):
        if skew := self.random.choice((0, 0, 5, -300, 7200, -86400)):
            self.referee.saw("skew")
        return skew

    def _build_the_fleet(self):
        world = self.world
        world.add_node("a-spare", gpus=64 if self._chance(0.9) else 0)
        for name in TARGETS:
            world.add_node(
                name,
                pods=2 if name == "n1" or self._chance(0.3) else 0,
                claimed=self.route == "karpenter" or self._chance(0.1),
                services=self.kind == "gpu-reset",
                annotations=self.random.choice(_HABITS) if self._chance(0.25) else None,
            )
            if self.kind == "end-claim":
                world.admin.create(claim(f"lone-{name}", []))
            if self._chance(0.1):
                world.admin.set_conditions(name, m.xid(name, 119, "GSP", "COMPONENT_RESET"))
        if self._chance(0.15):
            world.admin.create(m.budget("work/pdb", "n1", minAvailable=self.random.choice((1, 2))))
        if self.kind == "uncordon":
            world.admin.patch("Node", "n1", {"spec": {"unschedulable": True}})
        for _ in range(3):
            world.tick()

    def _bad_luck(self, chance):
        random, faults = self.random, Faults(slowest=self.random.choice((0.02, 0.02, 0.2, 1)))
        if self._chance(chance / 2):
            faults.lost_replies = random.choice((0.02, 0.1))
        if self._chance(chance / 3):
            faults.lost_requests, faults.refusals = 0.03, 0.03
        if self._chance(chance / 4):
            start = random.uniform(0, 40)
            faults.outages = ((start, start + random.choice((10, 45, 100))),)
        for fault in (self._crash, self._freeze):
            if self._chance(chance / 2):
                faults.at_write[random.randint(1, 30), random.choice(("before", "after"))] = fault
        return faults

    def _crash(self, process):
        self.referee.saw("crash")
        process.dead = True

    def _freeze(self, process):
        self.referee.saw("pause")
        process.freeze(LEASE * self.random.choice((0.4, 0.9, 2, 8)), self._chance(0.5))

    @contextlib.contextmanager
    def _reading_errors(self):
        try:
            yield
        except OpskitError as error:
            self.told.append(str(error))
            self.referee.require("Unexpected" not in str(error), "A bug", error)

    def _operator(self, name, kind, route, node):
        prefix = "h100-lone-" * (kind == "end-claim")
        options = {"reason": "env=prod", "route": route or None}
        options |= {"overrides": ["foreign-cordon", "wait-for-pdb"]}
        options |= {"gpus": "all"} if kind == "gpu-reset" else {}
        options |= {"reserve": self._chance(0.2)} if kind in ("drain", "reboot") else {}

        def operate(cluster):
            cluster.api.clock.sleep(self.random.choice((0, 0, self.random.uniform(0, 30))))
            with self._reading_errors():
                if self._chance(0.15):
                    self.referee.saw("rollout")
                    nodes = [prefix + each for each in TARGETS]
                    self._see_through(
                        cluster, opskit.plan_rollout(cluster, kind, nodes, **options).start()
                    )
                elif self._chance(0.1):
                    self.told.append(
                        opskit.plan(cluster, kind, prefix + node, **options).submit().id
                    )
                else:
                    self._see_through(
                        cluster, opskit.plan(cluster, kind, prefix + node, **options).start()
                    )

        process = self.world.person(name, operate, self._bad_luck(0.7), self._skew())
        if self._chance(0.1):
            self.world.at(self.random.uniform(0, 40), lambda: self._freeze(process))

    def _see_through(self, cluster, running):
        process = cluster.api.clock
        if self._chance(0.15):
            process.sleep(self.random.uniform(0, self.random.choice((2, 30))))
            running.cancel()
        process.wait_for(lambda: running.done)
        self.told.append(running.wait().message)

    def _rescue(self, cluster):
        for _ in range(3):
            cluster.api.clock.sleep(self.random.uniform(0, 25))
            if not (ids := self.referee.open_records()):
                continue
            id = self.random.choice(ids)
            with self._reading_errors():
                if self._chance(0.6):
                    self._see_through(cluster, resume(cluster, id))
                elif id in self.referee.rollouts and self._chance(0.5):
                    pause(cluster, id)
                else:
                    abort(cluster, id)

    def _rival(self):
        admin, name = self.world.admin, self.random.choice(["n1", *TARGETS])

        def nvsentinel():
            admin.patch("Node", name, {"spec": {"unschedulable": True}})
            meta = {"name": f"nvsentinel-{name}"}
            admin.create({"kind": "RebootNode", "metadata": meta, "spec": {"nodeName": name}})

        def replace():
            admin.delete("Node", name)
            admin.create(m.node(name))

        def trip_the_breaker():
            meta = m.metadata(f"{LOCKS}/circuit-breaker")
            admin.create({"kind": "ConfigMap", "metadata": meta, "data": {"status": "TRIPPED"}})

        self.referee.saw("rival")
        return self.random.choice(
            [
                nvsentinel,
                nvsentinel,
                replace,
                trip_the_breaker,
                lambda: admin.patch("Node", name, {"spec": {"unschedulable": True}}),
                lambda: admin.patch("Node", name, {"spec": {"unschedulable": None}}),
                lambda: admin.delete("Lease", f"{LOCKS}/{name}"),
                lambda: admin.create(m.pod("work/intruder", name, 1)),
                lambda: self.world.node(name) and self.world.cloud.reboot(name),
            ]
        )

    def _do_manual_steps(self):
        asked = set()
        while True:
            self.world.nature.sleep(10)
            for id, journal in self.referee.journals.items():
                if (journal["signal"] or {}).get("outcome") == "manual" and id not in asked:
                    asked.add(id)
                    if (node := self.world.node(journal["node"]["name"])) and self._chance(0.85):
                        self.world.cloud.send(journal["kind"], node)

    def _nothing_is_open_unseen(self):
        """Unless a process has died, someone has been told the id of whatever is left open."""
        if any(process.dead for process in self.world.people):
            return
        told = " ".join(self.told)
        for id in self.referee.open_records():
            rollout = self.referee.journals.get(id, {}).get("rollout")
            self.referee.require(id in told or (rollout and rollout in told), "Open and unseen", id)

    def _end_what_is_open(self, cluster):
        """With no more bad luck, one try at each must be enough."""
        for id in self.referee.open_records():
            if id in self.referee.open_records() and self._chance(0.6):
                try:
                    finish(cluster, resume(cluster, id))
                except OpskitError as error:  # Only a rival's doing may be in the way.
                    refused = self.referee.seen["rival"] and "Will not resume" in str(error)
                    self.referee.require(refused, "An action that cannot be resumed", error)
            if id in self.referee.open_records():  # A rollout may also have paused.
                abort(cluster, id)
        cluster.api.clock.sleep(45)
