"""Nothing stays armed unseen, and every ending says what it has done and left."""

import json
import threading

import pytest

import opskit
from opskit.errors import ActionFailed, ApiError, OpskitError, Unreachable
from opskit.remediation import abort, recovery
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.testing import mock_csp
from tests.support.bed import LOCKS
from tests.support.faults import intercept

EXPORTER = "nvidia.com/gpu.deploy.dcgm-exporter"


def store(bed, name, record, **labels):
    meta = m.metadata(f"{LOCKS}/{name}", labels={"opskit.dev/journal": "open", **labels})
    bed.admin.create({"kind": "ConfigMap", "metadata": meta, "data": {"record.json": record}})


def codes(cluster, node, **options):
    return [blocker.code for blocker in opskit.plan(cluster, "cordon", node, **options).blockers]


@pytest.mark.parametrize("told_by", ["its text", "its label"])
def test_an_unreadable_journal_blocks_only_its_own_node(bed, told_by):
    its, another, cluster = bed.node(), bed.node(), bed.connect()
    if told_by == "its text":
        store(bed, "opskit-x", json.dumps({"format": 2, "node": {"name": its}}))
    else:
        store(bed, "opskit-x", "{cut", **{"opskit.dev/node-uid": bed.get(its)["metadata"]["uid"]})
    assert codes(cluster, its) == ["locked"]
    opskit.plan(cluster, "reboot", another, reason="x").run()
    assert recovery.unfinished(cluster) == []
    assert len(recovery.unreadable(cluster)) == 1
    assert opskit.actions(cluster).set_index("id").node["opskit-x"] == its


def test_an_unreadable_journal_of_no_known_node_says_how_to_go_on(bed):
    node, cluster = bed.node(), bed.connect(lease=2)
    store(bed, "opskit-x", "{cut")
    (blocker,) = opskit.plan(cluster, "cordon", node).blockers
    assert "opskit abort opskit-x" in blocker.message
    opskit.plan(cluster, "cordon", node, reason="x", overrides=blocker.code).run()
    assert abort(cluster, "opskit-x").state == "cancelled"
    assert codes(cluster, node) == []
    assert "{cut" in bed.admin.get("ConfigMap", f"{LOCKS}/opskit-x")["data"].values()


def test_an_unreadable_journal_stops_no_abort(bed):
    nodes, cluster = [bed.node(), bed.node()], bed.connect(lease=2)
    bed.slow_pod(nodes[0])
    running = opskit.plan_rollout(cluster, "reboot", nodes, reason="x").start()
    until(lambda: bed.cordoned(nodes[0]))
    store(bed, "opskit-x", '{"format": 2}')
    assert abort(bed.connect(), running.record.id).state == "cancelled"
    assert (bed.signals(nodes[0]), bed.cordoned(nodes[0])) == (0, False)


@pytest.mark.parametrize("then", ["gpu-reset", "reboot", "uncordon"])
def test_services_come_back_although_their_journal_is_lost(bed, then):
    node, cluster = bed.node({EXPORTER: "true"}), bed.connect(lease=2)
    stubborn = {"kubernetes.io/config.mirror": "x"}
    pod = bed.pod(node, annotations=stubborn, labels={"app": "nvidia-dcgm-exporter"})
    running = opskit.plan(cluster, "gpu-reset", node, reason="x", gpus="all").start()
    until(lambda: bed.get(node)["metadata"]["labels"][EXPORTER] == "false")
    bed.admin.delete("ConfigMap", f"{LOCKS}/{running.record.id}")
    with pytest.raises(OpskitError, match="was deleted"):
        running.wait()
    bed.admin.delete("Pod", pod)
    until(lambda: not bed.lease(node))
    gpus = "all" if then == "gpu-reset" else None
    plan = opskit.plan(bed.connect(), then, node, reason="x", gpus=gpus)
    assert any(EXPORTER in note for note in plan.notes)
    plan.run()
    meta = bed.get(node)["metadata"]
    assert (meta["labels"][EXPORTER], meta.get("annotations", {})) == ("true", {})


def test_an_eviction_whose_reply_was_lost_is_recorded(bed):
    node, cluster = bed.node(), bed.connect()
    key = bed.pod(node, 8)

    def lose_the_reply(method, path, send):
        reply = send()
        if path.endswith("/eviction"):
            raise Unreachable("reply lost")
        return reply

    intercept(cluster, lose_the_reply)
    journal = opskit.plan(cluster, "drain", node, reason="x").run()
    assert (len(journal.evicted), key in journal.message) == (1, True)


def test_a_provider_that_goes_away_during_the_drain_leaves_no_cordon(bed):
    node = bed.node()
    release = bed.slow_pod(node)
    with mock_csp() as (mock, _):
        cluster = bed.connect(context={"csp": {"address": mock.address}})
        running = opskit.plan(cluster, "reboot", node, reason="x").start()
    release()
    ended = running.wait()
    assert (ended.state, ended.signal, bed.cordoned(node)) == ("failed", None, False)
    assert "Evicted 1 pod" in ended.message


def test_a_cancel_says_what_was_already_evicted(bed):
    node = bed.node()
    key = bed.pod(node, 8)
    bed.slow_pod(node)
    running = opskit.plan(bed.connect(), "drain", node, reason="x").start()
    until(lambda: running.record.step("drain").note)
    running.cancel()
    assert key in running.wait().message


@pytest.mark.parametrize("outage", ["brief", "lasting"])
def test_a_start_that_fails_leaves_nothing_or_names_it(bed, outage):
    node, cluster, locked = bed.node(), bed.connect(api_outage=0.5), threading.Event()

    def fail_after_the_lock(method, path, send):
        if locked.is_set() and (outage == "lasting" or path.endswith("/configmaps")):
            raise ApiError("injected", 500)
        reply = send()
        if method == "POST" and path.endswith("/leases"):
            locked.set()
        return reply

    intercept(cluster, fail_after_the_lock)
    plan = opskit.plan(cluster, "reboot", node, reason="x")
    with pytest.raises(OpskitError) as caught:
        plan.run()
    left = recovery.unfinished(bed.connect())
    if outage == "brief":
        assert (left, bed.lease(node)) == ([], None)
    else:
        assert (len(left), f"opskit abort {plan.id}" in str(caught.value)) == (1, True)


def test_a_machine_that_only_a_poll_starts_again_is_named(bed):
    bed.admin.create(m.node("nebius") | {"spec": {"providerID": "nebius://instance-1"}})
    with mock_csp() as (mock, _):
        cluster = bed.connect(context={"csp": {"address": mock.address}})
        running = opskit.plan(cluster, "reboot", "nebius", reason="x").start()
        until(lambda: running.record.done("signal"))
        running.cancel()
        with pytest.raises(ActionFailed, match="may stay powered off"):
            running.result()
