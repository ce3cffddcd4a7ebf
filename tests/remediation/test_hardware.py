"""Reboot, terminate and GPU reset, on each route, when things go right and when they do not."""

import json
import threading

import pytest
from grpc import StatusCode

import opskit
from opskit.config import GpuReset
from opskit.errors import ActionFailed
from opskit.model.journal import Options
from opskit.model.kinds import NODES
from opskit.remediation.routes.job import job_spec
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.cloud import INCURABLE
from opskit.testing import Sandbox, mock_csp
from tests.support.bed import LOCKS, Bed

PLUGIN, DCGM = "nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu.deploy.dcgm"
UUID = "GPU-455d8f70-2051-db6c-0430-ffc457bff834"


@pytest.fixture
def mock():
    with mock_csp() as (started, _):
        yield started


def through(bed, mock, kind, node, **timeouts):
    cluster = bed.connect(context={"csp": {"address": mock.address}}, **timeouts)
    return opskit.plan(cluster, kind, node, reason="x").start().wait()


def sent(mock):
    return sum(method != "IsNodeReady" for method, _ in mock.calls)


def conditions(journal):
    return {condition.type: condition.status for condition in journal.conditions}


def faulty(bed, **options):
    node = bed.node(**options)
    bed.admin.set_conditions(node, m.xid(node, 79, "gone", "RESTART_BM"), allocatable={m.GPU: "7"})
    return node


@pytest.mark.parametrize("route", ["csp", "janitor"])
def test_a_reboot_is_done_on_a_new_boot_id_ready_and_gpus_back(bed, route):
    node = faulty(bed)
    journal = opskit.plan(bed.connect(), "reboot", node, reason="x", route=route).run()
    assert journal.message == "Verified. New boot ID, Ready, 8 of 8 GPUs."
    assert conditions(journal) == {"SignalSent": "True", "NodeReady": "True"}
    assert journal.start_time < journal.completion_time
    assert bed.get(node)["status"]["nodeInfo"]["bootID"] != journal.node.boot_id
    assert (bed.signals(node), bed.cordoned(node)) == (1, False)


def test_a_fault_that_outlasts_its_reboot_fails_it_and_escalates(bed):
    node, cluster = faulty(bed, annotations={INCURABLE: "x"}), bed.connect(fault_clear=0.3)
    with pytest.raises(ActionFailed, match=r"not healthy.*XID 79.*is cordoned"):
        opskit.plan(cluster, "reboot", node, reason="x").run()
    until(lambda: list(opskit.scan(cluster)["action"]) == ["inspect"])
    assert "did not cure it" in opskit.scan(cluster)["message"][0]


def test_a_provider_that_says_ready_without_rebooting(bed, mock):
    node = bed.node()
    journal = through(bed, mock, "reboot", node, reboot=0.5)
    assert journal.state == "failed"
    assert "the provider says ready, but the boot ID has not changed" in journal.message
    assert (sent(mock), bed.cordoned(node), conditions(journal)["NodeReady"]) == (1, True, "False")


def test_a_provider_that_hangs_is_not_asked_again(bed, mock):
    release = threading.Event()
    mock.on_call = lambda *_: release.wait()
    journal = through(bed, mock, "reboot", bed.node(), signal=2, reboot=0.3)
    release.set()
    assert (journal.state, sent(mock), conditions(journal)["SignalSent"]) == (
        "failed",
        1,
        "Unknown",
    )
    assert "unknown, and it will not be sent again" in journal.message


def test_a_provider_that_dies_after_accepting(bed, mock):
    node = bed.node()
    cluster = bed.connect(context={"csp": {"address": mock.address}})
    running = opskit.plan(cluster, "reboot", node, reason="x").start()
    until(lambda: running.record.done("signal"))
    mock.stop()
    bed.sandbox._cloud.send("reboot", cluster.node(node))
    assert "The provider could not be asked" in running.result().message
    assert sent(mock) == 1


def test_a_refused_signal_restores_a_healthy_node(bed, mock):
    node = bed.node()
    mock.reboot_fails(StatusCode.PERMISSION_DENIED, "no")
    journal = through(bed, mock, "reboot", node)
    assert "refused, so it did not happen" in journal.message
    assert conditions(journal) == {"SignalSent": "False", "NodeReady": "False"}
    assert not bed.cordoned(node)


def test_an_unreachable_provider_blocks_the_plan(bed, mock):
    mock.stop()
    cluster = bed.connect(context={"csp": {"address": mock.address}})
    assert (
        "Cannot reach the provider"
        in opskit.plan(cluster, "reboot", bed.node()).blockers[0].message
    )


@pytest.mark.cluster
def test_an_api_server_restart_in_mid_action(tmp_path):
    with Sandbox(tmp_path / "own", fleet=False, reboot_seconds=1) as sandbox:
        bed = Bed(sandbox, tmp_path)
        node = bed.node()
        running = opskit.plan(bed.connect(api_outage=120), "reboot", node, reason="x").start()
        until(lambda: bed.signals(node))
        sandbox._plane.stop("kube-apiserver")
        assert not running.done
        sandbox._plane.start_api_server()
        assert running.result().state == "succeeded"
        assert (bed.signals(node), bed.lease(node), bed.cordoned(node)) == (1, None, False)


@pytest.mark.parametrize("route", ["csp", "janitor"])
def test_terminate(bed, route):
    node = bed.node()
    journal = opskit.plan(bed.connect(), "terminate", node, reason="x", route=route).run()
    assert conditions(journal) == {"SignalSent": "True", "NodeTerminated": "True"}
    assert bed.sandbox.signals(node) == [("SendTerminateSignal", node)]
    assert bed.get(node) is None


def test_terminate_times_out_if_the_node_stays_ready(bed, mock):
    node = bed.node()
    assert "still Ready" in through(bed, mock, "terminate", node, terminate=0.3).message
    assert bed.get(node)


def test_terminating_a_node_that_was_down_proves_nothing(bed, mock):
    node = bed.node()
    bed.admin.set_conditions(node, m.condition("Ready", "Unknown"))
    journal = through(bed, mock, "terminate", node)
    assert journal.state == "unconfirmed"
    assert "Not confirmed: that the machine has stopped" in journal.message


def test_manual_mode_waits_for_an_outside_actor(bed):
    node, cluster = bed.node(), bed.connect()
    running = opskit.plan(cluster, "reboot", node, reason="x", route="manual").start()
    until(lambda: running.record.step("verify").note)
    assert bed.lease(node)
    bed.sandbox._cloud.send("reboot", cluster._api.get(NODES, node))
    assert conditions(running.result())["ManualMode"] == "True"
    assert bed.signals(node) == 0


def test_the_janitor_is_the_default_where_it_runs(bed, cluster):
    assert (
        opskit.plan(bed.connect(context={"route": "auto"}), "reboot", bed.node()).route == "janitor"
    )
    assert opskit.plan(cluster, "reboot", "gpu-040").route == "csp"


def test_a_request_that_the_janitor_never_begins_is_withdrawn(bed, monkeypatch):
    loop, node = bed.sandbox._loop, bed.node()
    others = [each for each in loop.controllers if type(each).__name__ != "Janitor"]
    monkeypatch.setattr(loop, "controllers", others)
    plan = opskit.plan(bed.connect(janitor_pickup=0.3), "reboot", node, reason="x", route="janitor")
    with pytest.raises(ActionFailed, match="Is the janitor running"):
        plan.run()
    assert (bed.admin.get("RebootNode", plan.id), bed.lease(node), bed.cordoned(node)) == (
        None,
        None,
        False,
    )


def with_services(bed, **options):
    node = bed.node({PLUGIN: "true", DCGM: "false"}, **options)
    spec = m.pod_spec(nodeSelector={PLUGIN: "true"}, tolerations=[{"operator": "Exists"}])
    bed.admin.create(m.workload("DaemonSet", f"{bed.namespace}/plugin", spec))
    return node, until(lambda: bed.pods_on(node))[0]


def switches(bed, node):
    labels = bed.get(node)["metadata"]["labels"]
    return labels[PLUGIN], labels[DCGM]


def test_gpu_reset_stops_the_services_and_restores_their_earlier_labels(bed):
    node, before = with_services(bed)
    bed.admin.set_conditions(node, m.xid(node, 119, "GSP", "COMPONENT_RESET"))
    journal = opskit.plan(
        bed.connect(), "gpu-reset", node, reason="x", gpus=["0000:18:00", UUID]
    ).run()
    pod = bed.admin.get("Job", f"{LOCKS}/{journal.id}")["spec"]["template"]["spec"]
    assert pod["nodeName"] == node
    assert {"name": "NVIDIA_GPU_RESETS", "value": f"{UUID},0000:18:00.0"} in pod["containers"][0][
        "env"
    ]
    assert bed.pods_on(node)[0]["metadata"]["uid"] != before["metadata"]["uid"]
    assert switches(bed, node) == ("true", "false")


def test_a_failed_reset_restores_the_labels_and_keeps_the_cordon(bed):
    node, _ = with_services(bed, annotations={INCURABLE: "x"})
    with pytest.raises(ActionFailed, match="reset Job failed"):
        opskit.plan(bed.connect(), "gpu-reset", node, reason="x", gpus="all").run()
    assert (switches(bed, node), bed.cordoned(node)) == (("true", "false"), True)


def test_a_cancelled_reset_restores_the_labels(bed):
    node = bed.node({PLUGIN: "true", DCGM: "false"})
    stubborn = {"kubernetes.io/config.mirror": "x"}
    bed.pod(node, labels={"app": "nvidia-device-plugin-daemonset"}, annotations=stubborn)
    running = opskit.plan(bed.connect(), "gpu-reset", node, reason="x", gpus="all").start()
    until(lambda: switches(bed, node) == ("false", "false"))
    running.cancel()
    assert running.wait().state == "cancelled"
    assert (switches(bed, node), bed.cordoned(node)) == (("true", "false"), False)


def test_gpu_reset_through_the_janitor(bed):
    journal = opskit.plan(
        bed.connect(), "gpu-reset", bed.node(), reason="x", gpus=UUID, route="janitor"
    ).run()
    assert bed.admin.get("GPUReset", journal.id)["spec"]["selector"] == {
        "uuids": [UUID],
        "pciBusIDs": [],
    }


@pytest.mark.parametrize(("given", "kept"), [(0, 3600), (7200, 7200)])
def test_a_finished_reset_job_is_kept_long_enough_to_be_read(tmp_path, given, kept):
    spec = {"ttlSecondsAfterFinished": given, "template": {"spec": {"containers": [{}]}}}
    (tmp_path / "job.yaml").write_text(json.dumps({"spec": spec}))
    settings = GpuReset(m.IMAGE, template=str(tmp_path / "job.yaml"))
    assert job_spec(settings, "n", Options(all_gpus=True))["ttlSecondsAfterFinished"] == kept
