from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry

import opskit
from opskit.errors import ActionFailed, InvalidInput, NotFound, Unreachable
from opskit.remediation import abort, action_metrics, pause, prune, resume
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.cloud import INCURABLE
from tests.support.bed import LOCKS
from tests.support.faults import Killed, intercept, is_heartbeat

RACK = "topology.kubernetes.io/rack"


def rack(bed, size):
    return sorted(bed.node({RACK: "r"}) for _ in range(size))


def roll(cluster, **options):
    return opskit.plan_rollout(
        cluster, "reboot", selector=f"{RACK}=r", reason="firmware", **options
    )


def test_a_canary_then_waves_within_the_budget(bed):
    nodes, cluster = rack(bed, 6), bed.connect(guards={"rack_budget": 3})
    bed.admin.patch("Node", nodes[-1], {"spec": {"unschedulable": True}})
    plan = roll(cluster)
    waves = [[nodes.index(node) for node in wave] for wave in plan.forecast.waves]
    assert waves == [[0], [1, 2, 5], [3, 4]]
    assert "rack r may have 3 out and has 1" in repr(plan)
    late = bed.node({RACK: "r"})
    assert plan.run().message == "6 of 6 nodes done."
    assert "the median of 6 on record" in roll(bed.connect(watch=28)).forecast.duration
    table = opskit.actions(cluster).set_index("node").loc[nodes]
    assert table["finished"].iloc[0] <= table["started"].iloc[1:].min()
    healthy = table.iloc[:-1]
    at_once = [
        ((healthy["started"] <= t) & (t < healthy["finished"])).sum() for t in healthy["started"]
    ]
    assert max(at_once) <= 2  # The node that was cordoned beforehand uses up the third.
    assert [bed.signals(node) for node in [*nodes, late]] == [1] * 6 + [0]
    assert [bed.cordoned(node) for node in nodes] == [False] * 5 + [True]


def test_the_forecast_knows_where_cordons_fill_the_budget(bed):
    nodes = rack(bed, 4)
    plan = opskit.plan_rollout(bed.connect(guards={"rack_budget": 3}), "cordon", nodes, reason="x")
    assert plan.forecast.held_up == (nodes[3],)
    assert plan.start().wait().state == "paused"
    assert [bed.cordoned(node) for node in nodes] == [True, True, True, False]


def test_the_forecast_counts_the_nodes_that_the_janitor_holds(bed):
    *ours, first, second = rack(bed, 6)
    for name in (first, second):
        meta = {"name": name, "namespace": LOCKS}
        bed.admin.create({"kind": "Lease", "metadata": meta, "spec": {"holderIdentity": "janitor"}})
    plan = opskit.plan_rollout(bed.connect(guards={"rack_budget": 3}), "reboot", ours, reason="x")
    assert plan.forecast.waves == tuple((name,) for name in ours)
    assert "rack r may have 3 out and has 2" in plan.forecast.budgets


@pytest.mark.parametrize(
    ("kind", "cordoned", "signals"),
    [("terminate", True, [1, 1, 1]), ("reboot", False, [1, 1, 1]), ("reboot", True, [1, 0, 0])],
)
def test_the_forecast_of_a_rollout_that_begins_on_a_node_that_is_down(bed, kind, cordoned, signals):
    nodes = rack(bed, 3)
    if cordoned:
        bed.admin.patch("Node", nodes[0], {"spec": {"unschedulable": True}})
    else:
        bed.admin.set_conditions(nodes[0], m.condition("Ready", "False", "KubeletNotReady"))
    plan = opskit.plan_rollout(bed.connect(guards={"rack_budget": 1}), kind, nodes, reason="x")
    plan.start().wait()
    assert [bed.signals(node) for node in nodes] == signals
    assert [int(node not in plan.forecast.held_up) for node in nodes] == signals


def test_an_uncordon_warns_of_a_reboot_that_was_never_verified(bed):
    node, cluster = bed.node(), bed.connect()
    with bed.without("Cloud"):
        running = opskit.plan_rollout(cluster, "reboot", [node], reason="x").start()
        until(lambda: bed.signals(node))
        ended = abort(cluster, running.record.id)
        assert "0 of 1 node done" in ended.message
        assert f"Left cordoned: {node}" in ended.message
        said = repr(opskit.plan(cluster, "uncordon", node))
        assert "requested and never verified (cancelled). It has not booted since" in said
    back = "It has booted since, and is Ready with 8 GPUs and no fault"
    until(lambda: back in repr(opskit.plan(cluster, "uncordon", node)))


def test_it_stops_at_the_first_failure(bed):
    nodes = rack(bed, 3)
    bed.admin.patch("Node", nodes[0], {"metadata": {"annotations": {INCURABLE: "x"}}})
    bed.admin.set_conditions(nodes[0], m.xid(nodes[0], 79, "gone", "RESTART_BM"))
    with pytest.raises(ActionFailed, match=f"0 of 3 nodes done. Stopped at reboot {nodes[0]}"):
        roll(bed.connect(fault_clear=0.2)).run()
    assert [bed.signals(node) for node in nodes] == [1, 0, 0]


def paused(bed, nodes):
    """A manual canary cannot finish before the pause has been asked for."""
    cluster = bed.connect(lease=2)
    running = roll(cluster, route="manual").start()
    until(lambda: "Verify" in "".join(opskit.actions(cluster)["step"]))
    pause(bed.connect(), running.record.id)
    until(lambda: running.record.stop_requested_by)
    bed.sandbox._cloud.send("reboot", cluster.node(nodes[0]))
    assert running.wait().state == "paused"
    return running.record.id


def test_pause_and_resume_from_another_kernel(bed):
    nodes, other = rack(bed, 2), bed.connect()
    running = resume(other, paused(bed, nodes))
    until(lambda: "Verify" in "".join(opskit.actions(other)["step"]))
    bed.sandbox._cloud.send("reboot", other.node(nodes[1]))
    assert running.result().message == "2 of 2 nodes done."


def test_a_replaced_node_is_not_acted_on(bed):
    nodes, other = rack(bed, 2), bed.connect()
    id_ = paused(bed, nodes)
    bed.admin.delete("Node", nodes[1])
    bed.admin.create(m.node(nodes[1], {RACK: "r"}))
    ended = resume(other, id_).wait()
    assert (ended.state, f"{nodes[1]} was replaced" in ended.message) == ("incomplete", True)
    assert not bed.cordoned(nodes[1])


def test_a_dead_rollout_is_resumed_with_no_node_rebooted_twice(bed):
    nodes, doomed = rack(bed, 3), bed.connect(lease=0.6, guards={"rack_budget": 1})

    def die_in_the_second(method, path, send):
        if bed.signals(nodes[1]):
            raise Unreachable("dead") if is_heartbeat() else Killed()
        return send()

    intercept(doomed, die_in_the_second)
    plan = roll(doomed)
    with pytest.raises(Killed):
        plan.run()
    until(lambda: "running" not in set(opskit.actions(bed.connect())["state"]))
    assert resume(bed.connect(), plan.id).result().state == "succeeded"
    assert [bed.signals(node) for node in nodes] == [1, 1, 1]


def test_an_empty_selection_is_an_error(cluster):
    with pytest.raises(InvalidInput, match="selector is empty"):
        opskit.plan_rollout(cluster, "reboot", selector=" ")
    with pytest.raises(NotFound, match="No node matches"):
        opskit.plan_rollout(cluster, "reboot", selector="no=such")
    with pytest.raises(InvalidInput, match="different routes"):
        opskit.plan_rollout(cluster, "terminate", ["gpu-040", "gpu-060"])


def test_metrics_and_pruning(bed):
    cluster, registry = bed.connect(), CollectorRegistry()
    registry.register(action_metrics(cluster))
    done = opskit.plan(cluster, "reboot", bed.node(), reason="x").run()
    running = opskit.plan(cluster, "reboot", bed.node(), reason="x", route="manual").start()
    assert (
        registry.get_sample_value("opskit_actions", {"kind": "reboot", "state": "succeeded"}) == 1
    )
    assert registry.get_sample_value("opskit_time_to_repair_seconds_gsum", {"kind": "reboot"}) > 0
    assert prune(cluster, timedelta(days=1)) == []
    assert prune(cluster, timedelta(0)) == [done.id]
    assert list(opskit.actions(cluster)["id"]) == [running.record.id]
    running.cancel()
    running.wait()
