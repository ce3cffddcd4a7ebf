"""Actions on Karpenter's nodes, and migration through Koordinator."""

import json

import pytest

import opskit
from opskit.errors import ActionFailed, ActionRefused
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until

KEEP = "karpenter.sh/do-not-disrupt"


def annotations(bed, node):
    return bed.get(node)["metadata"].get("annotations", {})


def test_karpenter_removes_an_unprotected_drained_node_but_not_one_under_repair(bed):
    ours, theirs, cluster = (
        bed.claimed_node(annotations={KEEP: "false"}),
        bed.claimed_node(),
        bed.connect(),
    )
    running = opskit.plan(cluster, "reboot", ours, reason="x", route="manual").start()
    until(lambda: running.record.done("signal"))
    bed.admin.patch("Node", theirs, {"spec": {"unschedulable": True}})
    until(lambda: bed.get(theirs) is None, "Karpenter to remove the node that was cordoned later")
    bed.sandbox._cloud.send("reboot", cluster.node(ours))
    names = [step.name for step in running.result().steps]
    assert names.index("protect") < names.index("cordon")
    assert names.index("restore-cordon") < names.index("unprotect")
    assert annotations(bed, ours) == {KEEP: "false"}


def test_a_drained_node_stays_protected_until_it_is_uncordoned(bed):
    node, cluster = bed.claimed_node(), bed.connect()
    opskit.plan(cluster, "drain", node, reason="x").run()
    assert annotations(bed, node)[KEEP] == "true"
    opskit.plan(cluster, "uncordon", node, reason="x").run()
    assert annotations(bed, node) == {}


def test_a_node_that_karpenter_is_removing_is_refused(bed):
    node, cluster = bed.claimed_node(), bed.connect()
    plan = opskit.plan(cluster, "reboot", node, reason="x")
    assert "expires this node at" in repr(plan)
    assert "node repair" in repr(plan)
    chosen = m.condition("DisruptionReason", "True", "Drifted")
    bed.admin.set_status("NodeClaim", f"h100-{node}", {"conditions": [chosen]})
    with pytest.raises((ActionRefused, ActionFailed), match="chosen for disruption"):
        plan.run()
    assert (bed.signals(node), bed.cordoned(node), annotations(bed, node)) == (0, False, {})


def test_terminate_deletes_the_claim_and_sends_no_signal(bed):
    node = bed.claimed_node()
    plan = opskit.plan(bed.connect(), "terminate", node, reason="x")
    assert plan.route == "karpenter"
    assert "No replacement is promised" in repr(plan)
    plan.run()
    assert (bed.get(node), bed.admin.items("NodeClaim"), bed.signals(node)) == (None, [], 0)


def test_a_claim_with_two_nodes_is_not_deleted(cluster):
    (blocker,) = opskit.plan(cluster, "terminate", "gpu-062").blockers
    assert "also the claim of gpu-063" in blocker.message


@pytest.mark.parametrize("route", ["holds", "koordinator"])
def test_migrate_moves_every_pod_and_leaks_no_env_value(bed, route):
    container = m.pod_spec(4)["containers"][0] | {"env": [{"name": "KEY", "value": "hunter2"}]}
    node, spare = bed.movable(2, containers=[container])
    journal = opskit.plan(bed.connect(), "migrate", node, reason="x", route=route).run()
    assert f"Moved 2 pods to {spare}" in journal.message
    assert (len(bed.pods_on(node)), len(bed.pods_on(spare))) == (0, 2)
    holds = bed.admin.items("Reservation")
    assert [hold["status"]["phase"] for hold in holds] == ["Succeeded"] * 2
    assert "hunter2" not in json.dumps([holds, bed.admin.items("PodMigrationJob")])
    assert all(hold["spec"]["ttl"] == "600s" for hold in holds)


@pytest.mark.parametrize(("kind", "reserve"), [("migrate", False), ("reboot", True)])
def test_with_no_capacity_nothing_is_evicted(bed, kind, reserve):
    node, spare = bed.movable(2)
    bed.pod(spare, 4)  # Room for one of the two.
    before = bed.pods_on(node)
    running = opskit.plan(bed.connect(reserve=5), kind, node, reason="x", reserve=reserve).start()
    with pytest.raises(ActionFailed, match=r"nothing was evicted.*Insufficient nvidia.com/gpu"):
        running.result()
    assert (bed.pods_on(node), bed.admin.items("Reservation")) == (before, [])
    assert (bed.cordoned(node), bed.signals(node)) == (False, 0)


def test_a_reboot_can_reserve_first(bed):
    node, spare = bed.movable()
    stranger = bed.pod(node)
    plan = opskit.plan(bed.connect(), "reboot", node, reason="x", reserve=True)
    assert f"{stranger} is evicted with no hold" in repr(plan)
    plan.run()
    assert (len(bed.pods_on(spare)), bed.pods_on(node), bed.signals(node)) == (1, [], 1)


def test_pods_that_cannot_use_a_hold_are_named_and_stay(bed):
    node, _ = bed.movable()
    koord = {"schedulerName": "koord-scheduler"}
    bare, other, taken = (
        bed.pod(node, owned=False, spec=koord),
        bed.pod(node),
        bed.pod(node, spec=koord),
    )
    target = dict(zip(("namespace", "name"), taken.split("/"), strict=True))
    spec = {"podRef": target, "paused": True}
    bed.admin.create({"kind": "PodMigrationJob", "metadata": {"name": "theirs"}, "spec": spec})
    cluster = bed.connect()
    assert [
        b.code for b in opskit.plan(cluster, "drain", node, overrides="unmanaged-pods").blockers
    ] == ["migrating"]
    plan = opskit.plan(cluster, "migrate", node, reason="x")
    why = dict(plan.pods[["pod", "why"]].values)
    assert "no controller" in why[bare]
    assert "default-scheduler" in why[other]
    assert "PodMigrationJob theirs" in why[taken]
    plan.run()
    assert len(bed.pods_on(node)) == 3


def test_migration_goes_one_at_a_time_under_a_budget(bed):
    node, spare = bed.movable(2)
    bed.budget(bed.pods_on(node)[0]["metadata"]["labels"]["app"], minAvailable=1)
    opskit.plan(bed.connect(), "migrate", node, reason="x").run()
    assert len(bed.pods_on(spare)) == 2
