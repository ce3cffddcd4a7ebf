"""Each thing that is checked again, just before harm."""

import pytest

import opskit
from opskit.errors import ActionRefused, Conflict
from opskit.model.kinds import NODES
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.bed import LOCKS
from tests.support.faults import intercept


def rebooted(bed, node):
    bed.admin.set_status("Node", node, {"nodeInfo": {"bootID": "other"}})


def lock_taken(bed, node):
    bed.admin.patch("Lease", f"{LOCKS}/{node}", {"metadata": {"ownerReferences": None}})


@pytest.mark.parametrize(("change", "state"), [(rebooted, "refused"), (lock_taken, "failed")])
def test_a_change_during_the_drain(bed, change, state):
    node = bed.node()
    release = bed.slow_pod(node)
    running = opskit.plan(bed.connect(lease=600), "reboot", node, reason="x").start()
    until(lambda: running.record.step("drain").note)
    change(bed, node)
    release()
    assert (running.wait().state, bed.signals(node)) == (state, 0)


def test_a_node_that_is_replaced_while_its_lock_is_taken(bed):
    node, cluster, replaced = bed.node(), bed.connect(), []

    def replace_it(method, path, send):
        if method == "POST" and path.endswith("/leases") and not replaced:
            bed.admin.delete("Node", node)
            replaced.append(bed.admin.create(m.node(node)))
        return send()

    intercept(cluster, replace_it)
    with pytest.raises(ActionRefused, match="replaced"):
        opskit.plan(cluster, "reboot", node, reason="x").run()


def test_a_pod_that_arrives_after_the_drain(bed):
    node, arrived = bed.node(), []

    def late(journal):
        if journal.step("signal").started and not arrived:
            arrived.append(bed.pod(node, 8))

    ended = opskit.plan(bed.connect(), "reboot", node, reason="x").start(late).wait()
    assert (ended.state, bed.signals(node)) == ("blocked", 0)


def test_an_open_journal_keeps_others_out_without_its_lease(bed):
    node = bed.node()
    first = opskit.plan(bed.connect(lease=600), "reboot", node, reason="x", route="manual").start()
    until(lambda: first.record.step("verify").started)
    bed.admin.delete("Lease", f"{LOCKS}/{node}")
    assert [b.code for b in opskit.plan(bed.connect(), "reboot", node).blockers] == ["locked"]
    first.cancel()
    first.wait()


def test_a_deletion_is_of_the_object_that_was_seen(bed):
    node, api = bed.node(), bed.connect().api
    seen = api.get(NODES, node)
    bed.admin.delete("Node", node)
    bed.admin.create(m.node(node))
    with pytest.raises(Conflict):
        api.delete(NODES, seen)
