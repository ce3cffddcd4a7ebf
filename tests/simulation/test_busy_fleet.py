"""Rollouts among jobs that come and go, and nodes that are blocked or have changed."""

from datetime import timedelta

import pytest

import opskit
from opskit.config import Guards
from opskit.errors import InvalidInput, NotFound
from opskit.remediation import (
    CORDON,
    DRAIN,
    ActionSpec,
    Done,
    Step,
    Stop,
    abort,
    pause,
    plan_retry,
    resume,
    rollout_nodes,
)
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.cloud import INCURABLE
from tests.simulation.memory_api import Refusal
from tests.simulation.people import (
    Person,
    act,
    after,
    at_step,
    finish,
    outcome_of,
    roll,
    signalled,
)
from tests.simulation.referee import LOCKS
from tests.simulation.test_recovery import trip_the_breaker
from tests.simulation.wire import Faults


def fleet(world, size, budget=100):
    world.referee.budget = budget
    return [world.add_node(f"m{number}") for number in range(size)]


def tainted(world):
    nodes = world.server.all("nodes")
    return [node["metadata"]["name"] for node in nodes if node["spec"].get("taints")]


def pods(world, job):
    found = (pod for pod in world.server.all("pods") if pod["metadata"]["name"].startswith(job))
    return [pod["status"]["phase"] for pod in found]


def spoil(world, name):
    world.admin.patch("Node", name, {"metadata": {"annotations": {INCURABLE: "yes"}}})
    world.admin.set_conditions(name, m.xid(name, 79, "gone", "RESTART_BM"))


def lock(world, name, seconds=None):
    world.admin.create({"kind": "Lease", "metadata": m.metadata(f"{LOCKS}/{name}")})
    if seconds:
        world.at(seconds, lambda: world.admin.delete("Lease", f"{LOCKS}/{name}"))


def the_rollout(world):
    return next(iter(world.referee.rollouts))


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


def test_a_failed_canary_is_followed_by_another_and_not_by_a_wave(world):
    nodes = fleet(world, 4)
    spoil(world, "m0")
    _, table = outcome_of(world, roll("reboot", nodes, max_failures=1))
    assert table["finished"]["m1"] <= table["started"]["m2"]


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


def test_nodes_begin_only_in_a_window_of_its_own_time_zone(world):
    def look(cluster):
        return opskit.actions(cluster)["message"].tolist(), tainted(world)

    # The simulation begins at midnight UTC, which is 09:00 in Tokyo.
    window = "Thu 09:10-09:12 Asia/Tokyo; Thu 09:30-12:00 Asia/Tokyo"
    onlooker = Person(world, look, start=1200)
    ended, table = outcome_of(world, roll("reboot", fleet(world, 6, 1), window=window, jobs="wait"))
    minutes = sorted(moment.minute for moment in table["started"])
    assert (ended.state, minutes[0], set(minutes) & {*range(12, 30)}) == ("succeeded", 10, set())
    assert minutes[-1] >= 30
    messages, taints = onlooker.outcome
    assert ("which opens at 2026-01-01 00:30:00 UTC" in messages[0], taints) == (True, [])


def test_a_node_whose_job_outlasts_the_window_is_not_rebooted_outside_it(world):
    world.add_job("train", fleet(world, 1), seconds=400)
    cordoned = []
    world.at(350, lambda: cordoned.append(world.node("m0").cordoned))
    window = ["00:00-00:05 UTC", "00:20-01:00 UTC"]
    _, table = outcome_of(world, roll("reboot", ["m0"], window=window, jobs="wait"))
    assert (cordoned, table["started"]["m0"].minute, table["state"]["m0"]) == (
        [False],
        20,
        "succeeded",
    )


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


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"jobs": "wiat"}, "Did you mean 'wait'?"),
        ({"jobs": "wait", "reserve": True}, "nothing to reserve"),
        ({"jobs": "wait", "deadline": "2 days"}, "such as 90m or 48h"),
        ({"deadline": 0}, "is no deadline"),
        ({"deadline": float("nan")}, "is no deadline"),
        ({"max_failures": -1}, "a whole number"),
        ({"max_failures": "10%"}, "a whole number"),
        ({"window": "22:00-06:00"}, "has no time zone"),
        ({"detach": "no"}, "True or False"),
        ({"peer": "a-spare"}, "A peer is for a burn-in"),
        ({"burn_in": "dgcm"}, "Did you mean 'dcgm'?"),
        ({"burn_in": "nccl", "peer": "n1"}, "both the peer and one of the nodes"),
        ({"kind": "cordon", "jobs": "wait"}, "takes no policy for jobs"),
        ({"kind": "drain", "burn_in": "dcgm"}, "takes no burn-in"),
        ({"kind": "drain", "accept_reboots": True}, "cannot count as a drain"),
    ],
)
def test_terms_that_make_no_sense_are_named(world, options, said):
    asked = {"kind": "reboot", "nodes": ["n1"]} | options
    error = outcome_of(world, lambda cluster: opskit.plan_rollout(cluster, **asked))
    assert (type(error), said in str(error)) == (InvalidInput, True)


@pytest.mark.parametrize(
    "deadline", [5400, "5400", "90m", "1h30m", " 90 min ", timedelta(hours=1.5)]
)
def test_a_deadline_as_people_write_it(world, deadline):
    plan = outcome_of(
        world, lambda c: opskit.plan(c, "drain", "n1", jobs="wait", deadline=deadline)
    )
    assert "90 min at most" in plan.terms[0]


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


def test_anothers_reboot_is_no_canary(world):
    def script(cluster):
        plan = opskit.plan_rollout(cluster, "reboot", nodes, reason="x", accept_reboots=True)
        world.admin.set_status("Node", "m0", {"nodeInfo": {"bootID": "other"}})
        return finish(cluster, plan.start())

    nodes = fleet(world, 4)
    spoil(world, "m1")
    assert (outcome_of(world, script).state, signalled(world)) == ("failed", ["m1"])


def test_time_outside_its_windows_does_not_count_against_the_deadline(world):
    lock(world, *fleet(world, 1), seconds=3700)
    window = "00:00-00:05 UTC; 01:00-02:00 UTC"
    assert (
        outcome_of(world, roll("reboot", ["m0"], window=window, deadline="30m"))[0].state
        == "succeeded"
    )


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


def test_an_ending_names_no_cordon_that_came_after_a_nodes_turn(world):
    nodes = fleet(world, 2)
    world.add_job("train", ["m1"], seconds=600)
    Person(world, act("cordon", "m0"), start=300)
    ended, _ = outcome_of(world, roll("reboot", nodes, jobs="wait"))
    assert (world.node("m0").cordoned, ended.message) == (True, "2 of 2 nodes done.")
