"""Work that is detached, and the runners that carry it out."""

import json

import pytest

import opskit
from opskit.config import BurnIn, ContextSettings, Guards
from opskit.errors import ActionRefused, InvalidInput
from opskit.remediation import abort, pause, resume, runners
from opskit.sandbox import manifests as m
from tests.simulation.memory_api import Refusal
from tests.simulation.people import (
    Person,
    act,
    after,
    at_step,
    detach,
    die,
    ending_of,
    finish,
    outcome_of,
    pass_time,
    roll,
    signalled,
    stored,
    the_action,
    until,
)
from tests.simulation.referee import LOCKS
from tests.simulation.test_recovery import lose_the_provider, trip_the_breaker
from tests.simulation.world import LEASE


def states(world):
    return outcome_of(world, lambda cluster: list(opskit.actions(cluster)["state"]))


def started(world, **options):
    runner = world.runner(**options)
    pass_time(world, 2)
    return runner


def test_the_submitter_returns_at_once_and_a_runner_finishes(world):
    started(world)
    submitted = outcome_of(world, detach("reboot"))
    assert repr(submitted).startswith("reboot n1: submitted. A runner carries it out")
    assert signalled(world) == []
    ended = ending_of(world, submitted)
    assert (ended.state, ended.user, signalled(world)) == ("succeeded", submitted.user, ["n1"])


def test_with_no_runner_it_says_so_holds_nothing_and_expires(world):
    plan = outcome_of(world, lambda cluster: opskit.plan(cluster, "reboot", "n1", detach=True))
    assert plan.notes[0].startswith("No runner is alive")
    submitted = outcome_of(world, detach("reboot"))
    assert ("No runner is alive" in submitted.message, states(world)) == (True, ["submitted"])
    assert world.server.all("leases") == []
    pass_time(world, 901)
    assert states(world) == ["expired"]


@pytest.mark.parametrize("nodes", ["n1", ["n1"]])
@pytest.mark.parametrize("who", ["runner", "person"])
def test_what_has_expired_is_only_closed(world, nodes, who):
    submitted = outcome_of(world, detach("reboot", nodes))
    pass_time(world, 901)
    if who == "runner":
        world.runner()
    else:
        outcome_of(world, lambda cluster: finish(cluster, resume(cluster, submitted.id)))
    ended = ending_of(world, submitted)
    assert (ended.state, "It expired" in ended.message, signalled(world)) == ("refused", True, [])


def test_a_runner_that_has_died_or_left_is_not_called_alive(world):
    dying, leaving = started(world), started(world)
    assert len(outcome_of(world, runners)) == 2
    die(dying)
    leaving.leave()
    pass_time(world, 2)
    assert len(outcome_of(world, runners)) == 1
    pass_time(world, LEASE + 2)
    assert outcome_of(world, runners) == []


def test_of_three_runners_one_claims_it(world):
    for _ in range(3):
        world.runner()
    ended = ending_of(world, outcome_of(world, detach("reboot", ["n1"])))
    assert (ended.state, len(ended.takeovers), signalled(world)) == ("succeeded", 1, ["n1"])


@pytest.mark.parametrize("nodes", ["n1", ["n1"]])
@pytest.mark.parametrize("step", ["cordon", "drain", "signal", "verify", "soak"])
@pytest.mark.parametrize("how", ["killed", "told to stop"])
def test_another_runner_takes_over(world, nodes, step, how):
    def stop():
        die(first) if how == "killed" else first.leave()
        stopped.append(world.scheduler.now)
        world.runner()

    first, stopped = started(world), []
    at_step(world, step, stop)
    submitted = outcome_of(world, detach("reboot", nodes))
    until(
        world,
        lambda: (
            stopped
            and len(stored(world, the_action(world)).get("takeovers", ())) > isinstance(nodes, str)
        ),
    )
    waited = world.scheduler.now - stopped[0]
    assert (ending_of(world, submitted).state, signalled(world)) == ("succeeded", ["n1"])
    assert (waited < LEASE, first.busy) == (how == "told to stop", False)


@pytest.mark.parametrize("adopts", [False, True])
def test_a_kernels_stalled_action_is_left_to_a_person_unless_told_otherwise(world, adopts):
    started(world, adopts=adopts)
    outcome_of(world, act("reboot"), after("POST", "pods", die))
    pass_time(world, 10 * LEASE)
    assert states(world) == ["succeeded" if adopts else "stalled"]


def test_a_person_can_leave_a_stalled_action_to_a_runner(world):
    def leave_it(cluster):
        return resume(cluster, the_action(world), detach=True).result()

    outcome_of(world, act("reboot"), after("POST", "pods", die))
    assert "No runner is alive" in str(outcome_of(world, leave_it))
    started(world)
    assert ending_of(world, outcome_of(world, leave_it)).state == "succeeded"


def test_what_a_person_has_made_their_own_is_no_runners(world):
    submitted = outcome_of(world, detach("reboot"))
    outcome_of(world, lambda c: finish(c, resume(c, submitted.id)), after("POST", "pods", die))
    world.runner()
    pass_time(world, 10 * LEASE)
    assert states(world) == ["stalled"]


def test_a_paused_rollout_stays_so_until_it_is_resumed(world):
    started(world)
    submitted = outcome_of(world, detach("reboot", ["n1", world.add_node("n2")]))
    until(world, lambda: signalled(world))
    outcome_of(world, lambda cluster: pause(cluster, submitted.id))
    assert ending_of(world, submitted).state == "paused"
    pass_time(world, 10 * LEASE)
    assert (stored(world, submitted.id)["state"], signalled(world)) == ("paused", ["n1"])
    assert not stored(world, submitted.id)["runner"]
    assert world.referee.seen["rollout paused"] == 2  # As it was paused, and as it was let go.
    outcome_of(world, lambda cluster: resume(cluster, submitted.id, detach=True))
    assert ending_of(world, submitted).state == "succeeded"


@pytest.mark.parametrize("nodes", ["n1", ["n1"]])
def test_detached_work_is_aborted_and_not_cancelled(world, nodes):
    def submit_and_cancel(cluster):
        planner = opskit.plan if nodes == "n1" else opskit.plan_rollout
        planner(cluster, "reboot", nodes, reason="x", detach=True).start().cancel()

    assert isinstance(outcome_of(world, submit_and_cancel), ActionRefused)
    (id,) = world.referee.open_records()
    assert outcome_of(world, lambda cluster: abort(cluster, id)).state == "cancelled"
    world.runner()
    pass_time(world, 100)
    assert signalled(world) == []


@pytest.mark.parametrize("stricter", ["submitter", "runner"])
def test_the_stricter_guards_hold(world, stricter):
    strict = {"guards": Guards(fleet_budget=1, exclude=("pool=storage",))}
    nodes = [world.add_node(f"m{number}") for number in range(4)]
    submitted = outcome_of(
        world,
        detach("reboot", nodes, deadline=100),
        settings=strict if stricter == "submitter" else {},
    )
    world.admin.patch("Node", "m2", {"metadata": {"labels": {"pool": "storage"}}})
    world.runner(settings=strict if stricter == "runner" else {})
    assert ending_of(world, submitted).state == "incomplete"
    assert (signalled(world), world.referee.most_out) == (["m0", "m1", "m3"], 1)


def forge(world, id, change, key="record.json"):
    data = world.server.get("configmaps", id, LOCKS)["data"]
    part = json.loads(data[key])
    change(part)
    world.admin.patch("ConfigMap", f"{LOCKS}/{id}", {"data": {key: json.dumps(part)}})


def test_no_submission_makes_a_runner_exceed_its_budget(world):
    assert isinstance(outcome_of(world, detach("reboot", overrides="budget")), InvalidInput)
    submitted = outcome_of(world, detach("reboot"))
    forge(world, submitted.id, lambda record: record["options"].update(overrides=["budget"]))
    world.runner(settings={"guards": Guards(fleet_budget=0)})
    assert (ending_of(world, submitted).state, signalled(world)) == ("refused", [])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda r: r.update(steps=[s for s in r["steps"] if s["name"] != "drain"]), "other steps"),
        (lambda r: r.update(kind="wipe"), "have no action 'wipe'"),
        (lambda r: r["options"].update(route="mine"), "other steps"),
    ],
)
def test_a_runner_takes_only_its_own_steps(world, change, said):
    submitted = outcome_of(world, detach("reboot"))
    forge(world, submitted.id, change)
    world.runner()
    ended = ending_of(world, submitted)
    assert (ended.state, said in ended.message, world.node("n1").cordoned) == (
        "refused",
        True,
        False,
    )


def test_a_rollout_of_a_kind_that_the_runner_lacks_is_refused(world):
    submitted = outcome_of(world, detach("reboot", ["n1"]))
    forge(world, submitted.id, lambda record: record.update(kind="wipe"))
    world.runner()
    assert "have no action 'wipe'" in ending_of(world, submitted).message


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (trip_the_breaker, "circuit breaker"),
        (lose_the_provider, "The token is stale"),
        (lambda world: world.add_job("late", ["n1"]), "work/late-n1 arrived"),
        (
            lambda world: world.admin.set_status("Node", "n1", {"nodeInfo": {"bootID": "b"}}),
            "rebooted",
        ),
    ],
)
def test_a_runner_refuses_before_it_touches_the_node(world, change, said):
    submitted = outcome_of(world, detach("reboot"))
    change(world)
    version = world.node("n1").metadata.resource_version
    world.runner()
    ended = ending_of(world, submitted)
    assert (ended.state, said in ended.message) == ("refused", True)
    assert world.node("n1").metadata.resource_version == version


def test_what_a_runner_cannot_take_up_again_is_ended_and_not_left_locked(world):
    first = started(world)
    at_step(world, "cordon", lambda: (die(first), world.at(0, lambda: trip_the_breaker(world))))
    submitted = outcome_of(world, detach("reboot"))
    until(world, lambda: first.dead)
    world.runner()
    assert (ending_of(world, submitted).state, world.server.all("leases")) == ("blocked", [])
    assert len(world.api.pods_on("n1")) == 2


def test_the_provider_and_the_image_are_the_runners_own(world):
    bare = {"contexts": {"simulated": ContextSettings(True, lock_namespace=LOCKS)}, "burn_in": {}}
    started(world, settings={"burn_in": {"dcgm": BurnIn("the-runners")}})
    unknown = outcome_of(world, detach("reboot", burn_in="nccl"), settings=bare)
    assert "The runner's settings have no burn-in 'nccl'. They have: dcgm" in str(unknown)
    submitted = outcome_of(world, detach("reboot", route="csp", burn_in="dcgm"), settings=bare)
    assert ending_of(world, submitted).state == "succeeded"
    (job,) = world.server.all("jobs")
    assert job["spec"]["template"]["spec"]["containers"][0]["image"] == "the-runners"


def test_a_cordon_that_a_runner_sets_is_its_requesters(world):
    def cordon_then_uncordon(cluster):
        for kind in ("cordon", "uncordon"):
            id = detach(kind, ["n1"])(cluster).id
            cluster.api.clock.wait_for(lambda id=id: id not in world.referee.open_records())
            cordoned.append(world.node("n1").cordoned)

    cordoned = []
    started(world)
    Person(world, cordon_then_uncordon)
    world.play()
    assert cordoned == [True, False]


def test_a_journal_that_cannot_be_read_stops_no_runner(world):
    metadata = m.metadata(f"{LOCKS}/opskit-rollout-x", labels={"opskit.dev/rollout": "open"})
    world.admin.create({"kind": "ConfigMap", "metadata": metadata, "data": {}})
    started(world)
    assert ending_of(world, outcome_of(world, detach("cordon"))).state == "succeeded"


def without_the_drain(steps):
    return [step for step in steps if step["name"] != "drain"]


def with_a_drain_that_failed(steps):
    ended = {"started": m.at(), "finished": m.at(), "failed": True}
    return [step | ended if step["name"] == "drain" else step for step in steps]


def with_the_signal_first(steps):
    return sorted(steps, key=lambda step: step["name"] != "signal")


@pytest.mark.parametrize(
    "change", [without_the_drain, with_a_drain_that_failed, with_the_signal_first]
)
def test_a_record_that_claims_to_be_under_way_must_have_its_kinds_steps(world, change):
    def pretend(record):
        done = {"started": m.at(), "finished": m.at()}
        record["steps"] = change([s | done if s["name"] == "lock" else s for s in record["steps"]])

    submitted = outcome_of(world, detach("reboot"))
    forge(world, submitted.id, pretend)
    world.runner()
    assert ("other steps" in ending_of(world, submitted).message, signalled(world)) == (True, [])


@pytest.mark.parametrize("how", ["resumed with detach", "adopted"])
def test_a_kernels_guards_go_with_its_rollout(world, how):
    nodes = [world.add_node(f"m{number}") for number in range(4)]
    strict = {"guards": Guards(fleet_budget=1)}
    outcome_of(world, roll("reboot", nodes), after("POST", "leases", die), settings=strict)
    (id,) = world.referee.rollouts
    started(world, adopts=how == "adopted")
    if how != "adopted":
        outcome_of(world, lambda cluster: resume(cluster, id, detach=True))
    until(world, lambda: id not in world.referee.open_records())
    assert (signalled(world), world.referee.most_out) == (nodes, 1)


def test_a_runner_that_lacks_the_kind_leaves_a_rollout_that_has_begun(world):
    first = started(world)
    submitted = outcome_of(world, detach("reboot", ["n1"]))
    until(world, lambda: signalled(world))
    die(first)
    forge(world, submitted.id, lambda record: record.update(kind="wipe"))
    world.runner()
    pass_time(world, 10 * LEASE)
    assert states(world) == ["stalled"] * 2


def test_an_error_that_lasts_is_met_less_and_less_often(world):
    def refuse_the_unlock(request):
        if (request.method, request.plural) == ("DELETE", "leases"):
            raise Refusal(403, "admission webhook denied the request")

    world.server.admit = refuse_the_unlock
    started(world)
    submitted = outcome_of(world, detach("cordon"))
    pass_time(world, 100 * LEASE)
    assert 3 < len(stored(world, submitted.id)["takeovers"]) < 10
