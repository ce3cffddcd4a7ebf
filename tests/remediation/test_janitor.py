"""The janitor's route, against its webhook, its timeouts and its manual mode."""

import pytest

import opskit
from opskit.errors import Unreachable
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.janitor import HABIT, TIMEOUT
from tests.support.faults import intercept

PLUGIN = "nvidia.com/gpu.deploy.device-plugin"


def start(cluster, node, kind="reboot", **options):
    return opskit.plan(cluster, kind, node, reason="x", route="janitor", **options).start()


def begun(bed, running):
    return until(lambda: (bed.admin.get("RebootNode", running.record.id) or {}).get("status"))


def test_a_lost_reply_meets_the_webhook(bed):
    node, cluster, lost = bed.node(), bed.connect(), []

    def lose_the_reply(method, path, send):
        reply = send()
        if method == "POST" and path.endswith("rebootnodes") and bed.cordoned(node) and not lost:
            lost.append(path)
            raise Unreachable("reply lost")
        return reply

    intercept(cluster, lose_the_reply)
    assert start(cluster, node).wait().state == "succeeded"
    assert (len(lost), bed.signals(node)) == (1, 1)


def test_a_janitor_that_goes_down_before_the_request_has_refused_it(bed):
    node = bed.node()
    release = bed.slow_pod(node)
    running = start(bed.connect(), node)
    with bed.janitor_down():
        release()
        ended = running.wait()
    assert (ended.state, ended.signal.outcome) == ("failed", "refused")
    assert (bed.cordoned(node), bed.lease(node)) == (False, None)


def test_a_request_that_cannot_be_withdrawn_is_named_with_its_remedy(bed):
    node = bed.node()
    with bed.without("Janitor"):
        running = start(bed.connect(), node)
        until(lambda: running.record.done("signal"))
        with bed.janitor_down():
            running.cancel()
            ended = running.wait()
        assert f"kubectl delete rebootnode {ended.id}" in ended.message
        assert (ended.open, bed.cordoned(node), bed.lease(node)) == (False, True, None)


@pytest.mark.parametrize("ending", ["cancel", "timeout"])
@pytest.mark.parametrize("habit", ["manual", "provider-down"])
def test_a_request_that_is_begun_and_not_sent_is_deleted(bed, habit, ending):
    node = bed.node(annotations={HABIT: habit})
    hasty = {"reboot": 0.1, "manual": 0.1, "janitor_pickup": 4} if ending == "timeout" else {}
    cluster = bed.connect(**hasty)
    running = start(cluster, node)
    if ending == "cancel":
        begun(bed, running)
        running.cancel()
    ended = running.wait()
    assert (bed.admin.get("RebootNode", ended.id), bed.signals(node)) == (None, 0)
    until(lambda: not opskit.plan(cluster, "uncordon", node).blockers)


def test_a_reboot_by_hand_in_manual_mode_is_noticed(bed):
    node, cluster = bed.node(annotations={HABIT: "manual"}), bed.connect()
    running = start(cluster, node)
    until(lambda: "manual mode" in running.record.step("janitor").note)
    bed.sandbox._cloud.send("reboot", cluster.node(node))
    assert running.wait().state == "succeeded"
    assert (bed.admin.get("RebootNode", running.record.id), bed.cordoned(node)) == (None, False)


def test_a_reset_that_the_janitor_gives_up_leaves_no_service_off(bed):
    node = bed.node({PLUGIN: "true"}, annotations={TIMEOUT: "0"})
    stubborn = {"kubernetes.io/config.mirror": "x"}
    bed.pod(node, annotations=stubborn, spec={"nodeSelector": {PLUGIN: "true"}})
    ended = start(bed.connect(), node, "gpu-reset", gpus="all").wait()
    assert (ended.state, "Pods did not stop" in ended.message) == ("failed", True)
    assert bed.get(node)["metadata"]["labels"][PLUGIN] == "true"


def test_the_janitors_own_timeout_is_reported(bed, monkeypatch):
    monkeypatch.setattr(bed.sandbox._cloud, "send", lambda verb, node: None)
    node = bed.node(annotations={TIMEOUT: "0"})
    ended = start(bed.connect(), node).wait()
    assert (ended.state, "Timeout" in ended.message, bed.cordoned(node)) == ("failed", True, True)


def test_one_refusal_by_koordinator_drops_no_other_pods_hold(bed):
    node, spare = bed.movable(2)
    bed.pod(node, spec={"schedulerName": "koord-scheduler"}, name="a-single-replica")
    options = {"route": "koordinator", "overrides": "likely-failure"}
    ended = opskit.plan(bed.connect(), "migrate", node, reason="x", **options).start().wait()
    assert (ended.state, len(bed.pods_on(spare)), len(ended.evicted)) == ("failed", 2, 2)
    assert [hold["status"]["phase"] for hold in bed.admin.items("Reservation")] == ["Succeeded"] * 2


def test_a_reset_by_pci_id_goes_by_the_uuid_that_the_fault_names(bed):
    node = bed.node()
    bed.admin.set_conditions(node, m.xid(node, 119, "timeout", "COMPONENT_RESET"))
    plan = opskit.plan(bed.connect(), "gpu-reset", node, reason="x", gpus="0000:53:00")
    assert plan.run().options.gpus == (f"GPU-{m.stable_id(node + '/gpu')}",)
    assert "by PCI id" in repr(opskit.plan(bed.connect(), "gpu-reset", node, gpus="0000:64:00"))
