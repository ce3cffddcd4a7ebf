"""Done means verified: every GPU that the machine should have, and its monitor looking."""

import pytest

import opskit
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.cloud import LATE_GPUS, LATE_MONITOR, QUARANTINE

BIG = {"node.kubernetes.io/instance-type": "big"}


def reboot(cluster, node):
    return opskit.plan(cluster, "reboot", node, reason="x").start()


@pytest.mark.parametrize("told_by", ["labels", "peers"])
def test_a_node_whose_gpus_do_not_come_back(bed, told_by):
    node = bed.node({"nvidia.com/gpu.count": "8"} if told_by == "labels" else BIG, gpus=0)
    for _ in range(3):
        bed.node(BIG)
    running = reboot(bed.connect(), node)
    until(lambda: running.done or "0 of 8 GPUs" in running.record.step("verify").note)
    running.cancel()
    assert (running.wait().state, bed.cordoned(node)) == ("cancelled", True)
    assert not running.record.done("verify")


def test_gpus_and_a_monitor_that_come_back_late_are_waited_for(bed):
    node = bed.node(annotations={LATE_GPUS: "1", LATE_MONITOR: "3"})
    ended = reboot(bed.connect(fault_clear=90), node).wait()
    assert ended.message == "Verified. New boot ID, Ready, 8 of 8 GPUs."
    assert QUARANTINE not in bed.get(node)["metadata"]["annotations"]
    assert not bed.cordoned(node)


def test_a_monitor_that_stays_down_fails_the_soak(bed):
    node = bed.node()
    bed.admin.set_conditions(node, m.condition("GpuMemWatch", "Unknown"))
    ended = reboot(bed.connect(fault_clear=0.3), node).wait()
    assert (ended.state, "health is unknown" in ended.message) == ("failed", True)
    assert bed.cordoned(node)


def test_a_quarantine_that_stays_says_who_must_uncordon(bed):
    node = bed.node()
    release = bed.slow_pod(node)
    running = reboot(bed.connect(fault_clear=0.3), node)
    until(lambda: bed.cordoned(node))
    bed.admin.patch("Node", node, {"metadata": {"annotations": {QUARANTINE: "[]"}}})
    release()
    ended = running.wait()
    assert (ended.state, f"opskit act uncordon {node}" in ended.message) == ("failed", True)


def test_a_monitors_pod_must_be_ready_again(bed):
    node = bed.node()
    spec = m.pod_spec(tolerations=[{"operator": "Exists"}])
    agent = m.workload("DaemonSet", f"{bed.namespace}/gpu-health-monitor", spec)
    agent["spec"]["template"]["metadata"]["annotations"] = {m.SCRIPTED: "true"}
    bed.admin.create(agent)
    (pod,) = until(lambda: bed.pods_on(node))
    running = reboot(bed.connect(fault_clear=90), node)
    until(lambda: running.done or "gpu-health-monitor" in running.record.step("soak").note)
    assert not running.done
    bed.admin.set_status("Pod", f"{bed.namespace}/{pod['metadata']['name']}", m.running())
    assert running.wait().state == "succeeded"


def test_a_node_that_offers_none_of_its_adapters_succeeds_and_says_so(bed):
    node = bed.node()
    bed.admin.set_status("Node", node, {"capacity": {"rdma/ib": "0"}})
    assert "offers no rdma/ib devices" in reboot(bed.connect(), node).result().message


def test_a_node_with_no_monitor_succeeds_and_says_so(bed):
    node = bed.node()
    bed.admin.set_status("Node", node, {"conditions": [m.condition("Ready", "True")]})
    assert "GPU health was not checked" in reboot(bed.connect(), node).result().message


def test_the_soak_has_its_own_time_after_the_fault_has_cleared(bed):
    assert reboot(bed.connect(fault_clear=0.001, soak=1), bed.node()).wait().state == "succeeded"


def test_gpus_that_are_only_in_resource_slices(bed):
    node = bed.node({"nvidia.com/gpu.count": "2"}, gpus=0)

    def devices(number):
        return [{"name": f"gpu-{each}"} for each in range(number)]

    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.nvidia.com", "nodeName": node, "pool": pool, "devices": devices(1)}
    made = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "spec": spec}
    bed.admin.create(made | {"metadata": {"name": node}})
    running = reboot(bed.connect(), node)
    until(lambda: running.done or "1 of 2 GPUs" in running.record.step("verify").note)
    bed.admin.patch("ResourceSlice", node, {"spec": {"devices": devices(2)}})
    assert "2 of 2 GPUs" in running.result().message
    bed.admin.delete("ResourceSlice", node)
