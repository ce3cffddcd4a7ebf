"""Which node goes first, and what counts as its success."""

import opskit
from opskit.remediation import pause, rollout_nodes
from tests.simulation.fleets import fleet, lock, pods, spoil, the_rollout
from tests.simulation.people import Person, finish, outcome_of, roll, signalled


def table_at(world, seconds):
    def look(cluster):
        return rollout_nodes(cluster, the_rollout(world)).set_index("node")

    return Person(world, look, start=seconds)


def test_a_canary_that_waits_gives_way_to_a_node_that_has_become_idle(world):
    nodes = fleet(world, 3, budget=1)
    world.add_job("long", ["m0"], seconds=3000)
    world.add_job("short", nodes[1:], seconds=200)
    before, after = table_at(world, 100), table_at(world, 1000)
    ended, _ = outcome_of(world, roll("reboot", nodes, jobs="wait"))
    assert list(before.outcome["why"][1:]) == ["The canary, m0, goes first."] * 2
    assert list(after.outcome["state"]) == ["waiting for jobs", "succeeded", "succeeded"]
    assert (ended.state, pods(world, "long")) == ("succeeded", ["Succeeded"])


def test_it_does_not_give_way_again_and_again_to_one_that_is_held_up(world):
    nodes = fleet(world, 2)
    world.add_job("long", ["m0"], seconds=3000)
    world.add_job("short", ["m1"], seconds=200)
    lock(world, "m1", seconds=4000)
    ended, table = outcome_of(world, roll("reboot", nodes, jobs="wait"))
    assert (ended.state, signalled(world), table["tries"]["m0"]) == ("succeeded", nodes, 2)


def test_a_node_whose_jobs_never_end_is_not_the_canary(world):
    nodes = fleet(world, 2)
    world.add_job("train", nodes)
    plan = outcome_of(
        world, lambda c: opskit.plan_rollout(c, "reboot", ["n1", *nodes], jobs="wait")
    )
    assert list(plan.nodes["node"]) == [*nodes, "n1"]


def test_a_pause_gives_it_back(world):
    nodes = fleet(world, 2)
    world.add_job("train", nodes, seconds=3000)
    Person(world, lambda cluster: pause(cluster, the_rollout(world)), start=100)
    ended, table = outcome_of(world, roll("reboot", nodes, jobs="wait"))
    assert list(table["state"]) == ["waiting"] * 2
    assert f"`opskit resume {ended.id}`" in ended.message


def test_a_failed_canary_is_followed_by_another_and_not_by_a_wave(world):
    nodes = fleet(world, 4)
    spoil(world, "m0")
    _, table = outcome_of(world, roll("reboot", nodes, max_failures=1))
    assert table["finished"]["m1"] <= table["started"]["m2"]


def test_anothers_reboot_is_no_canary(world):
    def script(cluster):
        plan = opskit.plan_rollout(cluster, "reboot", nodes, reason="x", accept_reboots=True)
        world.admin.set_status("Node", "m0", {"nodeInfo": {"bootID": "other"}})
        return finish(cluster, plan.start())

    nodes = fleet(world, 4)
    spoil(world, "m1")
    assert (outcome_of(world, script).state, signalled(world)) == ("failed", ["m1"])
