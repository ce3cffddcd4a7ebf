from types import SimpleNamespace

import pytest

import opskit
from opskit.detection.findings import findings
from opskit.detection.gpu_faults import read_fault
from opskit.errors import InvalidInput
from opskit.investigation.overview import suggestion
from opskit.sandbox import manifests as m
from tests.support.objects import at, event, node, pod, recording, rows

c = m.condition
UUID = "GPU-455d8f70-2051-db6c-0430-ffc457bff834"


def gpus(capacity, allocatable=None, **labels):
    named = {f"nvidia.com/{key.replace('_', '.')}": value for key, value in labels.items()}
    return node("n", labels=named, capacity=capacity, allocatable=allocatable or capacity)


MIG = "nvidia.com/mig-1g.10gb"
CASES = {
    "healthy": (node("n"), None),
    "cordoned": (node("n") | {"spec": {"unschedulable": True}}, None),
    "not ready": (node("n", c("Ready", "Unknown")), ("failed", "reboot")),
    "kernel": (node("n", c("KernelDeadlock", "True")), ("failed", "reboot")),
    "pressure": (node("n", c("DiskPressure", "True")), ("warning", "none")),
    "xid 79": (node("n", m.xid("n", 79, "gone", "RESTART_BM")), ("failed", "reboot")),
    "xid 119": (node("n", m.xid("n", 119, "GSP", "COMPONENT_RESET")), ("failed", "gpu-reset")),
    "xid 13": (node("n", m.xid("n", 13, "app", "NONE")), ("warning", "none")),
    "dead monitor": (node("n", m.check("GpuDcgmConnectivityFailure", "down")), ("warning", "none")),
    "eks healthy": (
        node("n", c("AcceleratedHardwareReady", "True"), c("KernelReady", "True")),
        None,
    ),
    "eks 79": (
        node("n", c("AcceleratedHardwareReady", "False", "NvidiaXID79Error")),
        ("failed", "reboot"),
    ),
    "eks 31": (
        node("n", c("AcceleratedHardwareReady", "False", "NvidiaXID31Warning")),
        ("warning", "none"),
    ),
    "eks monitor": (
        node("n", c("AcceleratedHardwareReady", "False", "DCGMError")),
        ("warning", "none"),
    ),
    "gke 48": (
        node("n", c("XidCriticalError", "True", '{"48":true}', "boot")),
        ("failed", "gpu-reset"),
    ),
    "aks": (node("n", c("GPUMissing", "True")), ("failed", "inspect")),
    "notice": (node("n", c("VMEventScheduled", "True")), ("warning", "none")),
    "unhealthy gpu": (gpus({m.GPU: "8"}, {m.GPU: "7"}), ("failed", "reboot")),
    "missing gpu": (gpus({m.GPU: "7"}, gpu_count="8"), ("failed", "reboot")),
    "time-sliced": (gpus({m.GPU: "32"}, gpu_count="8", gpu_replicas="4"), None),
    "time-sliced, one lost": (
        gpus({m.GPU: "28"}, gpu_count="8", gpu_replicas="4"),
        ("failed", "reboot"),
    ),
    "mixed mig": (gpus({m.GPU: "0", MIG: "56"}, gpu_count="8", mig_strategy="mixed"), None),
    "mig, one lost": (gpus({MIG: "56"}, {MIG: "49"}, mig_strategy="mixed"), ("failed", "reboot")),
}


@pytest.mark.parametrize("case", CASES)
def test_built_in_rules(case):
    given, expected = CASES[case]
    assert rows(opskit.scan(recording(given)), "outcome", "action") == [expected] * bool(expected)


def test_a_finding_says_since_when_and_which_gpu():
    text = (
        f"ErrorCode:119 GPU:0 GPU_UUID:{UUID} PCI:0000:03:00 a; b Recommended "
        "Action=COMPONENT_RESET;"
    )
    cluster = recording(
        node("n", m.check("SysLogsXIDError", text, at(5)), allocatable={m.GPU: "7"})
    )
    first = opskit.scan(cluster).iloc[0]
    assert (first.since, first.xid, first.gpu_uuid, first.pci_id) == (
        at(5),
        119,
        UUID,
        "0000:03:00.0",
    )
    assert text in first.raw
    assert suggestion(findings(cluster).found) == ("gpu-reset", (UUID,))


def test_a_cut_uuid_names_no_gpu_and_an_sxid_is_no_xid():
    assert (
        read_fault(
            f"ErrorCode:119 GPU_UUID:{UUID[:20]}... Recommended Action=COMPONENT_RESET;"
        ).uuids
        == ()
    )
    assert read_fault(
        "SysLogsSXIDError=True: ErrorCode:13 x Recommended Action=CONTACT_SUPPORT;"
    ).hardware


@pytest.mark.parametrize(("rejections", "outcome"), [(1, "warning"), (5, "failed")])
def test_a_node_that_looks_fine_and_rejects_every_gpu_pod(rejections, outcome):
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "startTime": m.at(at(0))}
    cluster = recording(node("n"), *(pod(f"p{i}", "n", status=status) for i in range(rejections)))
    assert rows(opskit.scan(cluster), "detector", "outcome") == [("pod-admission", outcome)]


@pytest.mark.parametrize(
    ("value", "effect", "outcome"), [("79", "NoSchedule", "failed"), ("31", "None", "warning")]
)
def test_device_taints_of_the_newest_generation(value, effect, outcome):
    def slice_(name, generation):
        devices = [
            {
                "name": name,
                "taints": [{"key": "gpu.nvidia.com/xid", "value": value, "effect": effect}],
            }
        ]
        spec = {
            "nodeName": "n",
            "pool": {"name": "n", "generation": generation},
            "devices": devices,
        }
        return {"kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}

    table = opskit.scan(recording(node("n"), slice_("old", 1), slice_("new", 2)))
    assert rows(table, "outcome", "xid") == [(outcome, int(value))]


def test_nvsentinels_events_are_seen_despite_their_type():
    seen = event("Node", "n", "GpuThermalWatchIsNotHealthy", "hot", at(0), type_="GpuThermalWatch")
    assert rows(opskit.scan(recording(node("n"), seen)), "detector", "outcome") == [
        ("node-events", "warning")
    ]


def test_a_detector_of_your_own():
    class Picky:
        name = "picky"

        def validate(self):
            pass

        def detect(self, node):
            return opskit.DetectionResult(1 / (node.gpus - 8) > 0, node.name)

    cluster = recording(node("a"), node("b", allocatable={m.GPU: "9"}))
    assert rows(opskit.scan(cluster, [Picky()]), "node", "outcome") == [
        ("b", "failed"),
        ("a", "error"),
    ]
    with pytest.raises(InvalidInput, match="CelDetector"):
        opskit.scan(cluster, ["true"])


@pytest.mark.parametrize(
    ("rule", "error"),
    [
        ("{name: r, expresion: 'true'}", "Did you mean 'expression'"),
        ("{name: r, expression: 'nod == 1'}", "Rule 'r'.*Unknown name"),
        ("{name: r, expression: 'false', examples: {match: [{}]}}", "example 1 under `match`"),
        ("{name: r, expression: 'true'}, {name: r, expression: 'true'}", "two rules"),
    ],
)
def test_bad_rule_files(tmp_path, rule, error):
    (path := tmp_path / "rules.yaml").write_text(f"rules: [{rule}]")
    with pytest.raises(InvalidInput, match=error):
        opskit.load_rules(path)


def test_a_teams_rule_replaces_the_built_in_one(tmp_path):
    (tmp_path / "r.yaml").write_text(
        "rules: [{name: not-ready, expression: 'true', severity: warning}]"
    )
    (config := tmp_path / "c.toml").write_text("rules = ['r.yaml']")
    cluster = recording(node("n", c("Ready", "False")), config=config)
    assert rows(opskit.scan(cluster), "detector", "outcome") == [("not-ready", "warning")]


def test_a_detector_that_returns_a_bool_is_told_what_to_return():
    class Hasty:
        name = "hasty"

        def validate(self):
            pass

        def detect(self, node):
            return True

    (message,) = opskit.scan(recording(node("a")), [Hasty()])["message"]
    assert message.startswith("`detect` returned True. Return opskit.DetectionResult")


def test_a_result_of_a_teams_own_class_is_read_as_released():
    def detect(node):
        facts = {"reason": "Hot", "message": "", "action": "", "evidence": ()}
        return SimpleNamespace(failed=node.name == "a", warning=False, **facts)

    own = SimpleNamespace(name="own", validate=lambda: None, detect=detect)
    found = opskit.scan(recording(node("a"), node("b")), [own])
    assert found[["node", "outcome", "reason"]].values.tolist() == [["a", "failed", "Hot"]]


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("node.status.allocatable['nvidia.com/gpu'] < 8", "int("),
        ("8.0 == node.status.capacity['nvidia.com/gpu']", "int("),
        ("node.status.allocatable.missing < 8", "has()"),
    ],
)
def test_a_quantity_that_is_compared_with_a_number_needs_converting(expression, advice):
    (message,) = opskit.scan(recording(node("a")), [opskit.CelDetector(expression)])["message"]
    assert [each for each in ("int(", "has()") if each in message] == [advice]
