"""Taints on DRA devices: a driver's own, and those of an administrator's DeviceTaintRules."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from opskit.cluster.reader import Found, Reader
from opskit.detection.detector import DetectionResult, Evidence
from opskit.detection.gpu_counts import GPU_DRIVERS, current_slices, slices_of
from opskit.detection.gpu_faults import read_fault
from opskit.detection.monitors import MONITOR_DOWN
from opskit.model.kinds import DEVICE_TAINT_RULES
from opskit.model.node import Node, Taint
from opskit.model.objects import DeviceSelector, DeviceTaintRule, ResourceSlice, ResourceSliceSpec
from opskit.support.text import name_list

_BARRING = ("NoSchedule", "NoExecute")
_UNMONITORED = "gpu.nvidia.com/unmonitored"
# A device may also be tainted for maintenance, or while it is partitioned anew.
_NAMES_A_FAULT = re.compile(r"^gpu\.nvidia\.com/|(?i:unhealthy|(?<![a-z])(fault|error|broken))")

_Rules = dict[tuple[str, str, str], list[tuple[DeviceTaintRule, DeviceSelector]]]
"""By driver, pool and device. A part is empty where the rule takes any."""


def device_taints(
    cluster: Reader, slices: Found[ResourceSlice], nodes: list[Node]
) -> Iterator[DetectionResult]:
    names = {node.name for node in nodes}
    specs = [spec for spec in current_slices(slices.all()) if spec.node_name in names]
    # Most clusters have no such rule, so `doctor` alone says when they may not be read.
    rules = _indexed(cluster.read(DEVICE_TAINT_RULES).all()) if specs else {}
    for spec in specs:
        yield from _by_the_driver(spec)
        yield from _by_rules(spec, rules)


def usable_dra_gpus(cluster: Reader, nodes: Collection[str]) -> Counter[str]:
    """For each node whose GPUs a DRA driver publishes, how many of them no taint bars."""
    specs = [s for s in current_slices(slices_of(cluster, nodes)) if s.driver in GPU_DRIVERS]
    rules = _indexed(cluster.read(DEVICE_TAINT_RULES).all()) if specs else {}
    usable = Counter[str]()
    for spec in specs:
        barred = {
            selector.device
            for rule, selector in _matching(spec, rules)
            if rule.spec.taint.effect in _BARRING and _is_certain(selector)
        }
        barred |= {d.name for d in spec.devices if any(t.effect in _BARRING for t in d.own_taints)}
        usable[spec.node_name] += sum(barred.isdisjoint((d.name, "")) for d in spec.devices)
    return usable


def faults_by_rules(slices: Iterable[ResourceSlice], rules: Iterable[DeviceTaintRule]) -> list[str]:
    """In words, each rule that calls one of these devices faulty."""
    indexed = _indexed(rules)
    found = (each for spec in current_slices(slices) for each in _by_rules(spec, indexed))
    return [each.evidence[0].text for each in found if each.failed]


def _by_the_driver(spec: ResourceSliceSpec) -> Iterator[DetectionResult]:
    for device in spec.devices:
        for taint in device.own_taints:
            said = Evidence(f"Device {device.name} has taint {_shown(taint)}", taint.time_added)
            message = f"The DRA driver has tainted {device.name}"
            yield _as_result(spec.node_name, taint, said, message, can_fail=True)


def _indexed(rules: Iterable[DeviceTaintRule]) -> _Rules:
    indexed: _Rules = defaultdict(list)
    for rule in rules:
        if (selector := rule.spec.device_selector) is not None:
            indexed[selector.driver, selector.pool, selector.device].append((rule, selector))
    return indexed


def _matching(
    spec: ResourceSliceSpec, rules: _Rules
) -> Iterator[tuple[DeviceTaintRule, DeviceSelector]]:
    if rules and spec.devices:
        devices = (*(device.name for device in spec.devices), "")
        keys = itertools.product((spec.driver, ""), (spec.pool.name, ""), devices)
        for key in dict.fromkeys(keys):
            yield from rules.get(key, ())


def _is_certain(selector: DeviceSelector) -> bool:
    return not (selector.device_class_name or selector.selectors)


def _by_rules(spec: ResourceSliceSpec, rules: _Rules) -> Iterator[DetectionResult]:
    for rule, selector in _matching(spec, rules):
        taint = rule.spec.taint
        which = selector.device or name_list(d.name for d in spec.devices)
        verb = "taints" if _is_certain(selector) else "may taint"
        message = f"DeviceTaintRule {rule.name} {verb} {which}"
        since = taint.time_added or rule.metadata.creation_timestamp
        said = Evidence(f"{message} with {_shown(taint)}", since)
        # A rule with no pool is about every machine, and so no finding about this one.
        can_fail = _is_certain(selector) and bool(selector.pool)
        yield _as_result(spec.node_name, taint, said, message, can_fail=can_fail)


def _as_result(
    node: str, taint: Taint, said: Evidence, message: str, *, can_fail: bool
) -> DetectionResult:
    if taint.key == _UNMONITORED:
        message = "The DRA driver cannot watch a GPU, so its health is unknown"
        return DetectionResult(False, node, MONITOR_DOWN, message, True, "none", (said,))
    fault = read_fault(said.text)
    bars = taint.effect in _BARRING
    failed = can_fail and bars and fault.hardware and bool(_NAMES_A_FAULT.search(taint.key))
    action = (fault.repair or "reboot") if failed else "none"
    message = fault.summary or message
    return DetectionResult(failed, node, "DeviceTaint", message, not failed, action, (said,))


def _shown(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}"
