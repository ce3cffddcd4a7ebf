"""Whose a cordon is, and what goes with it."""

import pytest

import opskit
from opskit.sandbox.process import until

AUTOSCALER = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def act(cluster, kind, node, **options):
    return opskit.plan(cluster, kind, node, **{"reason": "x", **options}).run()


def annotations(bed, node):
    return bed.get(node)["metadata"].get("annotations", {})


@pytest.mark.parametrize("reason", ["INC-1 env=prod", "rotate token: soon", "https://a:b@c/"])
def test_a_reason_that_looks_like_a_secret_hides_no_cordon(bed, reason):
    node, claimed, cluster = bed.node(), bed.claimed_node(), bed.connect()
    act(cluster, "reboot", node, reason=reason)
    act(cluster, "drain", claimed, reason=reason)
    assert not bed.cordoned(node)
    assert annotations(bed, claimed)["karpenter.sh/do-not-disrupt"] == "true"


@pytest.mark.parametrize("first_to_lift", [0, 1])
def test_two_peoples_cordons_both_hold(bed, first_to_lift):
    node = bed.claimed_node()
    people = [bed.connect(), bed.connect(bed.user("reader", "operator"))]
    for person, kind in zip(people, ("cordon", "drain"), strict=True):
        act(person, kind, node)
    first, second = people[first_to_lift], people[1 - first_to_lift]
    assert second.identity in act(first, "uncordon", node).message
    assert bed.cordoned(node)
    assert annotations(bed, node)["karpenter.sh/do-not-disrupt"] == "true"
    assert [b.code for b in opskit.plan(first, "uncordon", node).blockers] == ["foreign-cordon"]
    act(second, "uncordon", node)
    assert (bed.cordoned(node), annotations(bed, node)) == (False, {})


def test_an_override_lifts_everyones_cordon_at_once(bed):
    node, cluster = bed.node(), bed.connect()
    act(cluster, "cordon", node)
    act(bed.connect(bed.user("reader", "operator")), "cordon", node)
    act(cluster, "uncordon", node, overrides="foreign-cordon")
    assert not bed.cordoned(node)


def test_a_repair_leaves_the_cordon_that_its_user_asked_for(bed):
    node, cluster = bed.node(), bed.connect()
    act(cluster, "cordon", node, reason="fan swap")
    assert f"{node} is cordoned" in act(cluster, "reboot", node).message
    assert "fan swap" in repr(opskit.plan(cluster, "drain", node))


def test_the_cluster_autoscaler_is_held_off_while_our_cordon_stays(bed):
    node, cluster = bed.node(annotations={AUTOSCALER: "false"}), bed.connect()
    running = opskit.plan(cluster, "reboot", node, reason="x", route="manual").start()
    until(lambda: running.record.done("signal"))
    assert annotations(bed, node)[AUTOSCALER] == "true"
    running.cancel()
    assert running.wait().state == "cancelled"
    act(cluster, "drain", node)
    assert annotations(bed, node)[AUTOSCALER] == "true"
    act(cluster, "uncordon", node)
    assert annotations(bed, node) == {AUTOSCALER: "false"}
