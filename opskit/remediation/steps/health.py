"""Whether a repaired node is fit to take work again."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opskit.cluster.live import LiveCluster
from opskit.detection.device_taints import faults_by_rules
from opskit.detection.findings import faults_of, findings_of
from opskit.detection.gpu_counts import (
    Peers,
    dra_gpus,
    expected_gpus,
    has_a_card,
    once_had_gpus,
    short_of_labels,
)
from opskit.detection.monitors import MONITOR_DOWN, gpu_conditions, is_monitor
from opskit.errors import Forbidden
from opskit.kube.api import Api
from opskit.model.kinds import DEVICE_TAINT_RULES, NODES, RESOURCE_SLICES
from opskit.model.node import Node
from opskit.model.objects import ResourceSlice
from opskit.model.pod import Pod
from opskit.model.quantity import adapters
from opskit.remediation.engine.blocker import Note
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Step, Stop, Wait
from opskit.remediation.steps.cordon_marks import QUARANTINE
from opskit.remediation.steps.services import left_off
from opskit.support.text import duration_text, name_list


class _Problem(NamedTuple):
    what: str
    advice: str = "It needs a stronger repair, or inspection."


def gpus_it_should_have(cluster: LiveCluster, node: Node) -> int:
    """A GPU that is missing at boot lowers the labels and the capacity together."""
    expected = expected_gpus(node)
    if node.gpu_capacity:
        return max(expected, Peers.among(cluster.require(NODES)).usual(node))
    expected = max(expected, dra_gpus(_slices(cluster.api, node))[node.name])
    if not expected and once_had_gpus(node):
        expected = Peers.among(cluster.require(NODES)).usual(node)
    return expected or int(has_a_card(node))


def _slices(api: Api, node: Node) -> list[ResourceSlice]:
    try:
        if api.serves(RESOURCE_SLICES):
            return api.listing(RESOURCE_SLICES, fields={"spec.nodeName": node.name}).items
    except Forbidden:  # Its GPUs then count as missing, which fails on the safe side.
        pass
    return []


def _tainted_as_faulty(run: Run, node: Node) -> list[str]:
    """By a DeviceTaintRule, which outlasts a reboot. A driver's own taints lower the count."""
    if node.gpu_capacity or not run.target.gpus or not run.api.serves(DEVICE_TAINT_RULES):
        return []
    try:
        return faults_by_rules(_slices(run.api, node), run.api.all(DEVICE_TAINT_RULES))
    except Forbidden:
        run.remark("DeviceTaintRules were not checked: you may not read them.")
        return []


class GpuCount(NamedTuple):
    offered: int
    expected: int

    def __str__(self) -> str:
        return f"{self.offered} of {self.expected} GPUs" if self.expected else "no GPUs expected"


def count_gpus(run: Run, node: Node) -> GpuCount:
    offered = node.gpus
    if not node.gpu_capacity:
        offered = dra_gpus(_slices(run.api, node), usable=True)[node.name]
    return GpuCount(offered, max(run.target.gpus, expected_gpus(node)))


def shortfall(run: Run, node: Node) -> str:
    if not node.ready:
        return "the node is not Ready"
    gpus = count_gpus(run, node)
    # The total can be right while one MIG profile is short.
    short = short_of_labels(node) if node.gpu_capacity else ""
    if (gpus.offered, gpus.expected) == (0, 1):  # That 1 may stand for "some".
        return "no GPU is back"
    if gpus.offered < gpus.expected:
        return f"only {gpus} are back" + (f" ({short})" if short else "")
    return short


def unchanged_and_healthy(run: Run) -> bool:
    """With no request on its way, there is then no reason to keep our cordon."""
    node = run.node_if_any()
    return bool(
        node
        and node.boot_id == run.target.boot_id
        and not shortfall(run, node)
        and not faults_of(run.config, node)
        and not _tainted_as_faulty(run, node)
        and not left_off(run.config, node)
    )


def daemons_not_back(before: Iterable[Pod], now: Iterable[Pod]) -> list[str]:
    """The DaemonSets that had or have a pod here, and no Ready one."""
    now = list(now)
    ready = {_daemon_set(pod) for pod in now if pod.ready}
    return sorted({_daemon_set(pod) for pod in (*before, *now)} - ready - {""})


def _daemon_set(pod: Pod) -> str:
    owner = pod.controller
    return owner.name if owner and owner.kind == "DaemonSet" else ""


def _problem(run: Run, node: Node) -> _Problem | None:
    if short := shortfall(run, node):
        return _Problem(short)
    found = findings_of(run.config, node)
    if faults := [f"{f.detector}: {f.message}" for f in found if f.outcome != "warning"]:
        return _Problem("; ".join(faults))
    if rules := _tainted_as_faulty(run, node):
        return _Problem(
            name_list(rules), "If the GPU is mended, delete the rule and uncordon the node."
        )
    silent = sorted(set(run.journal.details.monitors) - set(gpu_conditions(node)))
    if run.target.gpus:
        pods = filter(is_monitor, run.api.pods_on(node.name))
        silent += daemons_not_back(filter(is_monitor, run.journal.pods), pods)
    if silent or any(finding.reason == MONITOR_DOWN for finding in found):
        which = f" ({name_list(silent)})" if silent else ""
        what = f"its GPU monitor is down{which}, so GPU health is unknown"
        return _Problem(what, "See to the monitor, then uncordon the node if it finds no fault.")
    if QUARANTINE in node.annotations:
        return _Problem("NVSentinel still has it in quarantine", "See why in its annotations.")
    return None


def _soak(run: Run) -> Done | Wait:
    node = run.node()
    timeouts = run.timeouts
    problem = _problem(run, node)
    kind = run.spec.counts_as or run.journal.kind
    since = "the burn-in" if run.journal.details.burn_in else "the repair"
    healthy_for = run.seconds_true(f"healthy since {since}", problem is None)
    if problem:
        what = "burn-in passed" if run.journal.details.burn_in else f"{kind} happened"
        happened = f"The {what}, but the node is not healthy"
        late = Stop(f"{happened}: {problem.what}. {problem.advice}")
        return Wait(f"Waiting: {problem.what}", timeouts.fault_clear + timeouts.soak, expired=late)
    if healthy_for < timeouts.soak:  # This ends by itself: in success, or in a problem.
        return Wait(
            f"Waiting: it has to stay healthy for {duration_text(max(timeouts.soak, 1))}", math.inf
        )
    if run.target.gpus and not gpu_conditions(node):
        run.remark("GPU health was not checked: no GPU monitor reports on this node.")
    # The kubelet keeps a resource at 0 for good, so one that is 0 may never have been wanted.
    if lacking := [name for name, number in adapters(node.status.capacity).items() if not number]:
        run.remark(
            f"It offers no {name_list(lacking)} devices. Check them before RDMA jobs run there."
        )
    return Done("No fault is reported")


def _what_is_expected(draft: Draft) -> Iterator[Note]:
    node = draft.node
    expected = gpus_it_should_have(draft.cluster, draft.node)
    if 0 < node.gpu_capacity < expected:
        yield Note(
            f"{node.name} has {node.gpu_capacity} GPUs, and is verified only with {expected}."
        )


SOAK = Step(
    "soak", "Check that the fault has cleared", _soak, check=_what_is_expected, harmless=True
)
"""The step that waits until the node is Ready with its GPUs, and stays free of faults."""
