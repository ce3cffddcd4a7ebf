"""The parts of a directed run."""

import opskit
from opskit.errors import OpskitError
from opskit.remediation import resume, rollout_nodes
from opskit.remediation.engine.records import find
from tests.simulation.wire import Faults


class Person:
    """`outcome` is what the script returned, or the error that it raised."""

    def __init__(self, world, script, faults=None, start=0, **options):
        def play(cluster):
            cluster.api.clock.sleep(start)
            try:
                self.outcome = script(cluster)
            except OpskitError as error:
                self.outcome = error

        self.outcome = None
        self.process = world.person(f"sre-{len(world.people)}", play, faults, **options)


def finish(cluster, running):
    cluster.api.clock.wait_for(lambda: running.done)
    return running.wait()


def act(kind, node="n1", **options):
    return lambda c: finish(c, opskit.plan(c, kind, node, reason="x", **options).start())


def the_action(world):
    return next(iter(world.referee.journals))


def take_over(world):
    return lambda cluster: finish(cluster, resume(cluster, the_action(world)))


def die(process):
    process.dead = True


def before(method, plural, happen):
    """At the first such write, between the fence and the server."""
    return Faults(at_first={(method, plural, "before"): happen})


def after(method, plural, happen):
    """Between the server and its reply."""
    return Faults(at_first={(method, plural, "after"): happen})


def at_step(world, name, happen):
    """Once, as soon as the journal says that this step has begun."""

    def look(*_):
        steps = (step for each in world.referee.journals.values() for step in each["steps"])
        if any(step["name"] == name and "started" in step for step in steps):
            world.server.listeners.remove(look)
            happen()

    world.server.listeners.append(look)


def cancelled_at(step, kind, node="n1", **options):
    def script(cluster):
        running = opskit.plan(cluster, kind, node, reason="x", **options).start()
        cluster.api.clock.wait_for(lambda: running.record.step(step).started)
        running.cancel()
        return finish(cluster, running)

    return script


def outcome_of(world, script, faults=None, **timeouts):
    person = Person(world, script, faults, **timeouts)
    world.play()
    return person.outcome


def without(world, controller):
    world.controllers = [c for c in world.controllers if type(c).__name__ != controller]


def submit(kind, node="n1", **options):
    return lambda cluster: opskit.plan(cluster, kind, node, reason="x", **options).submit()


def die_at_the_intent(world, script):
    """After it is stored, and before anything is sent."""

    def kill(*_):
        if any(each["signal"] for each in world.referee.journals.values()):
            die(person.process)

    person = Person(world, script)
    world.server.listeners.append(kill)
    world.play()


def roll(kind, nodes, **options):
    """The script gives the rollout's last record, and the table of its nodes by name."""

    def script(cluster):
        plan = opskit.plan_rollout(cluster, kind, nodes, reason="x", **options)
        ended = finish(cluster, plan.start())
        return ended, rollout_nodes(cluster, plan.id).set_index("node")

    return script


def detach(kind, nodes="n1", **options):
    planner = opskit.plan if isinstance(nodes, str) else opskit.plan_rollout
    return lambda cluster: planner(cluster, kind, nodes, reason="x", detach=True, **options).run()


def stored(world, id):
    return (world.referee.rollouts | world.referee.journals)[id]


def until(world, condition, seconds=5000):
    outcome_of(world, lambda cluster: cluster.api.clock.wait_for(condition, seconds))
    assert condition()


def ending_of(world, record):
    """Wait for it to end or to pause, and read it as a user would."""
    until(world, lambda: stored(world, record.id)["state"] != "running")
    return outcome_of(world, lambda cluster: find(cluster, record.id))


def pass_time(world, seconds):
    outcome_of(world, lambda cluster: cluster.api.clock.sleep(seconds))


def signalled(world):
    """The nodes, in the order in which they were."""
    return [world.referee.journals[id]["node"]["name"] for id in world.referee.signals.elements()]
