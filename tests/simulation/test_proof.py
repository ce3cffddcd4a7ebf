"""What counts as proof of a repair, and what an action does without it."""

import pytest

import opskit
from opskit.remediation import abort
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.janitor import HABIT
from tests.simulation.people import (
    Person,
    act,
    at_step,
    cancelled_at,
    die_at_the_intent,
    outcome_of,
    take_over,
    the_action,
)


@pytest.mark.parametrize(
    ("labels", "gpus", "why"),
    [
        ({"node.kubernetes.io/instance-type": "big"}, 7, "only 7 of 8 GPUs are back"),
        ({"node.kubernetes.io/instance-type": "big"}, 0, "only 0 of 8 GPUs are back"),
        ({"nvidia.com/gpu.present": "true"}, 0, "no GPU is back"),
    ],
)
def test_a_node_that_boots_short_of_gpus_is_not_verified(world, labels, gpus, why):
    for number in range(3):
        world.admin.create(m.node(f"peer-{number}", labels))
    world.admin.create(m.node("short", labels, gpus))
    ended = outcome_of(world, act("reboot", "short"))
    assert (ended.state, world.node("short").cordoned) == ("failed", True)
    assert f"{why}. It did happen." in ended.message


@pytest.mark.parametrize(("instance_type", "noted"), [("big", True), ("k3s", False)])
def test_a_plan_says_when_it_expects_more_gpus_than_there_are(world, instance_type, noted):
    labels = {"node.kubernetes.io/instance-type": instance_type}
    for number, gpus in enumerate((4, 8, 8, 8)):
        world.admin.create(m.node(f"m{number}", labels, gpus))
    notes = outcome_of(world, lambda cluster: opskit.plan(cluster, "reboot", "m0").notes)
    assert ("m0 has 4 GPUs, and is verified only with 8." in notes) is noted


def test_an_unknown_signal_with_no_effect_is_said_to_be_possible_still(world):
    die_at_the_intent(world, act("reboot"))
    message = outcome_of(world, take_over(world)).message
    assert ("it may still happen" in message, "n1 is not cordoned" in message) == (True, True)


def test_an_accepted_signal_with_no_effect_keeps_the_cordon(world):
    world.cloud.reboot = lambda *_: "request-1"
    ended = outcome_of(world, act("reboot"))
    assert (ended.state, world.node("n1").cordoned) == ("failed", True)


def test_a_reboot_is_no_proof_of_a_terminate_that_may_not_have_been_sent(world):
    die_at_the_intent(world, act("terminate"))
    world.at(40, lambda: world.cloud.reboot("n1"))
    assert outcome_of(world, take_over(world)).state == "failed"
    assert world.node("n1").ready


def test_a_machine_that_stays_down_for_longer_than_a_reboot_is_gone(world):
    die_at_the_intent(world, act("terminate"))
    world.at(40, lambda: world.cloud.terminate("n1"))
    assert outcome_of(world, take_over(world)).state == "succeeded"


def test_a_reboot_is_no_proof_of_a_request_that_the_janitor_never_sent(world):
    world.add_node("by-hand", annotations={HABIT: "manual"})
    at_step(
        world,
        "janitor",
        lambda: world.at(20, lambda: world.admin.delete("TerminateNode", the_action(world))),
    )
    at_step(world, "verify", lambda: world.cloud.reboot("by-hand"))
    assert outcome_of(world, act("terminate", "by-hand", route="janitor")).state == "failed"
    assert world.node("by-hand").ready


def test_a_node_that_was_deleted_while_ready_is_not_said_to_have_stopped(world):
    at_step(world, "verify", lambda: world.admin.delete("Node", "n1"))
    message = outcome_of(world, act("terminate", route="manual")).message
    assert "Its Node is gone. That is the only proof: check with your cloud" in message


def test_a_hand_over_says_who_is_awaited(world):
    ended = outcome_of(world, cancelled_at("verify", "reboot", route="manual"))
    assert "tell whoever was to reboot it to stop" in ended.message
    assert ("n1 is not cordoned" in ended.message, world.node("n1").cordoned) == (True, False)


def test_an_abort_in_mid_reboot_by_hand_keeps_the_cordon(world):
    def abort_once_it_is_down(cluster):
        cluster.api.clock.wait_for(lambda: not world.node("n1").ready)
        return abort(cluster, the_action(world))

    Person(world, act("reboot", route="manual"))
    at_step(world, "verify", lambda: world.cloud.reboot("n1"))
    assert outcome_of(world, abort_once_it_is_down).state == "cancelled"
    assert world.node("n1").cordoned


@pytest.mark.parametrize(("route", "step"), [("manual", "verify"), ("janitor", "janitor")])
def test_an_uncordon_ends_the_wait_for_a_person(world, route, step):
    def uncordon():
        world.admin.patch("Node", "by-hand", {"spec": {"unschedulable": None}})

    world.add_node("by-hand", annotations={HABIT: "manual"})
    at_step(world, step, lambda: world.at(30, uncordon))
    ended = outcome_of(world, act("reboot", "by-hand", route=route))
    assert (ended.state, "Someone uncordoned" in ended.message) == ("cancelled", True)
    # The janitor may see the uncordon first, and end the request itself.
    assert all(each["status"]["completionTime"] for each in world.server.all("rebootnodes"))
