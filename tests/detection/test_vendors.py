"""What each vendor publishes: its conditions, labels and taints, and its devices."""

import json

import pytest

import opskit
from opskit.detection.findings import faults_of
from opskit.sandbox import manifests as m
from tests.support.objects import at, node, pod, published, recording, rows

c = m.condition
OCI = "oci.oraclecloud.com/GpuHealthMonitoring"
EFA = "vpc.amazonaws.com/efa"
NEURON = {f"aws.amazon.com/neuron{k}": n for k, n in (("", "16"), ("device", "16"), ("core", "32"))}


def offering(capacity, allocatable=(), labels=None, name="n", annotations=None):
    made = node(name, labels=labels, capacity=capacity, allocatable=capacity | dict(allocatable))
    made["metadata"]["annotations"] = annotations or {}
    return made


def outcomes(*items):
    return rows(opskit.scan(recording(*items)), "node", "outcome")


@pytest.mark.parametrize(
    ("type_", "bad", "reason", "outcome"),
    [
        ("GpuEcc", "True", "GpuEccHasIssues", "failed"),
        ("Rocminfo", "True", "RocminfoHasIssues", "failed"),
        ("RdmaLink", "True", "RdmaLinkHasIssues", "failed"),
        ("OcaVersion", "True", "OcaVersionHasIssues", "warning"),
        (f"{OCI}FaultDetected", "True", "", "failed"),
        (f"{OCI}Unavailable", "True", "", "warning"),
        ("GpuNvlink", "True", "GpuNvlinkBad", "failed"),
        ("IbDev", "True", "IbDevBad", "failed"),
        ("GpuThrottle", "True", "GpuThrottleYes", "warning"),
        ("NVLinkDown", "True", "", "failed"),
        ("UnhealthyNvidiaDCGMServices", "True", "", "warning"),
        ("GPUUnhealthy", "True", "HealthCheckFailed", "failed"),
        ("AMDGPUProblem", "True", "AMDGPUIsDown", "failed"),
        ("AMDGPUHBMError", "True", "", "failed"),
        ("AMDGPUGeneralApplicationFault", "True", "", "warning"),
        ("NeuronHealth", "True", "NeuronHasError_DMA_ERROR", "failed"),
        ("AcceleratedHardwareReady", "False", "NeuronHBMUncorrectableError", "failed"),
    ],
)
def test_each_condition_in_its_own_polarity(type_, bad, reason, outcome):
    good = {"True": "False", "False": "True"}[bad]
    assert outcomes(node("n", c(type_, bad, reason))) == [("n", outcome)]
    assert outcomes(node("n", c(type_, good))) == []


@pytest.mark.parametrize("type_", ["GpuEcc", "RdmaLink", "AMDGPUProblem", "NeuronHealth"])
def test_a_check_that_could_not_run_is_neither_a_fault_nor_health(type_):
    assert outcomes(node("n", c(type_, "Unknown"))) == [("n", "warning")]


def test_a_sites_condition_of_the_same_name_and_the_other_polarity_fails_nothing():
    assert outcomes(node("n", c("GpuCount", "True", "GpuCountGood"))) == []
    assert outcomes(node("n", c("AMDGPUHealthy", "True"))) == []


@pytest.mark.parametrize(("xid", "outcome"), [(79, "failed"), (13, "warning")])
def test_a_vendors_xid_check_goes_by_the_xid(xid, outcome):
    said = f"GPU Xid errors detected: NVRM: Xid (PCI:0000:53:00): {xid}, pid=1"
    assert outcomes(node("n", c("GpuXid", "True", "GpuXidBad", said))) == [("n", outcome)]


@pytest.mark.parametrize(
    ("key", "good", "bad", "outcome"),
    [
        ("metricsexporter.amd.com.gpu.12.state", "healthy", "unhealthy", "failed"),
        ("cloud.google.com/gke-tpu-partition-4x4x4-state", "HEALTHY", "UNHEALTHY", "warning"),
        ("aiinfra/nccl-healthcheck-result", "pass", "fail", "warning"),
    ],
)
def test_health_labels(key, good, bad, outcome):
    assert outcomes(node("n", labels={key: bad})) == [("n", outcome)]
    assert outcomes(node("n", labels={key: good, "example.com/other": bad})) == []


@pytest.mark.parametrize(
    ("value", "found"), [("AMDGPUXgmi", [("n", "failed")]), ("AMDGPUGeneralApplicationFault", [])]
)
def test_amds_taint_unless_it_is_for_the_applications_fault(value, found):
    taint = {"key": "amd-gpu-unhealthy", "value": value, "effect": "NoSchedule"}
    assert outcomes(node("n", taints=[taint])) == found


@pytest.mark.parametrize(
    ("resources", "gpus"),
    [
        ({"amd.com/gpu": "8"}, 8),
        ({"amd.com/cpx_nps4": "24", "amd.com/spx_nps1": "5"}, 29),
        (NEURON, 16),
        ({"google.com/tpu": "4"}, 4),
        ({"habana.ai/gaudi": "8"}, 8),
        ({"volcano.sh/vgpu-number": "80"}, 80),
        ({EFA: "32"}, 0),
        ({"rdma/hca_shared_devices_a": "1k"}, 0),
        ({"nvidia.com/mlnxnics": "16"}, 0),
        ({"nvidia.com/sriov-rdma-vf": "16"}, 0),
    ],
)
def test_devices_are_counted_once_and_one_that_is_not_allocatable_is_a_fault(resources, gpus):
    whole = recording(offering(resources))
    assert rows(opskit.fleet(whole), "health", "gpus") == [("healthy", gpus)]
    for name in resources:
        cluster = recording(offering(resources, {name: "3"}))
        assert rows(opskit.scan(cluster), "outcome") == [("failed",)]
        assert faults_of(cluster.config, cluster.node("n")), "A repair would be verified"


@pytest.mark.parametrize("name", ["example.com/processor", "example.com/libraries", "memory"])
def test_other_resources_may_be_held_back(name):
    assert outcomes(offering({name: "8"}, {name: "7"})) == []


@pytest.mark.parametrize(
    ("resource", "amount", "used"),
    [
        ("google.com/tpu", 4, 4),
        ("aws.amazon.com/neurondevice", 2, 2),
        ("aws.amazon.com/neuroncore", 32, 1),
        (EFA, 4, 0),
    ],
)
def test_what_a_pod_holds(resource, amount, used):
    asking = pod("p", "n")
    asking["spec"]["containers"][0]["resources"] = {"limits": {resource: str(amount)}}
    assert list(opskit.fleet(recording(offering(NEURON), asking))["used"]) == [used]


@pytest.mark.parametrize(("capacity", "found"), [("8", []), ("7", [("n", "failed")])])
def test_gaudis_are_counted_against_their_label(capacity, found):
    labels = {"habana.ai/device.count": "8"}
    assert outcomes(offering({"habana.ai/gaudi": capacity}, labels=labels)) == found


@pytest.mark.parametrize("resource", [EFA, "google.com/tpu"])
def test_fewer_devices_than_nodes_of_the_same_type(resource):
    def typed(name, type_, number):
        labels = {"node.kubernetes.io/instance-type": type_}
        return offering({resource: str(number)}, labels=labels, name=name)

    peers = [typed(f"peer-{each}", "big", 4) for each in range(3)]
    assert outcomes(typed("n", "big", 3), typed("other", "small", 1), *peers) == [("n", "warning")]
    assert outcomes(typed("n", "big", 3), *peers[:2]) == []


def shared(*health, resource=m.GPU, name="n", register=None):
    cards = [{"id": f"GPU-{n}", "count": 10, "health": ok} for n, ok in enumerate(health)]
    labels = {"nvidia.com/gpu.count": "2", "node.kubernetes.io/instance-type": "big"}
    annotations = {"hami.io/node-nvidia-register": register or json.dumps(cards)}
    return offering({resource: str(10 * len(cards))}, (), labels, name, annotations)


VGPUS = {
    "whole": (shared(True, True), None),
    "under another name": (shared(True, True, resource="example.com/vgpu"), None),
    "under Volcano's name": (shared(True, True, resource="volcano.sh/vgpu-number"), None),
    "a bad card": (shared(True, False), "failed"),
    "a card left out": (shared(True), "warning"),
    "garbled": (shared(True, True, register="[{"), "warning"),
}


@pytest.mark.parametrize("case", VGPUS)
def test_the_cards_behind_vgpus(case):
    given, outcome = VGPUS[case]
    assert outcomes(given) == ([("n", outcome)] if outcome else [])


def test_whole_cards_are_not_fewer_than_their_peers_vgpus():
    plain = offering({m.GPU: "2"}, labels={"node.kubernetes.io/instance-type": "big"})
    assert outcomes(plain, *(shared(True, True, name=f"peer-{n}") for n in range(3))) == []


def taint_rule(selector, key="example.com/unhealthy", effect="NoSchedule", name="r"):
    taint = {"key": key, "effect": effect, "timeAdded": m.at(at(0))}
    return {
        "apiVersion": "resource.k8s.io/v1alpha3",
        "kind": "DeviceTaintRule",
        "metadata": {"name": name},
        "spec": {"deviceSelector": selector, "taint": taint},
    }


@pytest.mark.parametrize(
    ("key", "effect", "outcome"),
    [
        ("gpu.amd.com/unhealthy", "NoSchedule", "failed"),
        ("gpu.amd.com/unhealthy", "None", "warning"),
        ("gpu.amd.com/repartitioning", "NoExecute", "warning"),
        ("example.com/default-pool", "NoSchedule", "warning"),
        ("gpu.nvidia.com/gpu-lost", "NoSchedule", "failed"),
    ],
)
def test_any_drivers_taint_shows_and_one_that_names_a_fault_fails(key, effect, outcome):
    tainted = published(taint={"key": key, "effect": effect})
    assert outcomes(offering({}), tainted) == [("n", outcome)]
    first = tainted["spec"]["devices"][0]
    first["basic"] = {"taints": first.pop("taints")}
    tainted["apiVersion"] = "resource.k8s.io/v1beta1"
    assert outcomes(offering({}), tainted) == [("n", outcome)]


def test_a_shortage_names_its_resource_and_both_counts():
    devices, cores = "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"
    found = opskit.scan(recording(offering({devices: "16", cores: "32"}, {cores: "30"})))
    assert [*found["raw"]] == [f"{cores} has capacity 32 and allocatable 30"]


@pytest.mark.parametrize(("whole", "counted"), [("8", 8), ("0", 80)])
def test_cards_that_are_also_offered_as_vgpus_count_once(whole, counted):
    both = offering({m.GPU: whole, "volcano.sh/vgpu-number": "80"})
    assert recording(both).node("n").gpus == counted


ON_BOTH = [("n", "warning"), ("other", "warning")]
TAINT_RULES = {
    "one device": (taint_rule({"pool": "n", "device": "gpu-1"}), [("n", "failed")]),
    "one pool": (taint_rule({"driver": "gpu.amd.com", "pool": "n"}), [("n", "failed")]),
    "maintenance": (taint_rule({"pool": "n"}, "example.com/firmware"), [("n", "warning")]),
    "a dry run": (taint_rule({"pool": "n"}, effect="None"), [("n", "warning")]),
    "narrowed by CEL": (taint_rule({"pool": "n", "deviceClassName": "x"}), [("n", "warning")]),
    "a whole driver": (taint_rule({"driver": "gpu.amd.com"}), ON_BOTH),
    "an empty selector": (taint_rule({}), ON_BOTH),
    "no selector": (taint_rule(None), []),
    "another driver": (taint_rule({"driver": "gpu.nvidia.com", "pool": "n"}), []),
    "another device": (taint_rule({"pool": "n", "device": "gpu-7"}), []),
}


@pytest.mark.parametrize("case", TAINT_RULES)
def test_device_taint_rules(case):
    rule, found = TAINT_RULES[case]
    fleet = [offering({}), offering({}, name="other"), published(), published("other")]
    assert outcomes(*fleet, rule) == found


@pytest.mark.parametrize(
    ("case", "gpus"),
    [
        ("one device", 1),
        ("one pool", 0),
        ("a dry run", 2),
        ("narrowed by CEL", 2),
        ("no selector", 2),
    ],
)
def test_the_fleet_counts_the_dra_devices_that_no_taint_bars(case, gpus):
    table = opskit.fleet(recording(offering({}), published(), TAINT_RULES[case][0]))
    assert (list(table["gpus"]), table["used"].isna().all()) == ([gpus], True)


def test_nor_one_that_its_driver_bars():
    tainted = published(taint={"key": "gpu.amd.com/unhealthy", "effect": "NoSchedule"})
    assert list(opskit.fleet(recording(offering({}), tainted))["gpus"]) == [1]


def test_a_recording_without_the_rules_does_not_complain_of_them():
    table = opskit.scan(recording(offering({}), published()))
    assert "taint" not in str(table.attrs).lower()


@pytest.mark.parametrize(("slices", "found"), [(1, [("n", "failed")]), (2, [])])
def test_devices_are_missed_only_from_a_pool_that_is_whole(slices, found):
    gaudi = offering({}, labels={"habana.ai/device.count": "8"})
    assert outcomes(gaudi, published(driver="gaudi.intel.com", devices=4, slices=slices)) == found
