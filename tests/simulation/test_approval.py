"""A second person. What the admission policy adds is tested on the real API server."""

import pytest

import opskit
from opskit.config import Approval
from opskit.errors import ActionRefused, InvalidInput
from opskit.remediation import abort, pause, resume, review
from opskit.remediation.engine import approval
from opskit.remediation.engine.records import find
from opskit.sandbox import manifests as m
from tests.simulation.people import (
    Person,
    act,
    detach,
    die,
    ending_of,
    finish,
    outcome_of,
    pass_time,
    roll,
    signalled,
    stored,
    until,
)
from tests.simulation.referee import LOCKS
from tests.simulation.test_runner import forge, states

RULES = Approval(kinds=("reboot",), wait=2000, valid_for=300)
BOTH = pytest.mark.parametrize("nodes", ["n1", ["n1"]])


@pytest.fixture(autouse=True)
def _reboots_need_approval(world):
    world.settings["approval"] = RULES
    world.referee.needs_approval = lambda record: record["kind"] == "reboot"


def the_request(world):
    return world.referee.open_records()[0]


def approving(world):
    return lambda cluster: review(cluster, the_request(world)).approve()


def is_untouched(world):
    node = world.node("n1")
    return not (node.cordoned or node.annotations or world.server.all("leases") or signalled(world))


@pytest.mark.parametrize(
    ("rules", "kind", "nodes", "why"),
    [
        (Approval(kinds=("terminate",)), "reboot", 1, ""),
        (Approval(kinds=("terminate",)), "terminate", 1, "every terminate does"),
        (Approval(above_nodes=2), "cordon", 2, ""),
        (Approval(above_nodes=2), "cordon", 3, "it is on more than 2 nodes"),
        (Approval(above_gpus=16), "cordon", 2, ""),
        (Approval(above_gpus=16), "cordon", 3, "it touches 24 GPUs, which is over 16"),
        (Approval(above_gpus=9), "cordon", 1, ""),
        (Approval(above_gpus=9), "drain", 1, "it touches 10 GPUs, which is over 9"),
    ],
)
def test_what_needs_it(world, rules, kind, nodes, why):
    names = [world.add_node(f"m{number}") for number in range(5)]
    world.add_job("train", names)
    world.settings["approval"] = rules
    plan = outcome_of(world, lambda cluster: opskit.plan_rollout(cluster, kind, names[:nodes]))
    assert [each.partition("since ")[2].partition(".")[0] for each in plan.terms] == [why] * bool(
        why
    )


def test_a_misspelt_kind_is_an_error_and_not_a_gap(world):
    world.settings["approval"] = Approval(kinds=("rebot",))
    error = outcome_of(world, act("reboot"))
    assert (type(error), "Did you mean 'reboot'?" in str(error)) == (InvalidInput, True)


@pytest.mark.parametrize("script", [act("reboot"), roll("reboot", ["n1"], jobs="evict")])
def test_it_waits_without_harm_and_the_approver_sees_the_same_plan(world, script):
    def approve(cluster):
        assert (is_untouched(world), world.node("n1").spec.taints) == (True, ())
        assert list(opskit.actions(cluster)["state"]) == ["awaiting approval"]
        request = review(cluster, the_request(world))
        request.approve()
        return request

    requester, approver = Person(world, script), Person(world, approve, start=500)
    world.play()
    request = approver.outcome
    assert "Cost: Evicts 2 pods" in request.plan
    assert (request.user, request.advisory) == (requester.process.name, True)
    assert request.facts[0].startswith(f"{request.user} asks to reboot n1 in simulated (")
    assert (stored(world, request.id)["state"], signalled(world)) == ("succeeded", ["n1"])


@BOTH
def test_nobody_approves_in_time(world, nodes):
    world.runner()
    ended = ending_of(world, outcome_of(world, detach("reboot", nodes)))
    assert (ended.state, "Nobody approved it" in ended.message) == ("refused", True)
    assert is_untouched(world)


def test_the_requester_cannot_approve(world):
    def ask_and_approve(cluster):
        review(cluster, detach("reboot")(cluster).id).approve()

    assert "Someone other than" in str(outcome_of(world, ask_and_approve))


@BOTH
def test_an_approval_in_the_requesters_own_name_is_void(world, nodes):
    submitted = outcome_of(world, detach("reboot", nodes))
    record = outcome_of(world, lambda cluster: find(cluster, submitted.id))
    forged = {
        approval.APPROVED_BY: record.user,
        approval.APPROVED_PLAN: approval.digest(record),
        approval.APPROVED_AT: m.at(world.nature.now()),
    }
    world.admin.patch("ConfigMap", f"{LOCKS}/{record.id}", {"metadata": {"annotations": forged}})
    world.runner()
    pass_time(world, 200)
    assert is_untouched(world)


def test_a_request_in_anothers_name_cannot_be_approved(world):
    submitted = outcome_of(world, detach("reboot"))
    forge(world, submitted.id, lambda record: record.update(user="someone-else"))
    assert f"but {submitted.user} wrote it" in str(outcome_of(world, approving(world)))


@pytest.mark.parametrize(
    ("nodes", "key", "change"),
    [
        ("n1", "record.json", lambda r: r["options"].update(overrides=["circuit-breaker"])),
        ("n1", "record.json", lambda r: r["options"].update(route="janitor")),
        ("n1", "details.json", lambda d: d.update(shown="Something harmless")),
        (["n1"], "policy.json", lambda p: p.update(jobs="evict")),
        (["n1"], "record.json", lambda r: r["workloads"].append("work/another")),
        (["n1"], "record.json", lambda r: r["nodes"][0].update(name="a-spare")),
    ],
)
def test_a_plan_that_changes_after_its_approval_is_void(world, nodes, key, change):
    submitted = outcome_of(world, detach("reboot", nodes))
    outcome_of(world, approving(world))
    forge(world, submitted.id, change, key)
    world.runner()
    pass_time(world, 200)
    said = outcome_of(world, lambda cluster: opskit.actions(cluster)["message"][0])
    assert ("void: the plan has changed" in said, is_untouched(world)) == (True, True)


def test_a_plan_that_changes_while_it_is_read_is_not_approved(world):
    def read_then_approve(cluster):
        request = review(cluster, submitted.id)
        forge(world, submitted.id, lambda record: record["options"].update(route="janitor"))
        request.approve()

    submitted = outcome_of(world, detach("reboot"))
    assert "has changed since you read it" in str(outcome_of(world, read_then_approve))


def test_a_job_that_arrives_during_the_wait_voids_it_too(world):
    requester = Person(world, act("reboot"))
    world.at(50, lambda: world.add_job("late", ["n1"]))
    outcome_of(world, lambda c: (c.api.clock.sleep(100), approving(world)(c)))
    assert (requester.outcome.state, is_untouched(world)) == ("refused", True)


@BOTH
def test_an_old_approval_is_void_and_a_new_one_counts(world, nodes):
    submitted = outcome_of(world, detach("reboot", nodes))
    outcome_of(world, approving(world))
    pass_time(world, RULES.valid_for + 10)
    world.runner()
    pass_time(world, 100)
    said = outcome_of(world, lambda cluster: opskit.actions(cluster)["message"][0])
    assert ("it was not used within 5 min" in said, is_untouched(world)) == (True, True)
    outcome_of(world, approving(world))
    assert ending_of(world, submitted).state == "succeeded"


@pytest.mark.parametrize(("seconds", "is_needed_again"), [(100, False), (400, True)])
def test_a_rollout_that_stood_still_for_long_needs_it_again(world, seconds, is_needed_again):
    world.runner()
    submitted = outcome_of(world, detach("reboot", ["n1", world.add_node("n2")]))
    outcome_of(world, approving(world))
    until(world, lambda: signalled(world))
    outcome_of(world, lambda cluster: pause(cluster, submitted.id))
    ending_of(world, submitted)
    pass_time(world, seconds)
    outcome_of(world, lambda cluster: resume(cluster, submitted.id, detach=True))
    pass_time(world, 200)
    assert states(world)[0] == ("awaiting approval" if is_needed_again else "succeeded")


def test_a_takeover_in_a_long_rollout_needs_no_new_approval(world):
    first = world.runner()
    world.add_job("train", [world.add_node("m0")], seconds=1500)
    submitted = outcome_of(world, detach("reboot", ["m0"], jobs="wait"))
    outcome_of(world, approving(world))
    pass_time(world, 1000)
    die(first)
    world.runner()
    assert ending_of(world, submitted).state == "succeeded"


@BOTH
def test_the_runners_rules_hold_whatever_the_submitters_say(world, nodes):
    submitted = outcome_of(world, detach("reboot", nodes), settings={"approval": Approval()})
    world.runner()
    pass_time(world, 200)
    assert (states(world), is_untouched(world)) == (["awaiting approval"], True)
    outcome_of(world, approving(world))
    assert ending_of(world, submitted).state == "succeeded"


def test_a_plan_knows_of_a_live_runners_rules(world):
    world.runner()
    pass_time(world, 2)
    lax = {"approval": Approval()}
    plan = outcome_of(world, lambda c: opskit.plan(c, "reboot", "n1", detach=True), settings=lax)
    assert plan.steps[0] == "Wait for a second person's approval"


def test_a_journal_that_says_it_was_approved_is_not_believed(world):
    def mark_as_done(record):
        for step in record["steps"][:2]:
            step |= {"started": m.at(), "finished": m.at()}

    submitted = outcome_of(world, detach("reboot"))
    forge(world, submitted.id, mark_as_done)
    forge(world, submitted.id, lambda d: d["approval"].update(grantedBy="bob"), "details.json")
    world.runner()
    pass_time(world, 200)
    assert is_untouched(world)


def test_a_journal_that_only_names_an_approved_rollout_is_not_covered(world):
    world.settings["approval"] = Approval(kinds=("reboot", "cordon"))
    rollout = outcome_of(world, detach("cordon", ["n1"]))
    outcome_of(world, approving(world))
    outcome_of(world, detach("reboot"), settings={"approval": Approval()})
    (other,) = world.referee.journals
    forged = world.server.get("configmaps", other, LOCKS)
    (id,) = rollout.actions.values()
    record = forged["data"]["record.json"].replace(f'"{other}"', f'"{id}","rollout":"{rollout.id}"')
    data = forged["data"] | {"record.json": record}
    data["policy.json"] = world.server.get("configmaps", rollout.id, LOCKS)["data"]["policy.json"]
    world.admin.delete("ConfigMap", f"{LOCKS}/{other}")
    metadata = m.metadata(f"{LOCKS}/{id}", labels=forged["metadata"]["labels"])
    world.admin.create({"kind": "ConfigMap", "metadata": metadata, "data": data})
    world.runner()
    pass_time(world, 300)
    assert is_untouched(world)


@BOTH
def test_a_resume_under_other_settings_does_not_get_round_it(world, nodes):
    submitted = outcome_of(world, detach("reboot", nodes))
    lax = {"approval": Approval(wait=100)}
    ended = outcome_of(world, lambda c: finish(c, resume(c, submitted.id)), settings=lax)
    assert (ended.state, is_untouched(world)) == ("refused", True)


@BOTH
def test_to_refuse_is_to_abort(world, nodes):
    world.runner()
    submitted = outcome_of(world, detach("reboot", nodes))
    pass_time(world, 20)
    assert outcome_of(world, lambda cluster: abort(cluster, submitted.id)).state == "cancelled"
    refusal = outcome_of(world, lambda cluster: review(cluster, submitted.id))
    assert (type(refusal), is_untouched(world)) == (ActionRefused, True)


@pytest.mark.parametrize("outcome", ["", "accepted"])
def test_a_journal_that_claims_a_signal_is_not_spared_the_approval(world, outcome):
    def claim_a_signal(record):
        record["signal"] = {"intended": m.at(), "nodeWasReady": True, "outcome": outcome}
        done = {"started": m.at(), "finished": m.at()}
        record["steps"] = [s | done if s["name"] == "lock" else s for s in record["steps"]]

    submitted = outcome_of(world, detach("reboot"), settings={"approval": Approval()})
    forge(world, submitted.id, claim_a_signal)
    # A takeover sets and removes one annotation, to fence off the last runner. That is no harm.
    world.referee.needs_approval = lambda record: False
    world.runner()
    pass_time(world, 200)
    assert (states(world), is_untouched(world)) == (["awaiting approval"], True)


def test_nodes_that_wait_are_given_back_once_their_rollouts_approval_is_old(world):
    first, nodes = world.runner(), [world.add_node(name) for name in ("m0", "m1", "m2")]
    world.add_job("train", nodes[1:], seconds=400)
    submitted = outcome_of(world, detach("reboot", nodes, jobs="wait"))
    outcome_of(world, approving(world))
    until(world, lambda: world.node("m2").cordoned)
    die(first)
    pass_time(world, 2 * RULES.valid_for)
    world.runner()
    pass_time(world, 300)
    assert (signalled(world), states(world)[0]) == (["m0"], "awaiting approval")
    assert [(world.node(n).cordoned, world.node(n).spec.taints) for n in nodes] == [(False, ())] * 3
    outcome_of(world, approving(world))
    assert ending_of(world, submitted).state == "succeeded"


@pytest.mark.parametrize(("nodes", "state"), [("m0", "refused"), (["m0"], "incomplete")])
def test_a_cost_that_was_understated_needs_it_all_the_same(world, nodes, state):
    world.add_job("train", [world.add_node(f"m{number}") for number in range(6)])
    lax = {"approval": Approval()}
    submitted = outcome_of(world, detach("drain", nodes), settings=lax, jobs=100)
    forge(world, submitted.id, lambda details: details.update(gpusLost=0), "details.json")
    world.runner(settings={"approval": Approval(above_gpus=10)})
    ended = ending_of(world, submitted)
    assert (ended.state, "it touches 12 GPUs" in ended.message) == (state, True)
