"""A node proves itself before it goes back to work."""

import pytest

import opskit
from opskit.config import BurnIn
from opskit.remediation import abort
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.burn_ins import HABIT
from tests.simulation.people import (
    Person,
    act,
    after,
    at_step,
    before,
    die,
    outcome_of,
    roll,
    take_over,
    the_action,
)
from tests.simulation.referee import LOCKS

PAIR = {"burn_in": "nccl", "peer": "good"}


def give(world, node, habit):
    world.admin.patch("Node", node, {"metadata": {"annotations": {HABIT: habit}}})


def still_testing(world):
    pods = (pod for pod in world.server.all("pods") if pod["metadata"]["namespace"] == LOCKS)
    return [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]


def env_of(job):
    (container,) = job["spec"]["template"]["spec"]["containers"]
    return {each["name"]: each.get("value") for each in container["env"]}


@pytest.mark.parametrize("kind", ["burn-in", "reboot", "gpu-reset"])
@pytest.mark.parametrize(
    ("habit", "result"),
    [
        ("", "passed"),
        ("fail", "failed"),
        ("hang", "timed out"),
        ("no-image", "could not run"),
        ("no-tool", "could not run"),
    ],
)
def test_only_a_pass_lifts_the_cordon(world, kind, habit, result):
    give(world, "n1", habit)
    gpus = {"gpus": "all", "route": "job"} if kind == "gpu-reset" else {}
    ended = outcome_of(world, act(kind, burn_in="dcgm", **gpus))
    assert (ended.details.burn_in.result, still_testing(world)) == (result, [])
    assert (ended.state, world.node("n1").cordoned) == (
        ("failed", True) if habit else ("succeeded", False)
    )
    assert (
        "It passed the dcgm burn-in." if not habit else f"The dcgm burn-in {result}."
    ) in ended.message


def test_the_log_is_in_the_journal_and_not_in_its_message(world):
    give(world, "n1", "fail")
    ended = outcome_of(world, act("burn-in"))
    assert "GPU 3 gave a wrong result" in ended.details.burn_in.log
    assert ("GPU 3" in ended.message, f"opskit actions {ended.id}" in ended.message) == (
        False,
        True,
    )


def test_a_fault_that_a_passing_test_provokes_keeps_the_cordon(world):
    fault = m.xid("n1", 79, "gone", "RESTART_BM")
    at_step(world, "burn-in", lambda: world.at(0, lambda: world.admin.set_conditions("n1", fault)))
    ended = outcome_of(world, act("reboot", burn_in="dcgm"))
    assert (ended.state, world.node("n1").cordoned) == ("failed", True)
    assert "The burn-in passed, but the node is not healthy" in ended.message


@pytest.mark.parametrize("moment", [before, after])
def test_a_crash_at_its_job_runs_one_test(world, moment):
    outcome_of(world, act("burn-in"), moment("POST", "jobs", die))
    assert (outcome_of(world, take_over(world)).state, len(world.server.all("jobs"))) == (
        "succeeded",
        1,
    )


def test_a_job_that_is_deleted_is_no_pass(world):
    give(world, "n1", "hang")
    world.at(30, lambda: world.admin.delete("Job", f"{LOCKS}/{the_action(world)}-burn-in"))
    ended = outcome_of(world, act("burn-in"))
    assert (ended.details.burn_in.result, world.node("n1").cordoned) == ("could not run", True)


def test_an_abort_stops_the_test_before_the_node_takes_work(world):
    def watch(plural, old, new):
        if (
            plural == "nodes"
            and old["spec"].get("unschedulable")
            and not new["spec"].get("unschedulable")
        ):
            at_the_uncordon.append(still_testing(world))

    at_the_uncordon = []
    give(world, "n1", "hang")
    world.add_node("good")
    world.server.listeners.append(watch)
    Person(world, act("burn-in", **PAIR))
    outcome_of(world, lambda c: (c.api.clock.sleep(30), abort(c, the_action(world))))
    assert (at_the_uncordon, world.server.all("jobs"), world.server.all("leases")) == ([[]], [], [])


def test_a_pair_is_two_jobs_that_can_find_each_other(world):
    world.add_node("good")
    ended = outcome_of(world, act("burn-in", peer="good"))
    ours, theirs = map(env_of, world.server.all("jobs"))
    assert (ours["NODE_NAME"], ours["NODE_RANK"], ours["MASTER_ADDR"]) == ("n1", "1", "192.0.2.1")
    assert (theirs["NODE_NAME"], theirs["NODE_RANK"], theirs["NNODES"]) == ("good", "0", "2")
    assert "It passed the nccl burn-in with good" in ended.message
    assert (world.node("good").annotations, world.server.all("leases")) == ({}, [])


def test_the_peer_is_locked_meanwhile(world):
    world.add_node("good")
    give(world, "n1", "hang")
    Person(world, act("burn-in", **PAIR))
    rival = Person(world, act("reboot", "good"), start=30)
    world.play()
    assert "good is locked by" in str(rival.outcome)


def test_several_suspects_take_turns_with_one_peer(world):
    nodes = [world.add_node(name) for name in ("a", "b", "c", "good")][:3]
    give(world, "b", "fail")
    _, table = outcome_of(world, roll("burn-in", nodes, max_failures=3, **PAIR))
    assert list(table["state"]) == ["succeeded", "failed", "succeeded"]
    assert not world.node("good").cordoned


@pytest.mark.parametrize("habit", ["no-image", "no-tool"])
def test_a_peer_that_cannot_run_convicts_nobody(world, habit):
    world.add_node("good", annotations={HABIT: habit})
    assert outcome_of(world, act("burn-in", **PAIR)).details.burn_in.result == "could not run"


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda w: w.admin.delete("Node", "good"), "there is no such node"),
        (lambda w: w.admin.patch("Node", "good", {"spec": {"unschedulable": True}}), "cordoned"),
        (lambda w: w.add_job("train", ["good"]), "work/train-good has its GPUs"),
        (lambda w: w.admin.set_conditions("good", m.xid("good", 79, "x", "RESTART_BM")), "a fault"),
        (
            lambda w: w.admin.set_status(
                "Node", "good", {"allocatable": {m.GPU: "7"}, "capacity": {m.GPU: "7"}}
            ),
            "has 7 GPUs",
        ),
    ],
)
def test_a_peer_that_is_not_good_is_refused_before_any_eviction(world, spoil, said):
    world.add_node("good")
    spoil(world)
    refusal = outcome_of(world, act("burn-in", **PAIR))
    assert (refusal.codes, said in str(refusal), len(world.api.pods_on("n1"))) == (
        {"peer"},
        True,
        2,
    )


def test_a_job_that_lands_on_the_peer_meanwhile_is_left_alone(world):
    world.add_node("good")
    at_step(world, "drain", lambda: world.at(0, lambda: world.add_job("train", ["good"])))
    ended = outcome_of(world, act("burn-in", **PAIR))
    assert ("good is no good peer now" in ended.message, world.server.all("jobs")) == (True, [])


@pytest.mark.parametrize(
    ("tests", "options", "said"),
    [
        ({"dcgm": BurnIn()}, {}, "Set `burn_in.dcgm.image`"),
        ({"ours": BurnIn("image")}, {}, "Set `burn_in.ours.template`"),
        ({"ours": BurnIn("image", "/no/such.yaml")}, {}, "Cannot read /no/such.yaml"),
        ({"dcgm": BurnIn("image")}, {"peer": "good"}, "tests one node"),
        ({}, {}, "No burn-in is set up. Add [burn_in.dcgm]"),
    ],
)
def test_a_test_that_could_not_run_is_found_in_the_plan(world, tests, options, said):
    world.add_node("good")
    world.settings["burn_in"] = tests
    assert said in str(outcome_of(world, act("burn-in", **options)))
    assert len(world.api.pods_on("n1")) == 2


def test_a_plan_has_the_gate_only_if_it_is_asked_for(world):
    def steps(**options):
        return outcome_of(
            world, lambda cluster: opskit.plan(cluster, "reboot", "n1", **options).steps
        )

    assert [each for each in steps(burn_in="dcgm") if each not in steps()] == [
        "Run the burn-in",
        "Check that it raised no fault",
        "Stop the burn-in, if it still runs",
    ]


def remarks(world, kind, **options):
    plan = outcome_of(world, lambda cluster: opskit.plan(cluster, kind, "n1", **options))
    codes = [each.code for each in plan.blockers if each.code != "foreign-cordon"]
    return codes, " ".join(plan.notes)


@pytest.mark.parametrize("habits", [["fail"], ["hang"], ["fail", "no-tool"]])
def test_nothing_gives_a_node_back_to_work_quietly_until_it_has_passed(world, habits):
    for habit in habits:
        give(world, "n1", habit)
        outcome_of(world, act("reboot", burn_in="dcgm"))
    assert remarks(world, "uncordon")[0] == remarks(world, "reboot")[0] == ["failed-burn-in"]
    assert "no fault" not in remarks(world, "uncordon")[1]
    assert remarks(world, "reboot", burn_in="dcgm")[0] == remarks(world, "terminate")[0] == []


@pytest.mark.parametrize(
    "way_out", [act("burn-in"), act("uncordon", overrides=["failed-burn-in", "foreign-cordon"])]
)
def test_a_pass_or_an_override_settles_a_failed_burn_in(world, way_out):
    give(world, "n1", "fail")
    outcome_of(world, act("burn-in"))
    give(world, "n1", "")
    assert outcome_of(world, way_out).state == "succeeded"
    outcome_of(world, act("cordon"))
    codes, notes = remarks(world, "uncordon")
    assert (codes, "passed no burn-in" in notes) == ([], False)


def test_one_that_could_not_run_is_only_noted(world):
    give(world, "n1", "no-tool")
    assert "run `opskit act burn-in n1`" in outcome_of(world, act("burn-in")).message
    codes, notes = remarks(world, "uncordon")
    assert (codes, "since the dcgm burn-in could not run" in notes) == ([], True)


def test_a_pair_that_fails_names_the_suspect_and_not_its_peer(world):
    world.add_node("good")
    give(world, "n1", "fail")
    ended = outcome_of(world, act("burn-in", **PAIR))
    assert ("the fault is n1's" in ended.message, "on good" in ended.message) == (True, False)
    assert ended.details.burn_in.log.startswith("== n1 ==")


def test_a_forecast_does_not_take_a_plain_reboot_for_one_with_a_burn_in(world):
    def duration():
        plan = outcome_of(world, lambda c: opskit.plan_rollout(c, "reboot", ["n1"], burn_in="dcgm"))
        return plan.forecast.duration

    outcome_of(world, act("reboot"))
    assert duration().endswith("Waiting for each burn-in comes on top.")
    outcome_of(world, act("reboot", burn_in="dcgm"))
    assert duration().endswith("(the median of 1 on record).")


def test_a_template_whose_env_is_no_list_says_so(world, tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("spec: {template: {spec: {containers: [{name: a, env: {A: b}}]}}}")
    world.settings["burn_in"] = {"ours": BurnIn("image", str(path))}
    assert "`env` must be a list" in str(outcome_of(world, act("burn-in")))
