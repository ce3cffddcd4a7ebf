"""Unknown is not healthy: GPUs that nothing watches."""

import json

import pandas as pd
import pytest

import opskit
from opskit.cli.doctor import examine
from opskit.detection.monitors import gpu_conditions
from opskit.sandbox import manifests as m
from tests.support.incidents import Rank, why
from tests.support.objects import node, pod, published, recording, rows, unwatched

c = m.condition


def monitored(*items):
    return opskit.fleet(recording(*items))["monitored"].tolist()


def doctor(*items):
    table = examine(lambda: recording(*items), None)
    return rows(table[table["check"] == "GPU monitors"], "result", "detail")


def test_it_has_no_row_and_its_health_is_as_it_was():
    cluster = recording(unwatched("bare"), unwatched("cpu", capacity={}), node("watched"))
    found, table = opskit.scan(cluster), opskit.fleet(cluster)
    assert (found.empty, found.attrs["not_monitored"]) == (True, ("bare",))
    assert json.loads(json.dumps(found.copy().attrs))["not_monitored"] == ["bare"]
    assert set(table["health"]) == {"healthy"}
    assert table["monitored"].tolist() == [False, pd.NA, True]
    assert opskit.scan(cluster, nodes=["watched"]).attrs["not_monitored"] == ()


@pytest.mark.parametrize(
    "given",
    [
        *(
            [unwatched("n", capacity={name: "4"})]
            for name in (
                "amd.com/gpu",
                "aws.amazon.com/neuron",
                "google.com/tpu",
                "habana.ai/gaudi",
            )
        ),
        [unwatched("n", capacity={m.GPU: "0"})],
        [unwatched("n", capacity={}, labels={"nvidia.com/gpu.present": "true"})],
        [unwatched("n", capacity={}), published()],
        [unwatched("n", c("nvidia.com/GPUDriverInstalled", "True"))],
        [unwatched("n", c("KernelDeadlock", "False"), c("RdmaLink", "False"))],
        [unwatched("n", c("UnhealthyNvidiaDevicePlugin", "False"), c("OutputBlocked", "False"))],
    ],
)
def test_any_accelerator_needs_a_monitor_of_accelerators(given):
    assert monitored(*given) == [False]


def test_a_dra_driver_of_something_else_is_no_accelerator():
    assert monitored(unwatched("n", capacity={}), published(driver="dra.net")) == [pd.NA]


@pytest.mark.parametrize(
    "given",
    [
        unwatched("n", c("AcceleratedHardwareReady", "True")),
        unwatched("n", c("NVLinkStatusInactive", "False")),
        unwatched("n", c("AMDGPUProblem", "False")),
        unwatched("n", c("NeuronHealth", "False")),
        unwatched("n", c("oci.oraclecloud.com/GpuHealthMonitoringFaultDetected", "False")),
        unwatched("n", c("example.com/GaudiHealthy", "True")),
        unwatched("n", labels={"metricsexporter.amd.com.gpu.0.state": "healthy"}),
        unwatched("n", labels={"cloud.google.com/gke-tpu-partition-4x4x4-state": "HEALTHY"}),
    ],
)
def test_each_vendors_monitor_counts_and_a_sites_own(given):
    assert monitored(given) == [True]


def test_no_public_sample_of_a_healthy_node_has_a_finding(data):
    samples = data / "samples"
    paths = [*samples.glob("*-nodes/*"), samples / "sbctl-bundle"]
    found = {path.name: opskit.scan(opskit.load(path)) for path in paths}
    assert len(found) == 7
    assert [name for name, table in found.items() if not table.empty] == []
    bare = {name: names for name, t in found.items() if (names := t.attrs["not_monitored"])}
    assert bare == {"gpuNodesSampleOutput.json": ("nori",)}


def test_an_add_on_that_is_not_configured_is_no_monitor_and_so_not_down():
    def said(configured):
        oci = "oci.oraclecloud.com/GpuHealthMonitoring"
        given = c(f"{oci}Configured", configured), c(f"{oci}FaultDetected", "Unknown")
        cluster = recording(unwatched("n", *given))
        found = opskit.scan(cluster)
        return [*found["reason"]], found.attrs["not_monitored"], gpu_conditions(cluster.node("n"))

    assert said("False") == ([], ("n",), ())
    assert said("True")[:2] == (["MonitorDown"], ())


def test_a_repair_does_not_wait_for_a_condition_that_a_reboot_removes():
    cluster = recording(unwatched("n", c("XidCriticalError", "True"), c("GpuEcc", "False")))
    assert gpu_conditions(cluster.node("n")) == ("GpuEcc",)


def test_a_verdict_says_it_once_and_only_of_its_own_nodes():
    def notes(ranks, *nodes):
        return [note for note in why([Rank()] * ranks, *nodes).notes if "monitor" in note]

    assert notes(2, unwatched("other")) == []
    [note] = notes(2, unwatched("n1"))
    assert "not monitored on n1," in note
    [note] = notes(40, *(unwatched(f"n{index}") for index in range(40)))
    assert "not monitored on 40 nodes" in note
    [note] = notes(2, node("n1", c("DCGMError", "True")))
    assert "down on n1," in note


def test_doctor_gives_each_fix_once():
    on_aws = unwatched("aws")
    on_aws["spec"]["providerID"] = "aws:///us-east-1a/i-1"
    amd = [unwatched("amd", capacity={}), published("amd")]
    lines = doctor(on_aws, *amd, node("fine"), *(unwatched(f"n{index}") for index in range(50)))
    assert [result for result, _ in lines] == ["warning"] * 3
    wanted = [("(amd)", "AMD's GPU Operator"), ("(aws)", "EKS"), ("50 GPU nodes", "NVSentinel")]
    for (_, detail), (which, fix) in zip(lines, wanted, strict=True):
        assert which in detail
        assert fix in detail


def test_doctor_names_an_agent_that_says_nothing_of_gpus():
    owner = {"kind": "DaemonSet", "name": "node-problem-detector", "controller": True}
    [(_, detail)] = doctor(unwatched("n"), pod("npd-x", "n", gpus=0, ownerReferences=[owner]))
    assert "ml/npd-x is on n but publishes no GPU condition" in detail


def test_doctor_has_nothing_to_fix():
    assert [result for result, _ in doctor(node("n"), unwatched("cpu", capacity={}))] == ["ok"]
    assert [result for result, _ in doctor(unwatched("cpu", capacity={}))] == ["absent"]
