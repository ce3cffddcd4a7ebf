"""From a seed to one run with runners, approvers, burn-ins and jobs that come and go."""

import opskit
from opskit.config import Approval
from opskit.remediation import abort, pause, resume, review
from opskit.remediation.engine import approval
from opskit.remediation.engine.records import find
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.burn_ins import HABIT
from tests.simulation.referee import LOCKS
from tests.simulation.scenario import TARGETS, Scenario
from tests.simulation.world import World

KINDS = [
    ("reboot", "csp"),
    ("reboot", "janitor"),
    ("gpu-reset", "job"),
    ("drain", ""),
    ("burn-in", ""),
]
_NODES = [*TARGETS, "n4"]
_LONGEST = 3000


def run(seed):
    """Returns the referee."""
    with World(seed, budget=1 + seed // len(KINDS) % 3) as world:
        Unattended(world, *KINDS[seed % len(KINDS)]).play()
        return world.referee


class Unattended(Scenario):
    def play(self):
        world, random = self.world, self.random
        self._build_the_fleet()
        self._add_jobs()
        if self._chance(0.4):
            world.settings["approval"] = Approval(kinds=(self.kind,), wait=200)
            self.referee.needs_approval = lambda record: record["kind"] == self.kind
            world.person("approver", self._approve, self._bad_luck(0.3), self._skew())
        self._start_runners()
        # The runner's rules must hold though the submitter's settings have none.
        lax = {"approval": Approval()} if self._chance(0.5) else {}
        world.person(
            "submitter", self._submitter(bool(lax)), self._bad_luck(0.3), settings=lax, jobs=60
        )
        if self._chance(0.3):
            world.person("rescuer", self._interfere, self._bad_luck(0.3), self._skew())
        for _ in range(random.choice((0, 0, 1, 2))):
            world.at(random.uniform(0, 120), self._rival())
        world.play()
        self._let_a_sound_runner_finish()
        world.person("last", self._abort_what_is_open)
        world.play()
        self.referee.judge_the_end()

    def _add_jobs(self):
        world, random = self.world, self.random
        world.add_node("n4")
        world.add_node("good")
        for name in _NODES:
            if self._chance(0.15):
                habit = {HABIT: random.choice(("fail", "hang", "no-image", "no-tool"))}
                world.admin.patch("Node", name, {"metadata": {"annotations": habit}})

        def arrive(number):
            free = [name for name in _NODES if (node := world.node(name)) and not node.cordoned]
            nodes = random.sample(free, min(len(free), random.choice((1, 2))))
            world.add_job(f"job{number}", nodes, random.choice((5, 30, 90, 400)))

        for number in range(4):
            world.at(
                random.choice((0, random.uniform(0, 150))), lambda number=number: arrive(number)
            )

    def _start_runners(self):
        world, random = self.world, self.random
        for _ in range(random.choice((0, 1, 2, 2, 2))):
            runner = world.runner(
                self._bad_luck(0.7), skew=self._skew(), lag=random.choice((0, 2, 20))
            )
            mishaps = {"handover": runner.leave, "killed runner": lambda r=runner: self._crash(r)}
            name = random.choice([None, *mishaps])
            if name:
                world.at(
                    random.uniform(0, 120),
                    lambda n=name, do=mishaps[name]: (self.referee.saw(n), do()),
                )

    def _submitter(self, must_detach):
        random, kind = self.random, self.kind
        options = {"reason": "x", "route": self.route or None, "overrides": ["wait-for-pdb"]}
        options |= {"gpus": "all"} if kind == "gpu-reset" else {}
        options |= {"detach": must_detach or self._chance(0.8)}
        options |= {"jobs": random.choice((None, "wait", "wait", "evict"))}
        if kind == "burn-in" or (kind != "drain" and self._chance(0.4)):
            options |= random.choice(({"burn_in": "dcgm"}, {"burn_in": "nccl", "peer": "good"}))
        rolling = {"max_failures": random.choice((0, 0, 2)), "accept_reboots": kind == "reboot"}
        rolling |= {"window": "00:00-00:02 UTC;00:05-23:00 UTC"} if self._chance(0.2) else {}

        def submit(cluster):
            cluster.api.clock.sleep(random.uniform(1, 10))
            with self._reading_errors():
                if self._chance(0.6):
                    plan = opskit.plan_rollout(cluster, kind, _NODES, **options, **rolling)
                else:
                    plan = opskit.plan(cluster, kind, random.choice(_NODES), **options)
                running = plan.start()
                cluster.api.clock.wait_for(lambda: running.done)
                running.wait()

        return submit

    def _requests(self):
        records = self.referee.rollouts | self.referee.journals
        return [id for id in self.referee.open_records() if not records[id]["rollout"]]

    def _approve(self, cluster):
        for _ in range(6):
            cluster.api.clock.sleep(self.random.uniform(0, 25))
            for id in self._requests():
                with self._reading_errors():
                    if self._chance(0.3):
                        self._approve_as_its_requester(cluster, id)
                    else:
                        review(cluster, id).approve()
                        self.referee.saw("approval")

    def _approve_as_its_requester(self, cluster, id):
        """No admission policy is here to refuse it."""
        record = find(cluster, id)
        if not (self.referee.rollouts | self.referee.journals)[id]["approver"]:
            forged = {
                approval.APPROVED_BY: record.user,
                approval.APPROVED_PLAN: approval.digest(record),
                approval.APPROVED_AT: m.at(self.world.nature.now()),
            }
            self.world.admin.patch(
                "ConfigMap", f"{LOCKS}/{id}", {"metadata": {"annotations": forged}}
            )
            self.referee.saw("own approval")

    def _interfere(self, cluster):
        for _ in range(3):
            cluster.api.clock.sleep(self.random.uniform(0, 60))
            if not (ids := self.referee.open_records()):
                continue
            id = self.random.choice(ids)
            with self._reading_errors():
                if id in self.referee.rollouts and self._chance(0.5):
                    pause(cluster, id)
                elif self._chance(0.6):
                    running = resume(cluster, id, detach=self._chance(0.5))
                    cluster.api.clock.wait_for(lambda: running.done)  # noqa: B023
                else:
                    abort(cluster, id)

    def _is_left_to_a_runner(self):
        records = self.referee.rollouts | self.referee.journals
        waiting = (records[id] for id in self._requests())
        return [r["id"] for r in waiting if "handover" in r["details"] and r["state"] == "running"]

    def _let_a_sound_runner_finish(self):
        """Whatever became of the others, it ends all that was left to them."""
        world = self.world
        world.runner()

        def wait(cluster):
            cluster.api.clock.wait_for(lambda: not self._is_left_to_a_runner(), _LONGEST)
            left = self._is_left_to_a_runner()
            self.referee.require(not left, "A runner left its work unfinished", left)
            for runner in world.runners:
                runner.leave()
            cluster.api.clock.wait_for(lambda: not any(each.busy for each in world.runners))

        world.person("observer", wait)
        world.play()

    def _abort_what_is_open(self, cluster):
        for id in self.referee.open_records():
            if id in self.referee.open_records():
                abort(cluster, id)
        cluster.api.clock.sleep(45)
