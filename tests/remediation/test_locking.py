import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import opskit
from opskit.errors import ActionRefused, OpskitError
from opskit.remediation import Plan, abort, resume
from opskit.remediation.engine.records import new_id
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.bed import LOCKS
from tests.support.faults import intercept, is_heartbeat, is_write


def held(cluster, node):
    """A manual reboot holds its lock until it is cancelled."""
    return opskit.plan(cluster, "reboot", node, reason="INC-7", route="manual")


def race(plans):
    """Start them all at once. Returns those that were admitted."""
    gate = threading.Barrier(len(plans))

    def contend(plan):
        gate.wait()
        try:
            return plan.start()
        except ActionRefused:
            return None

    with ThreadPoolExecutor(len(plans)) as pool:
        return list(filter(None, pool.map(contend, plans)))


def finish(runs):
    for running in runs:
        running.cancel()
    assert {running.wait().state for running in runs} == {"cancelled"}


@pytest.mark.parametrize("rounds", [2, pytest.param(50, marks=pytest.mark.soak)])
def test_of_16_contenders_one_wins_every_round(bed, rounds):
    clusters = [bed.connect() for _ in range(16)]
    for _ in range(rounds):
        node = bed.node()
        seen = held(clusters[0], node)._proposal  # They all looked while it was free.
        twins = (replace(seen, cluster=each, id=new_id("reboot")) for each in clusters)
        winners = race(list(map(Plan, twins)))
        assert len(winners) == 1
        finish(winners)
        assert bed.lease(node) is None
        bed.admin.delete("Node", node)
        bed.admin.delete("ConfigMap", f"{LOCKS}/{winners[0].record.id}")


def test_the_second_is_told_who_holds_it_since_when_and_why(bed):
    node = bed.node()
    running = held(bed.connect(), node).start()
    with pytest.raises(ActionRefused, match=r"locked by sandbox-user since 20.* UTC .*INC-7"):
        opskit.plan(bed.connect(), "cordon", node, reason="x").run()
    finish([running])


def test_our_lease_has_the_shape_that_the_janitor_waits_on(bed):
    node = bed.node()
    running = held(bed.connect(), node).start()
    until(lambda: running.record.done("signal"))
    (owner,) = bed.lease(node)["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["name"], owner["blockOwnerDeletion"]) == (
        "ConfigMap",
        running.record.id,
        True,
    )
    bed.admin.create({"kind": "RebootNode", "metadata": {"name": node}, "spec": {"nodeName": node}})
    other = bed.node()  # The janitor works through this one, so it has had its turn at ours.
    opskit.plan(bed.connect(), "reboot", other, reason="x", route="janitor").run()
    assert "status" not in bed.admin.get("RebootNode", node)
    finish([running])
    until(lambda: bed.admin.get("RebootNode", node).get("status", {}).get("completionTime"))


@pytest.mark.parametrize("owners", [0, 1])
def test_a_lease_that_is_not_ours_is_never_taken_however_old(bed, owners):
    node = bed.node()
    request = {"apiVersion": "example.com/v1", "kind": "RebootNode", "name": "theirs", "uid": "u"}
    meta = m.metadata(f"{LOCKS}/{node}", ownerReferences=[request] * owners)
    spec = {"renewTime": "2020-01-01T00:00:00.000000Z", "leaseDurationSeconds": 1}
    plan = held(bed.connect(), node)
    lease = bed.admin.create({"kind": "Lease", "metadata": meta, "spec": spec})
    with pytest.raises(ActionRefused, match="RebootNode/theirs" if owners else "unknown holder"):
        plan.run()
    assert bed.lease(node) == lease


@pytest.mark.parametrize("pause_at", ["/configmaps/", "/nodes/"])
def test_a_paused_runner_that_wakes_after_a_takeover_writes_nothing(bed, pause_at):
    node, sleeper = bed.node(), bed.connect(lease=0.6)
    asleep, wake, landed = threading.Event(), threading.Event(), []

    def hook(method, path, send):
        in_background = threading.current_thread() is not threading.main_thread()
        if method == "PATCH" and pause_at in path and in_background and not is_heartbeat():
            asleep.set()
        if not asleep.is_set():
            return send()
        wake.wait()
        reply = send()
        landed.extend([path] * is_write(method, path))
        return reply

    intercept(sleeper, hook)
    first = opskit.plan(sleeper, "reboot", node, reason="x").start()
    asleep.wait()
    until(lambda: set(opskit.actions(bed.connect())["state"]) == {"stalled"})
    assert resume(bed.connect(), first.record.id).result().takeovers
    wake.set()
    with pytest.raises(OpskitError, match="taken over"):
        first.wait()
    assert (landed, bed.signals(node), bed.cordoned(node)) == ([], 1, False)


def test_a_live_runner_cannot_be_resumed_but_can_be_aborted(bed):
    node = bed.node()
    running = held(bed.connect(lease=8), node).start()
    with pytest.raises(ActionRefused, match="is alive"):
        resume(bed.connect(), running.record.id)
    assert abort(bed.connect(), running.record.id).state == "cancelled"
    assert running.wait().takeovers == ()
    assert not bed.cordoned(node)


@pytest.mark.parametrize("guard", ["fleet_budget", "rack_budget"])
def test_budgets_hold_under_concurrent_starts(bed, guard):
    nodes = [bed.node({"topology.kubernetes.io/rack": "a"}) for _ in range(9)]
    bed.admin.patch("Node", nodes.pop(), {"spec": {"unschedulable": True}})
    winners = race([held(bed.connect(guards={guard: 3}), node) for node in nodes])
    assert len(winners) == 2
    finish(winners)


def test_a_full_budget_never_blocks_the_repair_of_a_node_that_is_down(bed):
    down, fine = bed.node(), bed.node()
    bed.admin.set_conditions(down, m.condition("Ready", "Unknown"))
    cluster = bed.connect(guards={"fleet_budget": 1})
    assert [b.code for b in opskit.plan(cluster, "reboot", fine).blockers] == ["budget"]
    assert opskit.plan(cluster, "reboot", down, reason="x").run().state == "succeeded"


def test_a_full_rack_blocks_only_its_own_nodes(bed):
    down, mate, apart = (bed.node({"topology.kubernetes.io/rack": rack}) for rack in "aab")
    bed.admin.patch("Node", down, {"spec": {"unschedulable": True}})
    cluster = bed.connect(guards={"rack_budget": 1})
    assert [len(held(cluster, node).blockers) for node in (mate, apart)] == [1, 0]
