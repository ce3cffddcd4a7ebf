"""What takes minutes, or an exact moment, on a virtual clock."""

from datetime import UTC, datetime

import pytest

import opskit
from opskit.errors import ActionFailed, ActionRefused
from opskit.remediation import abort, resume
from opskit.sandbox import manifests as m
from tests.simulation.people import (
    Person,
    act,
    after,
    before,
    die,
    finish,
    outcome_of,
    take_over,
    the_action,
)
from tests.simulation.referee import LOCKS, PLUGIN
from tests.simulation.scheduler import EPOCH
from tests.simulation.wire import Faults
from tests.simulation.world import LEASE, TIMEOUTS


def test_outages_are_counted_one_by_one(world):
    """Together they outlast `api_outage`, within one step."""
    brief = TIMEOUTS["api_outage"] - 20
    outages = tuple((start, start + brief) for start in (20, 100, 180))
    sre = Person(world, act("reboot", route="manual"), Faults(outages=outages), manual=600)
    world.at(260, lambda: world.cloud.reboot("n1"))
    world.play()
    assert sre.outcome.state == "succeeded"


def test_a_long_outage_leaves_the_action_open_and_says_what_is_left(world):
    sre = Person(world, act("reboot"), Faults(outages=((15, 200),)))
    rescuer = Person(world, take_over(world), start=210)
    world.play()
    assert isinstance(sre.outcome, ActionFailed)
    for words in ("Evicted 2 pods", "n1 is cordoned", "may still happen", "opskit resume"):
        assert words in str(sre.outcome)
    assert rescuer.outcome.state == "succeeded"


@pytest.mark.parametrize("skew", [-86400, -600, 600, 86400])
def test_a_skewed_clock_changes_no_decision(world, skew):
    def look(cluster):
        state = opskit.actions(cluster).state[0]
        with pytest.raises(ActionRefused, match="is alive"):
            resume(cluster, the_action(world))
        return state

    sre = Person(world, act("reboot", reserve=True), skew=skew)
    viewer = Person(world, look, start=10, skew=-skew)
    world.play()
    assert (sre.outcome.state, viewer.outcome) == ("succeeded", "running")
    # A verdict compares these with the times of pods.
    times = [sre.outcome.start_time, *sre.outcome.evicted.values(), sre.outcome.completion_time]
    start = datetime.fromtimestamp(EPOCH, UTC)
    assert all(-2 < (each - start).total_seconds() < world.scheduler.now + 2 for each in times)


def test_a_resume_does_not_renew_a_deadline(world):
    sre = Person(world, act("reboot", route="manual"), manual=300)
    world.at(200, lambda: die(sre.process))
    rescuer = Person(world, take_over(world), start=210, manual=300)
    world.play()
    assert "not confirmed after 5 min" in rescuer.outcome.message
    assert world.scheduler.now < 340


def test_a_lost_reply_to_the_last_write_does_not_reopen_the_action(world):
    def lose_the_reply(_plural, _old, _new):
        if world.referee.journals and not world.referee.open_records() and not faults.outages:
            faults.lost_replies = 1
            faults.outages = ((world.scheduler.now, world.scheduler.now + LEASE),)
            world.at(1, lambda: setattr(faults, "lost_replies", 0))

    faults = Faults()
    world.server.listeners.append(lose_the_reply)
    sre = Person(world, act("cordon"), faults)
    world.play()
    assert (sre.outcome.state, world.referee.seen["lost reply"]) == ("succeeded", 1)
    assert world.referee.breaches == []


@pytest.mark.parametrize("lid_closed", [False, True])
def test_a_runner_that_slept_through_a_takeover_evicts_nothing_more(world, lid_closed):
    faults = after("POST", "pods", lambda process: process.freeze(4 * LEASE, lid_closed))
    sre = Person(world, act("drain"), faults)
    Person(world, lambda cluster: abort(cluster, the_action(world)), start=10)
    world.play()
    assert "taken over" in str(sre.outcome)
    assert len(world.api.pods_on("n1")) == 1


def test_a_cordon_that_was_frozen_on_its_way_does_not_land_after_an_abort(world):
    Person(world, act("drain"), before("PATCH", "nodes", lambda p: p.freeze(4 * LEASE)))
    Person(world, lambda cluster: abort(cluster, the_action(world)), start=10)
    version = []
    world.at(3 * LEASE, lambda: version.append(world.node("n1").metadata.resource_version))
    world.play()
    assert [world.node("n1").metadata.resource_version] == version


@pytest.mark.parametrize("refused", [False, True])
def test_a_lease_that_lands_after_an_abort_is_removed(world, refused):
    sre = Person(world, act("drain"), before("POST", "leases", lambda p: p.freeze(4 * LEASE)))
    Person(world, lambda cluster: abort(cluster, the_action(world)), start=10)
    if refused:
        world.at(60, lambda: world.cloud.reboot("n1"))
    world.play()
    assert "taken over" in str(sre.outcome)
    assert world.server.all("leases") == []


def test_a_lease_that_outlives_its_action_stops_no_later_one(world):
    """Its runner froze on the way to it, woke after an abort, and then died."""
    faults = before("POST", "leases", lambda p: p.freeze(4 * LEASE))
    faults.at_first["POST", "leases", "after"] = die
    Person(world, act("drain"), faults)
    Person(world, lambda cluster: abort(cluster, the_action(world)), start=10)
    world.play()
    assert world.server.all("leases")
    later = Person(world, act("drain"))
    world.play()
    assert (later.outcome.state, world.server.all("leases")) == ("succeeded", [])


@pytest.mark.parametrize("lid_closed", [False, True])
def test_checks_that_a_pause_has_made_old_are_made_again(world, lid_closed):
    def pause_once_the_intent_is_stored(_plural, _old, _new):
        intended = any(each["signal"] for each in world.referee.journals.values())
        if intended and not sre.process.frozen_until:
            sre.process.freeze(10 * LEASE, lid_closed)
            world.at(LEASE, lambda: world.admin.create(m.pod("work/new-job", "n1", 8)))

    world.server.listeners.append(pause_once_the_intent_is_stored)
    sre = Person(world, act("reboot"))
    world.play()
    assert (sre.outcome.state, sre.outcome.signal) == ("blocked", None)
    assert not world.referee.signals


def test_a_rollout_follows_a_node_that_someone_took_over(world):
    def roll(cluster):
        return finish(cluster, opskit.plan_rollout(cluster, "reboot", ["n1"], reason="x").start())

    sre = Person(world, roll)
    world.at(10, lambda: sre.process.freeze(3 * LEASE))
    Person(world, take_over(world), start=15)
    world.play()
    assert (sre.outcome.state, world.referee.seen["takeover"]) == ("succeeded", 1)


def test_starts_at_one_moment_do_not_breach_the_budget(world):
    world.referee.budget = 2
    nodes = [world.add_node(f"m{number}") for number in range(5)]
    Person(world, act("reboot"))  # So that the ledger exists.
    world.play()
    people = [Person(world, act("cordon", node), Faults(slowest=0.002)) for node in nodes]
    world.play()
    assert sum(not isinstance(each.outcome, ActionRefused) for each in people) == 2


def test_a_lease_that_appears_at_the_last_moment_is_left_alone(world):
    theirs = {"kind": "Lease", "metadata": m.metadata(f"{LOCKS}/n1")}
    sre = Person(
        world, act("drain"), before("POST", "leases", lambda _: world.admin.create(theirs))
    )
    world.play()
    assert sre.outcome.codes == {"locked"}
    assert "ownerReferences" not in world.server.get("leases", "n1", LOCKS)["metadata"]


def test_a_start_takes_the_lease_before_it_returns(world):
    Person(world, lambda cluster: opskit.plan(cluster, "drain", "n1", reason="x").submit())
    world.play()
    assert world.server.get("leases", "n1", LOCKS)


def test_a_request_that_ran_and_was_deleted_is_not_made_again(world):
    Person(world, act("reboot", route="janitor"), after("POST", "rebootnodes", die))
    world.play()
    world.admin.delete("RebootNode", the_action(world))
    rescuer = Person(world, take_over(world))
    world.play()
    assert "will not be sent again" in rescuer.outcome.message


def _outage(world, faults, seconds):
    faults.outages = ((world.scheduler.now, world.scheduler.now + seconds),)


RESET = act("gpu-reset", gpus="all", route="job")


def test_a_request_that_a_brief_outage_swallowed_is_made_again(world):
    faults = before("POST", "jobs", lambda _: _outage(world, faults, 10))
    assert outcome_of(world, RESET, faults).state == "succeeded"


@pytest.mark.parametrize("services", [True, False])
def test_a_lost_reset_keeps_the_cordon_unless_the_gpus_are_seen_healthy(world, services):
    world.add_node("g1", services=services)
    Person(world, act("gpu-reset", "g1", gpus="all", route="job"), before("POST", "jobs", die))
    world.play()
    ended = outcome_of(world, take_over(world))
    assert (ended.state, world.node("g1").cordoned) == ("failed", services)
    assert ("opskit act uncordon g1" in ended.message) is services
    assert world.node("g1").labels.get(PLUGIN, "true") == "true"


def test_a_first_try_that_lands_just_before_the_second_is_no_refusal(world):
    def land(_):
        request = {"metadata": {"name": the_action(world)}, "spec": {"nodeName": "n1"}}
        world.admin.create({"kind": "RebootNode", **request})

    def hold_up_the_first(_):
        _outage(world, faults, 10)
        faults.at_first["POST", "rebootnodes", "before"] = land

    faults = before("POST", "rebootnodes", hold_up_the_first)
    assert outcome_of(world, act("reboot", route="janitor"), faults).state == "succeeded"


def test_a_request_is_not_made_again_once_it_could_have_run_and_gone(world):
    def lose_the_reply(_):
        _outage(world, faults, 50)
        faults.lost_replies = 1
        world.at(1, lambda: setattr(faults, "lost_replies", 0))
        world.at(40, lambda: world.admin.delete("Job", f"{LOCKS}/{the_action(world)}"))

    faults = after("POST", "jobs", lose_the_reply)
    assert "will not be sent again" in outcome_of(world, RESET, faults).message
    assert world.referee.signals.total() == 1


def test_a_request_is_not_made_again_on_a_node_that_is_back_in_service(world):
    def uncordon_unseen(_):
        _outage(world, faults, 10)
        world.admin.patch("Node", "n1", {"spec": {"unschedulable": None}})

    faults = before("POST", "jobs", uncordon_unseen)
    assert outcome_of(world, RESET, faults).state == "cancelled"
    assert not world.referee.signals


def test_a_dead_wave_is_aborted_side_by_side(world):
    def roll(cluster):
        nodes = [world.add_node(f"m{number}") for number in range(6)]
        opskit.plan_rollout(cluster, "reboot", nodes, reason="x", route="manual").start()
        world.at(20, lambda: world.cloud.reboot("m0"))
        cluster.api.clock.wait_for(lambda: len(world.referee.journals) == len(nodes))
        cluster.api.clock.sleep(10)
        die(cluster.api.clock)

    outcome_of(world, roll)
    (rollout,), began = world.referee.rollouts, world.scheduler.now
    assert outcome_of(world, lambda cluster: abort(cluster, rollout)).state == "cancelled"
    assert world.scheduler.now - began < 3 * LEASE


@pytest.mark.parametrize(
    ("script", "plural"),
    [
        (act("migrate", route="holds"), "reservations"),
        (act("migrate", route="koordinator"), "podmigrationjobs"),
        (act("reboot", route="janitor"), "rebootnodes"),
        (RESET, "jobs"),
    ],
)
@pytest.mark.parametrize("lid_closed", [False, True])
def test_an_object_that_lands_after_an_abort_is_deleted(world, script, plural, lid_closed):
    sre = Person(world, script, before("POST", plural, lambda p: p.freeze(8 * LEASE, lid_closed)))
    Person(world, lambda cluster: abort(cluster, the_action(world)), start=30)
    world.play()
    assert ("is now deleted" in str(sre.outcome), world.server.all(plural)) == (True, [])


def test_an_object_that_clean_up_has_kept_is_not_deleted_on_waking(world):
    sre = Person(world, RESET, after("POST", "jobs", lambda p: p.freeze(8 * LEASE)))
    Person(world, take_over(world), start=30)
    world.play()
    assert ("taken over" in str(sre.outcome), len(world.server.all("jobs"))) == (True, 1)
