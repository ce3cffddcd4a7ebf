"""How an action ends when the cluster changes under it, on a virtual clock."""

import pytest

import opskit
from opskit.remediation import rollout_nodes
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.cloud import INCURABLE
from opskit.sandbox.stories.claims import claim
from tests.simulation.people import act, at_step, cancelled_at, finish, outcome_of, without
from tests.simulation.referee import PLUGIN


@pytest.mark.parametrize("when", ["before the start", "after the start"])
def test_a_claim_that_is_replaced_is_not_deleted(world, when):
    def replace_the_claim():
        world.admin.patch("NodeClaim", "h100-k1", {"metadata": {"finalizers": None}})
        world.admin.delete("NodeClaim", "h100-k1")
        world.admin.create(claim("k1", []))

    def script(cluster):
        plan = opskit.plan(cluster, "terminate", "k1", reason="x")
        if when == "before the start":
            replace_the_claim()
        else:
            at_step(world, "drain", replace_the_claim)
        return finish(cluster, plan.start())

    world.add_node("k1", claimed=True)
    assert "claim" in str(outcome_of(world, script))
    assert "deletionTimestamp" not in world.server.get("nodeclaims", "h100-k1")["metadata"]


def test_a_pod_that_arrives_after_the_drain_and_needs_no_consent(world):
    owner = {"apiVersion": "example.com/v1", "kind": "Run", "metadata": {"name": "r", "uid": "r"}}
    light = m.pod("work/light", "n1", ownerReferences=[m.owner(owner)])
    at_step(world, "signal", lambda: world.admin.create(light))
    assert "work/light arrived after the drain" in outcome_of(world, act("reboot")).message
    assert not world.referee.signals


def test_a_node_that_boots_and_is_not_ready_is_not_verified(world):
    def boot_badly():
        not_ready = m.condition("Ready", "False")
        world.admin.set_conditions("n1", not_ready, nodeInfo={"bootID": "new"})

    at_step(world, "verify", boot_badly)
    ended = outcome_of(world, act("reboot", route="manual"))
    assert (ended.state, "the node is not Ready" in ended.message) == ("failed", True)


def test_a_fault_that_returns_during_the_soak_fails_it(world):
    def fault():
        world.admin.set_conditions("n1", m.xid("n1", 79, "gone", "RESTART_BM"))

    at_step(world, "soak", lambda: world.at(40, fault))
    ended = outcome_of(world, act("reboot"), soak=60)
    assert (ended.state, world.node("n1").cordoned) == ("failed", True)


def test_a_cordon_that_someone_lifted_and_set_again_is_theirs(world):
    def lift_and_set():
        for value in (None, True):
            world.admin.patch("Node", "n1", {"spec": {"unschedulable": value}})

    at_step(world, "verify", lift_and_set)
    assert "n1 is cordoned" in outcome_of(world, act("reboot")).message
    assert world.node("n1").cordoned


def test_a_label_that_someone_changes_in_mid_reset_is_theirs(world):
    upgrade = {"metadata": {"labels": {PLUGIN: "paused-for-driver-upgrade"}}}
    world.add_node("g1", services=True)
    at_step(world, "reset", lambda: world.admin.patch("Node", "g1", upgrade))
    outcome_of(world, act("gpu-reset", "g1", gpus="all", route="job"))
    assert world.node("g1").labels[PLUGIN] == "paused-for-driver-upgrade"


def test_a_reset_job_that_has_not_begun_is_deleted_by_a_cancel(world):
    world.add_node("g1")
    without(world, "ControllerManager")
    ended = outcome_of(world, cancelled_at("reset", "gpu-reset", "g1", gpus="all", route="job"))
    assert ("has been deleted" in ended.message, world.server.all("jobs")) == (True, [])


def test_a_cancel_deletes_the_migrations_that_have_not_begun(world):
    without(world, "Descheduler")
    ended = outcome_of(world, cancelled_at("move", "migrate", route="koordinator"))
    assert ended.step("withdraw").note == "Deleted 2 jobs"
    assert world.server.all("podmigrationjobs") == []


def test_a_cancel_after_the_signal_keeps_the_cordon_and_says_so(world):
    ended = outcome_of(world, cancelled_at("verify", "reboot"))
    assert "cannot be taken back" in ended.message
    assert ("n1 is cordoned" in ended.message, world.node("n1").cordoned) == (True, True)


def test_a_rollout_spares_a_node_that_rebooted_since_its_preview(world):
    def script(cluster):
        plan = opskit.plan_rollout(cluster, "reboot", ["n1", "a-spare"], reason="x")
        world.admin.set_status("Node", "a-spare", {"nodeInfo": {"bootID": "other"}})
        return finish(cluster, plan.start()), rollout_nodes(cluster, plan.id)

    world.add_node("a-0", gpus=64)  # For the pods of n1.
    rollout, nodes = outcome_of(world, script)
    assert (rollout.state, list(nodes["state"])) == ("incomplete", ["succeeded", "skipped"])
    assert "a-spare was rebooted" in nodes["why"][1]


def test_a_rollout_stops_at_a_failure_and_reports_each_node(world):
    def script(cluster):
        plan = opskit.plan_rollout(cluster, "reboot", ["n1", "bad", "last"], reason="x")
        running = plan.start()
        cluster.api.clock.sleep(10)
        return rollout_nodes(cluster, plan.id), finish(cluster, running), plan.id

    world.referee.budget = 1
    world.add_node("bad", annotations={INCURABLE: "yes"})
    world.add_node("last")
    world.admin.set_conditions("bad", m.xid("bad", 79, "gone", "RESTART_BM"))
    early, rollout, id = outcome_of(world, script)
    assert list(early["state"]) == ["running", "waiting", "waiting"]
    assert (rollout.state, "Left cordoned: bad." in rollout.message) == ("failed", True)
    nodes = outcome_of(world, lambda cluster: rollout_nodes(cluster, id))
    assert list(nodes["state"]) == ["succeeded", "failed", "not begun"]
    assert "the node is not healthy" in nodes["why"][1]
    assert nodes["started"][0] < nodes["finished"][0] <= nodes["started"][1]


def test_a_cancel_just_before_the_first_eviction_says_that_there_was_none(world):
    def script(cluster):
        def cancel(record):
            if record.step("drain").started:
                world.server.listeners.append(lambda *_: running.cancel())

        running = opskit.plan(cluster, "drain", "n1", reason="x").start(cancel)
        return finish(cluster, running)

    ended = outcome_of(world, script)
    assert (len(ended.details.evicting), len(world.api.pods_on("n1"))) == (2, 2)
    assert "No pod was evicted. n1 is not cordoned" in ended.message
