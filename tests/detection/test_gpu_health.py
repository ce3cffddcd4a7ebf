"""Nodes whose GPUs are gone, and conditions that hold several faults."""

import pytest

import opskit
from opskit.sandbox import manifests as m
from tests.support.objects import at, node, recording, rows

EIGHT = {"nvidia.com/gpu.count": "8"}
BIG = {"node.kubernetes.io/instance-type": "big"}
MIXED = {"nvidia.com/gpu.count": "1", "nvidia.com/mig.strategy": "mixed"}
SLICE = "nvidia.com/mig-1g.12gb"
ZERO = {m.GPU: "0"}


def offering(resources, labels, *conditions):
    return node("n", *conditions, labels=labels, capacity=resources, allocatable=resources)


def published(devices, driver="gpu.nvidia.com"):
    spec = {"driver": driver, "nodeName": "n", "pool": {"name": "n", "generation": 1}}
    spec["devices"] = [{"name": f"gpu-{number}"} for number in range(devices)]
    return {"kind": "ResourceSlice", "metadata": {"name": "n"}, "spec": spec}


def peers(number):
    return [node(f"peer-{each}", labels=BIG) for each in range(number)]


JUST_UP = m.condition("Ready", "True", since=at(0))
PRESENT = {"nvidia.com/gpu.present": "true"}
PLUGIN_OFF = {"nvidia.com/gpu.deploy.device-plugin": "false"}
PASSED_THROUGH = {"nvidia.com/gpu.workload.config": "vm-passthrough"}
FLEETS = {
    "labels count 8": ([offering(ZERO, EIGHT)], "failed"),
    "its peers have 8": ([offering(ZERO, BIG), *peers(3)], "failed"),
    "too few peers": ([offering(ZERO, BIG), *peers(2)], None),
    "never had any": ([offering({}, BIG), *peers(3)], None),
    "only the operator's label": ([offering(ZERO, PRESENT)], "failed"),
    "that label, left alone": (
        [offering(ZERO, PRESENT | {"nvidia.com/gpu.deploy.operands": "false"})],
        None,
    ),
    "that label, with DRA": ([offering({}, PRESENT), published(8)], None),
    "just booted": ([offering(ZERO, EIGHT, JUST_UP)], "warning"),
    "plugin off": ([offering(ZERO, EIGHT | PLUGIN_OFF)], "warning"),
    "for virtual machines": ([offering(ZERO, EIGHT | PASSED_THROUGH)], None),
    "all in slices": ([offering(ZERO | {SLICE: "7"}, MIXED | {f"{SLICE}.count": "7"})], None),
    "slices gone": ([offering(ZERO | {SLICE: "0"}, MIXED | {f"{SLICE}.count": "7"})], "failed"),
    "mixed, with no slices or cards": ([offering(ZERO, MIXED)], "failed"),
    "DRA": ([offering({}, EIGHT), published(8)], None),
    "DRA, one short": ([offering({}, EIGHT), published(7)], "failed"),
    "another DRA driver": ([offering({}, EIGHT), published(8, "example.com")], "failed"),
    "DRA was not captured": ([offering({}, EIGHT)], "warning"),
}


@pytest.mark.parametrize("case", FLEETS)
def test_a_node_that_offers_no_gpu(case):
    items, outcome = FLEETS[case]
    newest = node("other", m.condition("Ready", "True", since=at(60)))  # It dates the recording.
    found = rows(opskit.scan(recording(*items, newest)), "node", "outcome")
    assert found == ([("n", outcome)] if outcome else [])


@pytest.mark.parametrize(
    ("reason", "message", "action"),
    [
        ("DCGMError", "saw XID-79 here; failed to initialize DCGM", "reboot"),
        ("NvidiaDoubleBitError", "saw XID-63 here; 1 double bit error", "inspect"),
        ("NvidiaXID63Error", "7 of 8 GPUs found; saw XID-63 here", "inspect"),
        ("NvidiaXID63Error", "failed to initialize DCGM; saw XID-63 here", None),
        ("DCGMError", "cannot reach the host engine; no answer", None),
        ("NvidiaXID119Error", "saw XID-119 here", "reboot"),
    ],
)
def test_each_entry_of_the_eks_agents_condition_is_judged(reason, message, action):
    broken = node("n", m.condition("AcceleratedHardwareReady", "False", reason, message))
    table = opskit.scan(recording(broken))
    assert not table.empty
    assert list(table.query("outcome == 'failed'")["action"]) == ([action] if action else [])
