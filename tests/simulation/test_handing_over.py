"""The moments at which an action passes out of one process's hands, each tried in turn."""

import contextlib

import pytest

from opskit.errors import Unreachable
from opskit.model.journal import Journal
from opskit.model.journal_encoding import read_stored
from opskit.remediation import abort
from opskit.remediation.engine.lock import NodeLock
from opskit.remediation.engine.owned import Lost, Owned
from opskit.remediation.engine.records import locate
from tests.simulation.people import Person, act, before, outcome_of, submit, the_action
from tests.simulation.wire import Faults

_WRITES_OF_AN_ABORT = 8


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("write", range(1, _WRITES_OF_AN_ABORT + 1))
def test_a_lease_that_lands_during_an_abort_is_removed(world, write, when):
    was_open = []

    def hold_it_up(process):
        process.wait_for(lambda: was_open)

    def let_it_land(process):
        was_open.append(bool(world.referee.open_records()))
        process.wait_for(lambda: not sre.process.busy)

    sre = Person(world, act("drain"), before("POST", "leases", hold_it_up))
    faults = Faults(at_write={(write, when): let_it_land})
    Person(world, lambda cluster: abort(cluster, the_action(world)), faults, start=10)
    world.play()
    assert was_open == [(write, when) != (_WRITES_OF_AN_ABORT, "after")], "Count the writes again"
    assert (world.referee.open_records(), world.server.all("leases")) == ([], [])


@pytest.mark.parametrize("reply", ["late", "lost"])
def test_no_write_begins_once_letting_go_may_have_landed(world, reply):
    """Anyone may claim the action from then on, and the heartbeat's thread is still running."""
    faults, stopped = Faults(), []

    def let_go(cluster):
        seen = locate(cluster, the_action(world))
        owned = Owned.claim(cluster, seen, read_stored(Journal, seen))
        owned.beat()
        lock = NodeLock(cluster.api.fenced(owned.fence, lambda: None), owned)

        def renew():
            try:
                lock.renew()
            except Lost:
                stopped.append(True)

        def hold_up_the_reply(process):
            process.spawn("heartbeat", renew)
            process.sleep(1)

        def lose_the_reply(_):
            raise ConnectionError("the reply was lost")

        fault = hold_up_the_reply if reply == "late" else lose_the_reply
        faults.at_first["PATCH", "configmaps", "after"] = fault
        with contextlib.suppress(Unreachable):
            owned.let_go()
        if reply == "lost":
            renew()

    outcome_of(world, submit("drain"))
    outcome_of(world, let_go, faults)
    assert (stopped, world.referee.breaches) == ([True], [])
