"""The parts of a directed run."""

import opskit
from opskit.errors import OpskitError
from opskit.remediation import resume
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
