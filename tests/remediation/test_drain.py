import pytest

import opskit
from opskit.errors import ActionFailed, ApiError
from opskit.model.kinds import NODES
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.faults import intercept

DB = {"app": "db"}


def fates(plan):
    return {row.pod: (row.fate, row.why) for row in plan.pods.itertuples()}


def test_kubectls_filters(bed):
    node = bed.node()

    def volume(medium):
        return {"volumes": [{"name": "v", "emptyDir": {"medium": medium}}]}

    bed.admin.create(m.workload("DaemonSet", f"{bed.namespace}/agent", m.pod_spec()))
    (agent,) = until(
        lambda: [f"{bed.namespace}/{p['metadata']['name']}" for p in bed.pods_on(node)]
    )
    slurm = m.running() | {"conditions": [m.condition("SlurmNodeStateAllocated", "True")]}
    expected = {
        agent: ("stay", "DaemonSet"),
        bed.pod(node, status=m.exited(1)): ("stay", "evidence"),
        bed.pod(node, annotations={"kubernetes.io/config.mirror": "x"}): ("stay", "static"),
        bed.pod(node, spec=volume("Memory")): ("evict", "in-memory"),
        bed.pod(node, spec=volume("")): ("blocked", "emptyDir"),
        bed.pod(node, owned=False): ("blocked", "no controller"),
        bed.pod(node, status=slurm): ("blocked", "Slurm"),
    }
    plan = opskit.plan(bed.connect(), "drain", node)
    for pod, (fate, why) in fates(plan).items():
        assert fate == expected[pod][0]
        assert expected[pod][1] in why
    plan.confirmed("x", [blocker.code for blocker in plan.blockers]).run()
    assert len(bed.pods_on(node)) == 3
    assert bed.cordoned(node)


def test_a_blocked_drain_names_the_budget_spares_the_rest_and_never_reboots(bed):
    node = bed.node()
    guarded, easy = bed.pod(node, labels=DB), bed.pod(node)
    pdb = bed.budget("db", minAvailable=1)
    plan = opskit.plan(bed.connect(), "reboot", node, drain_timeout=0.5)
    assert "will not clear by itself" in fates(plan)[guarded][1]
    with pytest.raises(
        ActionFailed, match=f"blocked.*0 evicted, 2 left.*{pdb} allows 0.*is cordoned"
    ):
        plan.confirmed("x", ["wait-for-pdb"]).run()
    assert bed.admin.get("Pod", easy)
    assert (bed.signals(node), bed.lease(node)) == (0, None)


def test_pods_that_share_a_budget_are_added_up(bed):
    node = bed.node()
    for host in (node, node, bed.node()):
        bed.pod(host, labels=DB)
    bed.budget("db", minAvailable=2)
    assert "allows 1 (3 healthy, 2 required), and this drain needs 2" in repr(
        opskit.plan(bed.connect(), "drain", node)
    )


def test_two_budgets_on_one_pod_cannot_be_overridden(bed):
    node = bed.node()
    bed.pod(node, labels=DB)
    names = [bed.budget("db", minAvailable=0).split("/")[1] for _ in range(2)]
    (blocker,) = opskit.plan(bed.connect(), "drain", node).blockers
    assert not blocker.overridable
    assert all(name in blocker.message for name in names)


def test_an_unready_pod_points_to_the_eviction_policy(bed):
    node = bed.node()
    bed.pod(node, labels=DB, status=m.running() | {"conditions": [m.condition("Ready", "False")]})
    bed.budget("db", minAvailable=1)
    assert "unhealthyPodEvictionPolicy" in repr(opskit.plan(bed.connect(), "drain", node))


def test_cancel_lifts_our_cordon(bed):
    node = bed.node()
    bed.pod(node, labels=DB)
    bed.budget("db", minAvailable=1)
    running = opskit.plan(
        bed.connect(), "drain", node, reason="x", overrides="wait-for-pdb"
    ).start()
    until(lambda: "PodDisruptionBudget" in running.record.step("drain").note)
    running.cancel()
    assert running.wait().state == "cancelled"
    assert not bed.cordoned(node)


def test_a_replacement_of_the_same_name_is_never_evicted(bed):
    node, other, cluster = bed.node(), bed.node(), bed.connect()
    key = bed.pod(node, name="web-0")

    def swap_first(method, path, send):
        if path.endswith("/eviction"):
            bed.admin.delete("Pod", key)
            bed.pod(other, name="web-0")
        return send()

    intercept(cluster, swap_first)
    opskit.plan(cluster, "drain", node, reason="x").run()
    assert "deletionTimestamp" not in bed.admin.get("Pod", key)["metadata"]


def test_throttling_is_not_called_a_budget(bed):
    node, cluster = bed.node(), bed.connect()
    bed.pod(node)

    def throttle(method, path, send):
        if path.endswith("/eviction"):
            raise ApiError("Too many requests", 429)
        return send()

    intercept(cluster, throttle)
    with pytest.raises(ActionFailed, match="throttling"):
        opskit.plan(cluster, "drain", node, reason="x", drain_timeout=0.3).run()


def test_a_node_without_a_kubelet_is_never_called_drained_but_can_be_rebooted(bed):
    node, cluster = bed.node(), bed.connect()
    bed.pod(node)
    bed.admin.set_conditions(node, m.condition("Ready", "Unknown"))
    until(lambda: not bed.sandbox._loop.get(NODES, node).ready)
    with pytest.raises(ActionFailed, match=r"kubelet cannot confirm.*may still be running"):
        opskit.plan(cluster, "drain", node, reason="x").run()
    plan = opskit.plan(cluster, "reboot", node)
    assert [blocker.code for blocker in plan.blockers] == ["unconfirmed-drain"]
    assert plan.confirmed("x", ["unconfirmed-drain"]).run().state == "succeeded"


def test_a_finalizer_is_named(bed):
    node = bed.node()
    bed.pod(node, finalizers=["example.com/hold"])
    with pytest.raises(ActionFailed, match="with finalizers"):
        opskit.plan(bed.connect(), "drain", node, reason="x", drain_timeout=0.5).run()
