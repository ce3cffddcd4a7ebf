"""A rollout waits for jobs or evicts them, steers work away, and keeps its budgets."""

from datetime import timedelta

import pytest

import opskit
from opskit.config import Guards
from opskit.remediation import (
    abort,
    pause,
    resume,
    rollout_nodes,
)
from opskit.sandbox import manifests as m
from tests.simulation.fleets import fleet, pods, spoil, tainted, the_rollout
from tests.simulation.memory_api import Refusal
from tests.simulation.people import (
    Person,
    act,
    at_step,
    finish,
    outcome_of,
    roll,
    signalled,
)
from tests.simulation.referee import LOCKS
from tests.simulation.wire import Faults


def test_waiting_evicts_no_job_and_takes_idle_nodes_first(world):
    nodes = fleet(world, 4, budget=2)
    world.add_job("train", nodes[:2], seconds=400)
    ended, _ = outcome_of(world, roll("reboot", nodes, jobs="wait"))
    assert (ended.state, pods(world, "train")) == ("succeeded", ["Succeeded"] * 2)
    assert (signalled(world)[:2], world.referee.most_out) == (["m2", "m3"], 2)
    assert tainted(world) == []


def test_the_preview_says_what_is_waited_for(world):
    nodes = fleet(world, 2)
    world.add_job("train", nodes[:1])
    plan = outcome_of(
        world, lambda c: opskit.plan_rollout(c, "reboot", ["n1", *nodes], jobs="wait")
    )
    assert (
        plan.cost == "Waits for 2 jobs (work/n1, work/train). No pod is evicted and no job is lost."
    )
    assert "Terms: No job is evicted. A node is cordoned until its jobs finish" in repr(plan)
    assert "work/n1 will not finish by itself" in repr(plan)
    assert plan.nodes[["node", "turn", "awaited"]].values.tolist()[0] == ["m1", "canary", 0]


def test_a_waiting_node_counts_against_the_budget_and_says_what_it_waits_for(world):
    def look(cluster):
        table = rollout_nodes(cluster, the_rollout(world)).set_index("node")
        return table, opskit.plan(cluster, "cordon", "a-spare").blockers

    nodes = fleet(world, 3, budget=1)
    world.add_job("a", ["m1"], seconds=600)
    world.add_job("b", ["m2"], seconds=600)
    Person(world, roll("reboot", nodes, jobs="wait", deadline="1h"))
    onlooker = Person(world, look, start=300)
    world.play()
    table, (blocker,) = onlooker.outcome
    assert list(table["state"]) == ["succeeded", "waiting for jobs", "waiting"]
    assert table["why"]["m1"].startswith("Waiting for work/a, until 2026-01-01 01:00:")
    assert blocker.code == "budget"


def test_one_long_job_does_not_hold_up_the_rest(world):
    nodes = fleet(world, 6, budget=2)
    world.add_job("long", ["m1"], seconds=3000)
    for name in nodes[2:]:
        world.add_job(f"short-{name}", [name], seconds=100)
    outcome_of(world, roll("reboot", nodes, jobs="wait"))
    assert signalled(world) == ["m0", *nodes[2:], "m1"]


@pytest.mark.parametrize(("lasts", "state", "tries"), [(200, "succeeded", 2), (None, "skipped", 3)])
def test_past_the_deadline_a_node_is_given_back_and_tried_again(world, lasts, state, tries):
    world.add_job("train", fleet(world, 1), seconds=lasts)
    ended, table = outcome_of(world, roll("reboot", ["m0"], jobs="wait", deadline=120))
    assert (table["state"]["m0"], table["tries"]["m0"]) == (state, tries)
    assert (world.node("m0").cordoned, len(pods(world, "train")), tainted(world)) == (False, 1, [])
    if lasts is None:
        assert (ended.state, "Skipped: m0. It was tried 3 times" in ended.message) == (
            "incomplete",
            True,
        )


def test_one_node_can_wait_too(world):
    world.add_job("train", fleet(world, 1))
    ended = outcome_of(world, act("reboot", "m0", jobs="wait", deadline=timedelta(minutes=5)))
    assert (ended.state, world.node("m0").cordoned, signalled(world)) == ("blocked", False, [])
    assert "work/train had not finished after 5 min, and was left running" in ended.message


def test_a_job_that_slips_in_after_the_wait_is_not_evicted(world):
    def plan_then_act(cluster):
        plan = opskit.plan(cluster, "reboot", "m0", reason="x", jobs="wait")
        return finish(cluster, plan.start())

    def come_back():  # As a pod does that is reported finished by mistake.
        world.admin.set_status("Pod", "work/train-m0", m.running())

    world.add_job("train", fleet(world, 1), seconds=20)
    at_step(world, "drain", lambda: world.at(0, come_back))
    ended = outcome_of(world, plan_then_act)
    assert (ended.state, pods(world, "train"), signalled(world)) == ("blocked", ["Running"], [])
    assert not world.node("m0").cordoned


def test_a_jobs_nodes_go_together_so_that_it_is_interrupted_once(world):
    nodes = fleet(world, 7, budget=3)
    world.add_job("big", ["m1", "m3", "m5"])
    world.add_job("pair", ["m2", "m4"])
    _, table = outcome_of(world, roll("reboot", nodes, jobs="evict"))
    for job in (["m1", "m3", "m5"], ["m2", "m4"]):
        assert table["started"][job].max() - table["started"][job].min() < timedelta(seconds=5)
    assert (set(table["state"]), world.referee.most_out) == ({"succeeded"}, 3)


def test_a_job_that_no_budget_fits_is_taken_in_parts(world):
    nodes = fleet(world, 5, budget=2)
    world.add_job("big", nodes)
    assert outcome_of(world, roll("reboot", nodes, jobs="evict"))[0].state == "succeeded"


@pytest.mark.parametrize(("jobs", "state"), [(None, "paused"), ("evict", "succeeded")])
def test_only_the_policy_to_evict_covers_a_job_that_came_later(world, jobs, state):
    nodes = fleet(world, 3)
    world.at(8, lambda: world.add_job("late", ["m1"]))
    ended, table = outcome_of(world, roll("reboot", nodes, jobs=jobs))
    assert (ended.state, table["state"]["m2"]) == (state, "succeeded")
    assert pods(world, "late") == ([] if jobs else ["Running"])


def test_nodes_still_to_come_are_tainted_and_others_taints_are_kept(world):
    nodes, theirs = fleet(world, 3, budget=1), {"key": "gpu", "value": "x", "effect": "NoSchedule"}
    world.admin.patch("Node", "m2", {"spec": {"taints": [theirs]}})
    seen = []
    world.at(60, lambda: seen.extend([tainted(world), world.node("m2").spec.taints[1].effect]))
    outcome_of(world, roll("reboot", nodes, jobs="evict"))
    assert seen == [["m1", "m2"], "PreferNoSchedule"]
    assert (tainted(world), world.server.get("nodes", "m2")["spec"]["taints"]) == (["m2"], [theirs])


def test_a_released_call_taints_nothing(world):
    world.server.listeners.append(lambda *_: tainted(world) and pytest.fail("A node was tainted"))
    assert outcome_of(world, roll("reboot", fleet(world, 3)))[0].state == "succeeded"


@pytest.mark.parametrize(
    "ending", ["paused", "cancelled", "failed", "aborted when dead", "damaged"]
)
def test_every_ending_removes_the_taints(world, ending):
    def stop(cluster):
        assert tainted(world)
        if ending in ("aborted when dead", "damaged"):
            sre.process.dead = True
        if ending == "damaged":
            record = {"data": {"details.json": "{oops"}}
            world.server.listeners.remove(world.referee._changed)
            world.referee.write_begins = lambda *_: None
            world.admin.patch("ConfigMap", f"{LOCKS}/{the_rollout(world)}", record)
        if ending != "failed":
            (pause if ending == "paused" else abort)(cluster, the_rollout(world))

    nodes = fleet(world, 4, budget=1)
    if ending == "failed":
        spoil(world, "m0")
    sre = Person(world, roll("reboot", nodes, jobs="wait"))
    stopper = Person(world, stop, start=20)
    world.play()
    assert (stopper.outcome, tainted(world), len(signalled(world))) == (None, [], 1)


def test_a_taint_that_will_not_go_is_named(world):
    def refuse_removals(request):
        if (request.body.get("spec") or {}).get("taints", []) is None:
            raise Refusal(403, "admission webhook denied the request")

    world.server.admit = refuse_removals
    ended, _ = outcome_of(world, roll("reboot", fleet(world, 1), jobs="wait"))
    assert f"`kubectl taint nodes --all rollout.opskit.dev/{ended.id}-`, for m0" in ended.message


@pytest.mark.parametrize("why", ["pause", "failure"])
def test_a_rollout_that_stops_gives_back_the_nodes_that_only_wait(world, why):
    nodes = fleet(world, 3)
    world.add_job("train", ["m2"], seconds=2000)
    if why == "failure":
        spoil(world, "m1")
    else:
        Person(world, lambda cluster: pause(cluster, the_rollout(world)), start=200)
    ended, _ = outcome_of(world, roll("reboot", nodes, jobs="wait"))
    assert (ended.state, world.node("m2").cordoned) == (
        {"pause": "paused"}.get(why, "failed"),
        False,
    )
    assert (world.scheduler.now < 400, "m2" in signalled(world)) == (True, False)
    if why == "pause":
        again = outcome_of(world, lambda cluster: finish(cluster, resume(cluster, ended.id)))
        assert (again.state, signalled(world)) == ("succeeded", nodes)


@pytest.mark.parametrize("rival", [False, True])
def test_a_watch_that_lags_breaches_no_budget(world, rival):
    """A cordon ends at once, and leaves its node out. The rollout's watch has yet to see that."""
    nodes = fleet(world, 8, budget=4)
    if rival:
        at_step(world, "cordon", lambda: Person(world, others, Faults(slowest=0.002)))

    def others(cluster):
        return [act("cordon", name)(cluster) for name in nodes[6:]]

    ended, _ = outcome_of(
        world, roll("cordon", nodes[:6], deadline=100), Faults(slowest=0.5), lag=500
    )
    assert (ended.state, sum(world.node(name).cordoned for name in nodes)) == ("incomplete", 4)


def test_a_watch_that_lags_pauses_no_rollout(world):
    ended, _ = outcome_of(world, roll("reboot", fleet(world, 3, budget=1)), lag=20)
    assert ended.state == "succeeded"


def test_the_first_nodes_that_have_no_room_hide_no_later_ones(world):
    names = [f"r{number:03}" for number in range(140)]
    for number, name in enumerate(names):
        world.admin.create(m.node(name, {"topology.kubernetes.io/rack": str(number // 70)}))
    guards = {"guards": Guards(fleet_budget=100, rack_budget=1)}
    ended, table = outcome_of(world, roll("cordon", names), settings=guards)
    assert (ended.state, list(table.index[table["state"] == "succeeded"])) == (
        "paused",
        ["r000", "r070"],
    )
    assert "The budget of rack 1 is 1" in table["why"]["r139"]


def test_a_watch_that_lags_misses_no_cordon_of_another_action(world):
    """The second of them takes the first's entry out of the ledger, and does not count itself."""

    def others(cluster):
        act("cordon", "m2")(cluster)
        act("uncordon", "a-spare")(cluster)

    nodes = fleet(world, 3, budget=1)
    Person(world, others, start=20)
    options = {"window": "00:01-23:00 UTC", "deadline": 100}
    ended, _ = outcome_of(world, roll("cordon", nodes[:2], **options), lag=500)
    assert (ended.state, [world.node(name).cordoned for name in nodes]) == ("incomplete", [0, 0, 1])


def test_an_ending_names_no_cordon_that_came_after_a_nodes_turn(world):
    nodes = fleet(world, 2)
    world.add_job("train", ["m1"], seconds=600)
    Person(world, act("cordon", "m0"), start=300)
    ended, _ = outcome_of(world, roll("reboot", nodes, jobs="wait"))
    assert (world.node("m0").cordoned, ended.message) == (True, "2 of 2 nodes done.")


def test_a_watch_that_lags_misses_no_cordon_of_an_id_that_is_used_again(world):
    def script(cluster):
        plan = opskit.plan_rollout(cluster, "cordon", nodes, reason="x")
        entry = {plan._proposals[0].id: "m0 withdrawn"}
        metadata = m.metadata(f"{LOCKS}/opskit-admitted")
        world.admin.create({"kind": "ConfigMap", "metadata": metadata, "data": entry})
        return finish(cluster, plan.start())

    nodes = fleet(world, 4, budget=2)
    assert outcome_of(world, script, lag=1000).state == "paused"
    assert [world.node(name).cordoned for name in nodes] == [True, True, False, False]
