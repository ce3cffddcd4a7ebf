"""The world does not stand still between a plan, its drain and its signal."""

import pandas as pd
import pytest

import opskit
from opskit.errors import ActionFailed, ActionRefused, Forbidden, InvalidInput
from opskit.remediation import abort
from opskit.remediation.engine.takeover import request_stop
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.bed import LOCKS
from tests.support.faults import intercept

JOB = {"job-name": "train"}


def janitor_request(bed, node):
    bed.admin.create({"kind": "RebootNode", "metadata": {"name": node}, "spec": {"nodeName": node}})


def trip_breaker(bed, node):
    meta = m.metadata(f"{LOCKS}/circuit-breaker")
    bed.admin.create({"kind": "ConfigMap", "metadata": meta, "data": {"status": "TRIPPED"}})


def driver_upgrade(bed, node):
    labels = {"nvidia.com/gpu-driver-upgrade-state": "drain-required"}
    bed.admin.patch("Node", node, {"metadata": {"labels": labels}})


def abort_unseen(bed, node):
    cluster = bed.connect()
    request_stop(cluster, opskit.actions(cluster)["id"][0])


@pytest.mark.parametrize("change", [janitor_request, trip_breaker, driver_upgrade, abort_unseen])
def test_what_happens_during_the_drain_stops_the_signal(bed, change):
    node = bed.node()
    release = bed.slow_pod(node)
    running = opskit.plan(bed.connect(lease=600), "reboot", node, reason="x").start()
    until(lambda: running.record.step("drain").note)
    change(bed, node)
    release()
    assert running.wait().state == ("cancelled" if change is abort_unseen else "blocked")
    assert running.record.signal is None
    assert bed.signals(node) == 0 or change is janitor_request


def test_an_abort_just_before_the_intent_sends_nothing(bed):
    node, cluster = bed.node(), bed.connect(lease=600)
    breaker_reads = []

    def abort_at_the_last_check(method, path, send):
        breaker_reads.extend([path] * path.endswith("circuit-breaker"))
        if len(breaker_reads) == 3 and path.endswith("circuit-breaker"):  # Plan, start, intent.
            abort_unseen(bed, node)
        return send()

    intercept(cluster, abort_at_the_last_check)
    journal = opskit.plan(cluster, "reboot", node, reason="x").start().wait()
    assert (journal.state, bed.signals(node), bed.cordoned(node)) == ("cancelled", 0, False)


def test_a_janitor_request_that_comes_after_our_signal_finds_the_node_cordoned(bed):
    node, cluster = bed.node(), bed.connect()
    running = opskit.plan(cluster, "reboot", node, reason="x", route="manual").start()
    until(lambda: running.record.done("signal"))
    janitor_request(bed, node)
    bed.sandbox._cloud.send("reboot", cluster.node(node))
    assert "is unfinished" in running.result().step("restore-cordon").note
    assert bed.cordoned(node)


def test_an_override_covers_only_what_was_shown(bed):
    node = bed.node(annotations={"draino.planet.com/conditions": "x"})
    plan = opskit.plan(bed.connect(), "cordon", node, reason="x", overrides="other-actor")
    driver_upgrade(bed, node)
    with pytest.raises(ActionRefused, match="upgrading its driver"):
        plan.run()
    journal = opskit.plan(bed.connect(), "cordon", node, reason="x", overrides="other-actor").run()
    assert len(journal.options.waived) == 2


@pytest.mark.parametrize(
    "late",
    [{"labels": JOB}, {"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]}}],
)
def test_a_late_pod_of_a_job_or_with_devices_is_not_evicted_unasked(bed, late):
    node = bed.node()
    plan = opskit.plan(bed.connect(), "drain", node, reason="x")
    bed.pod(node, **late)
    with pytest.raises(ActionRefused, match="arrived"):
        plan.run()


def test_a_rollout_pauses_at_work_that_its_preview_did_not_show(bed):
    nodes = [bed.node(), bed.node()]
    bed.pod(nodes[0], 8, labels=JOB)
    plan = opskit.plan_rollout(bed.connect(), "reboot", pd.Series(nodes), reason="x")
    bed.pod(nodes[0], 8, labels=JOB)
    bed.pod(nodes[1], 8, labels={"job-name": "new"})
    rollout = plan.start().wait()
    assert (rollout.state, [bed.signals(node) for node in nodes]) == ("paused", [1, 0])
    assert "/new arrived" in rollout.message


def test_aborting_a_rollout_tells_its_whole_wave_before_it_waits(bed):
    nodes, cluster = [bed.node() for _ in range(4)], bed.connect(lease=3)
    for node in nodes[1:]:
        bed.slow_pod(node)
    running = opskit.plan_rollout(cluster, "reboot", nodes, reason="x").start()
    until(lambda: list(opskit.actions(cluster)["step"]).count("Evict pods") == 3)
    other, requests = bed.connect(), []
    intercept(other, lambda method, path, send: (requests.append((method, path)), send())[1])
    assert abort(other, running.record.id).state == "cancelled"
    about = [(method, path) for method, path in requests if "/opskit-reboot-" in path]
    assert len({path for method, path in about[:12] if method == "PATCH"}) == 3
    assert [(bed.signals(node), bed.cordoned(node)) for node in nodes[1:]] == [(0, False)] * 3


def test_a_manual_terminate_does_not_mistake_a_reboot_for_the_end(bed):
    node = bed.node()
    running = opskit.plan(bed.connect(), "terminate", node, reason="x", route="manual").start()
    until(lambda: running.record.done("signal"))
    bed.admin.set_conditions(node, m.condition("Ready", "Unknown"))
    until(lambda: "may only be rebooting" in running.record.step("verify").note)
    bed.admin.delete("Node", node)
    assert running.result().state == "succeeded"


def test_a_gpu_that_was_missing_before_the_reboot_must_be_back_too(bed):
    node = bed.node({"nvidia.com/gpu.count": "8"}, gpus=7)
    with pytest.raises(ActionFailed, match=r"its labels count 8.*is cordoned"):
        opskit.plan(bed.connect(reboot=4), "reboot", node, reason="x").run()


def test_a_drain_that_evicts_nothing_lifts_no_earlier_cordon_and_takes_no_blame(bed):
    node, cluster = bed.node(), bed.connect()
    key = bed.pod(node, labels={"app": "db", **JOB})
    bed.budget("db", minAvailable=1)
    options = {"reason": "x", "overrides": "wait-for-pdb"}
    assert (
        opskit.plan(cluster, "reboot", node, drain_timeout=0.1, **options).start().wait().state
        == "blocked"
    )
    running = opskit.plan(cluster, "drain", node, **options).start()
    until(lambda: running.record.step("drain").note)
    running.cancel()
    assert (running.wait().state, bed.cordoned(node)) == ("cancelled", True)
    bed.admin.delete("Pod", key)
    found = opskit.investigate(bed.connect(watch=23), bed.namespace, "train")
    assert "evicted" not in found.summary


def test_a_refused_clean_up_is_named_and_frees_the_node(bed):
    (node, _), cluster = bed.movable(spare=False), bed.connect(reserve=0.2)

    def refuse(method, path, send):
        if method == "DELETE" and "/reservations/" in path:
            raise Forbidden("A webhook said no.", 403)
        return send()

    intercept(cluster, refuse)
    with pytest.raises(ActionFailed, match="Left for you to do: delete unused holds"):
        opskit.plan(cluster, "migrate", node, reason="x").run()
    assert (bed.lease(node), bed.cordoned(node)) == (None, False)


@pytest.mark.parametrize(
    ("node", "options"),
    [(["gpu-040"], {}), ("gpu-040", {"drain_timeout": "5m"}), ("gpu-040", {"reason": None})],
)
def test_arguments_of_the_wrong_type(cluster, node, options):
    with pytest.raises(InvalidInput):
        opskit.plan(cluster, "drain", node, **options)
