"""A rollout goes on past nodes that are blocked, have changed or fail."""

import pytest

import opskit
from opskit.errors import NotFound
from opskit.remediation import (
    CORDON,
    DRAIN,
    ActionSpec,
    Done,
    Step,
    Stop,
    pause,
    plan_retry,
)
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.cloud import INCURABLE
from tests.simulation.fleets import fleet, lock, pods, spoil, the_rollout
from tests.simulation.memory_api import Refusal
from tests.simulation.people import (
    Person,
    after,
    at_step,
    finish,
    outcome_of,
    roll,
    signalled,
)
from tests.simulation.referee import LOCKS
from tests.simulation.test_recovery import trip_the_breaker


@pytest.mark.parametrize("deadline", [None, 1000])
def test_a_blocked_node_is_passed_over_and_tried_again(world, deadline):
    nodes = fleet(world, 4, budget=2)
    world.at(8, lambda: lock(world, "m1", seconds=300 if deadline else 60))
    ended, _ = outcome_of(world, roll("reboot", nodes, deadline=deadline))
    assert (ended.state, signalled(world)) == ("succeeded", ["m0", "m2", "m3", "m1"])


def test_a_node_that_stays_blocked_is_skipped_at_the_deadline(world):
    nodes = fleet(world, 2)
    lock(world, "m0")
    plan = outcome_of(world, lambda c: opskit.plan_rollout(c, "reboot", nodes, deadline=300))
    assert (plan.blockers, plan.notes[0].startswith("Held up for now: m0 is locked")) == ((), True)
    ended, table = outcome_of(world, roll("reboot", nodes, deadline=300))
    assert (ended.state, list(table["state"])) == ("incomplete", ["skipped", "succeeded"])
    assert table["why"]["m0"].startswith("It could not begin within 5 min.")
    assert "m0 is locked" in table["why"]["m0"]


def test_a_tripped_breaker_is_not_tried_on_every_node(world):
    at_step(world, "verify", lambda: world.at(0, lambda: trip_the_breaker(world)))
    ended, table = outcome_of(world, roll("reboot", fleet(world, 6)))
    assert (ended.state, "circuit breaker" in ended.message) == ("paused", True)
    assert list(table["state"]).count("waiting") >= 3


@pytest.mark.parametrize(
    ("most", "state", "states"),
    [(0, "failed", "sfnnn"), (1, "failed", "sfsfn"), (2, "incomplete", "sfsfs")],
)
def test_max_failures_decides_when_to_stop(world, most, state, states):
    nodes = fleet(world, 5, budget=3)
    for name in ("m1", "m3"):
        spoil(world, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("opskit.remediation.engine.rollout.WIDEST_WAVE", 1)
        ended, table = outcome_of(world, roll("reboot", nodes, max_failures=most))
    assert (ended.state, "".join(each[0] for each in table["state"])) == (state, states)
    assert ("Failed: m1, m3." in ended.message) is bool(most)


def test_what_is_left_is_retried_in_one_step(world):
    nodes = fleet(world, 4)
    spoil(world, "m0")
    first, _ = outcome_of(world, roll("reboot", nodes, jobs="wait", deadline="2h"))
    world.admin.patch("Node", "m0", {"metadata": {"annotations": {INCURABLE: None}}})
    world.admin.delete("Node", "m3")
    plan = outcome_of(world, lambda cluster: plan_retry(cluster, first.id))
    assert (list(plan.nodes["node"]), plan.reason) == (nodes[:3], "x")
    assert "2 h at most" in plan.terms[0]
    again = outcome_of(world, lambda c: finish(c, plan_retry(c, first.id).start()))
    assert again.message == "3 of 3 nodes done."
    assert isinstance(outcome_of(world, lambda cluster: plan_retry(cluster, again.id)), NotFound)


@pytest.mark.parametrize("how", ["rebooted by someone else", "replaced", "deleted"])
def test_a_node_that_has_changed_is_skipped_and_the_rest_go_on(world, how):
    def change():
        if how.startswith("rebooted"):
            return world.admin.set_status("Node", "m1", {"nodeInfo": {"bootID": "other"}})
        world.admin.delete("Node", "m1")
        return how == "replaced" and world.add_node("m1")

    nodes = fleet(world, 3)
    world.at(10, change)
    ended, table = outcome_of(world, roll("reboot", nodes))
    assert (ended.state, signalled(world)) == ("incomplete", ["m0", "m2"])
    assert table.loc["m1", ["state", "why"]].tolist() == [
        "skipped",
        f"m1 was {how} after the rollout was planned.",
    ]


@pytest.mark.parametrize(("gpus", "state"), [("8", "succeeded"), ("7", "failed")])
def test_anothers_reboot_counts_only_after_the_same_verification(world, gpus, state):
    def reboot():
        left = {m.GPU: gpus}
        status = {"nodeInfo": {"bootID": "other"}, "capacity": left, "allocatable": left}
        world.admin.set_status("Node", "m1", status)

    nodes = fleet(world, 2)
    world.add_job("train", ["m1"])
    world.at(10, reboot)
    _, table = outcome_of(world, roll("reboot", nodes, accept_reboots=True))
    assert (table["state"]["m1"], signalled(world), pods(world, "train")) == (
        state,
        ["m0"],
        ["Running"],
    )
    assert ("only 7 of 8 GPUs" if gpus == "7" else "Someone else had rebooted it") in table["why"][
        "m1"
    ]
    assert world.node("m1").cordoned is (state == "failed")


def test_anothers_reboot_that_leaves_a_fault_does_not_count(world):
    def reboot():
        fault = m.xid("m1", 79, "gone", "RESTART_BM")
        world.admin.set_conditions("m1", fault, nodeInfo={"bootID": "other"})

    nodes = fleet(world, 2)
    world.at(10, reboot)
    _, table = outcome_of(world, roll("reboot", nodes, accept_reboots=True))
    assert (table["state"]["m1"], "XID 79" in table["why"]["m1"]) == ("failed", True)


def test_an_action_that_is_blocked_after_its_signal_is_not_tried_again(world):
    def trip_for_a_while(process):
        trip_the_breaker(world)
        world.at(20, lambda: world.admin.delete("ConfigMap", f"{LOCKS}/circuit-breaker"))

    script = roll("reboot", fleet(world, 1), route="janitor", deadline=600)
    _, table = outcome_of(world, script, after("POST", "rebootnodes", trip_for_a_while))
    assert table.loc["m0", ["state", "tries"]].tolist() == ["blocked", 1]


def test_a_request_that_is_refused_for_one_node_holds_only_that_node_up(world):
    def refuse_its_lease(request):
        if request.plural == "leases" and request.body.get("metadata", {}).get("name") == "m1":
            raise Refusal(403, "admission webhook denied the request: not this one")

    world.server.admit = refuse_its_lease
    _, table = outcome_of(world, roll("reboot", fleet(world, 3), deadline=300))
    assert list(table["state"]) == ["succeeded", "skipped", "succeeded"]
    assert "not this one" in table["why"]["m1"]


@pytest.mark.parametrize("stop", ["pause", "blocked"])
def test_a_teams_own_steps_are_neither_called_off_halfway_nor_repeated(world, monkeypatch, stop):
    def flash(part):
        def step(run):
            run.before_harm()
            if (part, stop) == ("bios", "blocked"):
                raise Stop("The BMC is busy.", "blocked")
            flashed.append(part)
            run.clock.sleep(60)
            return Done()

        return Step(part, part, step)

    flashed, steps = [], (CORDON, DRAIN, flash("bmc"), flash("bios"))
    spec = ActionSpec("flash", "Flash", steps, repair=True)
    monkeypatch.setattr("opskit.remediation.catalog.BUILT_IN", (spec,))
    if stop == "pause":
        Person(world, lambda cluster: pause(cluster, the_rollout(world)), start=20)
    ended, _ = outcome_of(world, roll("flash", fleet(world, 1), jobs="wait"))
    expected = ("succeeded", ["bmc", "bios"]) if stop == "pause" else ("failed", ["bmc"])
    assert (ended.state, flashed) == expected
