"""Run detectors over nodes."""

import functools
import weakref
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from opskit.cluster.base import Cluster
from opskit.cluster.reader import Reader
from opskit.cluster.selectors import named
from opskit.config import Config
from opskit.detection.beyond_node import CHECKS
from opskit.detection.detector import (
    CelDetector,
    DetectionResult,
    Detector,
)
from opskit.detection.devices import DeviceHealth
from opskit.detection.escalation import escalate
from opskit.detection.exporters import CHECK, Exported, exported
from opskit.detection.monitors import monitored
from opskit.detection.results import Finding, Findings
from opskit.detection.rules import BuiltinRule, Rule, builtin_rules, load_rules, may_match_a_builtin
from opskit.detection.unknown_conditions import UnknownConditions
from opskit.errors import InvalidInput, NotCaptured, NotInstalled, OpskitError, Unavailable
from opskit.model.gaps import gap_from
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.support.plugins import load_plugins
from opskit.support.text import count

if TYPE_CHECKING:
    import pandas as pd

OUTCOMES = ("failed", "error", "warning")


def scan(
    cluster: Cluster,
    detectors: Iterable[Detector] | None = None,
    *,
    nodes: Collection[str] | None = None,
) -> "pd.DataFrame":
    """Find the nodes that are broken, or that deserve a warning.

    Args:
        cluster: A live cluster or a recording.
        detectors: The only checks to run. By default the built-in ones run, with those that
            `opskit.toml` names or an installed package offers, and a check of the GPU and link
            errors in Prometheus if the settings have one.
        nodes: The names of the only nodes to judge.

    Returns:
        A row for each finding, the failures first. A healthy node has no row.

        - `node`, `detector`: Which check found it, and where. Node "*" stands for a whole check
          that could not run.
        - `outcome`: "failed" if the machine is at fault, "warning", or "error" if the check could
          not judge the node.
        - `reason`, `message`, `raw`: The problem in a word, in a sentence, and as the cluster put
          it.
        - `since`: When it began, if that is known.
        - `action`: The suggested repair. If that was tried in the last 7 days, a stronger one.
        - `xid`, `gpu_uuid`, `pci_id`: The XID and the GPUs that the cluster's words name.

        `attrs["gaps"]` lists what could not be read, and `attrs["unchecked"]` says by check why it
        had no answer. `attrs["not_monitored"]` names the GPU nodes that no monitor reports on,
        where the lack of a row says little. It is empty if you give `detectors`.

    Raises:
        InvalidInput: One of `detectors` is not a detector, or a rule or its file is invalid.
        Unavailable: The nodes cannot be read.

    Example:
        >>> found = opskit.scan(cluster, nodes=["gpu-039", "gpu-040"])
        >>> found[["node", "xid", "action"]].values.tolist()
        [['gpu-039', 119, 'gpu-reset']]
    """
    return findings(cluster, detectors, [nodes] if isinstance(nodes, str) else nodes).table()


def default_rules(config: Config) -> list[Rule]:
    """A team's rule replaces the built-in rule of the same name."""
    rules = builtin_rules() + [rule for path in config.rules for rule in load_rules(path)]
    return list({rule.name: rule for rule in rules}.values())


def _of_the_node_alone(config: Config) -> list[Detector]:
    """A team's rule can replace `DeviceHealth` by its name too."""
    every: list[Detector] = [DeviceHealth(), *default_rules(config)]
    return list({each.name: each for each in every}.values())


# For each cluster and CEL rule: the node as last judged, and the verdict.
_Judged = dict[str, tuple[Node, Finding | None]]
_memory: weakref.WeakKeyDictionary[Reader, dict[str, _Judged]] = weakref.WeakKeyDictionary()
_MOST_REMEMBERED = 128
_OF_THE_NODE_ALONE = (BuiltinRule, Rule, CelDetector, DeviceHealth)
"""A subclass may look at anything, so its answers are not remembered."""


def default_detectors(config: Config) -> tuple[list[Detector], dict[str, str]]:
    """The rules and a team's own detectors, and by name why any of those could not be loaded."""
    own, failures = load_plugins("opskit.detectors", config.evidence.detectors, _as_detector)
    return [*_of_the_node_alone(config), *own], failures


def findings(
    cluster: Reader,
    detectors: Iterable[Detector] | None = None,
    only: Collection[str] | None = None,
    also: Iterable[Detector] = (),
    *,
    exporters: bool = True,
) -> Findings:
    """`detectors` take the place of the usual checks, and `also` join them."""
    result = Findings()
    if detectors is None:
        chosen, failures = default_detectors(cluster.config)
        for name, why in failures.items():
            result.fail(name, InvalidInput(why))
    else:
        chosen = validated(detectors)
    store = cluster.require(NODES, only=None if only is None else named(only))
    result.gaps += store.gaps
    nodes = store.all() if only is None else list(filter(None, map(store.get, only)))
    caught = functools.cache(lambda: list(filter(may_match_a_builtin, nodes)))
    for detector in (*chosen, *also):
        is_builtin = detector in builtin_rules() if type(detector) is BuiltinRule else False
        result.found += _apply_to_all(cluster, detector, caught() if is_builtin else nodes)
    if detectors is None:
        for name in CHECKS:
            _run_check(cluster, name, nodes, only, result)
        result.monitored = monitored(cluster, nodes)
        if exporters:
            _add_exported(exported(cluster, nodes, is_all=only is None), result)
        rules = [each for each in chosen if isinstance(each, Rule)]
        _add_unknown(UnknownConditions(rules, store, nodes), result)
    escalate(cluster, store, only, result)
    result.found.sort(key=lambda f: (OUTCOMES.index(f.outcome), f.node, not f.gpus))
    return result


def _run_check(
    cluster: Reader, name: str, nodes: list[Node], only: Collection[str] | None, result: Findings
) -> None:
    kind, select, check = CHECKS[name]
    try:
        read = cluster.require(kind, only=select(only) if select and only is not None else None)
        results = check(cluster, read, nodes)
        found = list(filter(None, (_finding(name, each.node_name, each) for each in results)))
    except NotInstalled:
        return
    except NotCaptured as error:
        result.unchecked[name] = str(error)
        result.gaps.append(gap_from(kind.title, error))
    except Unavailable as error:
        result.fail(name, error, kind.title)
    else:
        result.found += [f for f in found if only is None or f.node in only]
        result.gaps += read.gaps
        if read.limited_to:
            result.unchecked[name] = read.gaps[0].detail


def _add_exported(found: Exported, result: Findings) -> None:
    """But for an XID that a monitor has reported already."""
    nodes = {each.node_name for each in found.results}
    failed = (f for f in result.found if f.node in nodes and f.outcome == "failed")
    told = {(f.node, xid) for f in failed for fault in f.faults for xid in fault.xids}
    for finding in filter(None, (_finding(CHECK, each.node_name, each) for each in found.results)):
        if not any((finding.node, xid) in told for fault in finding.faults for xid in fault.xids):
            result.found.append(finding)
    result.monitored |= dict.fromkeys(found.watched.intersection(result.monitored), True)
    result.gaps += found.gaps
    if found.gaps:
        result.unchecked[CHECK] = found.gaps[0].detail


def _add_unknown(unknown: UnknownConditions, result: Findings) -> None:
    found = (_finding("unknown-conditions", each.node_name, each) for each in unknown.results)
    result.found += filter(None, found)
    for label, nodes in unknown.shared.items():
        where = f"{count(nodes, 'node')} and on all of the same kind"
        result.unchecked[label] = f"No rule knows this condition, which is on {where}."


def validated(detectors: Iterable[Detector]) -> list[Detector]:
    chosen = [detectors] if isinstance(detectors, Detector | str) else list(detectors)
    return [_as_detector(detector) for detector in chosen]


def _as_detector(given: object) -> Detector:
    detector = given() if isinstance(given, type) else given
    if not isinstance(detector, Detector):
        raise InvalidInput(
            f"{detector!r} is not a detector. Wrap an expression in CelDetector(...), or give "
            "your class `name`, `validate()` and `detect(node)`."
        )
    detector.validate()
    return detector


def _apply_to_all(cluster: Reader, detector: Detector, nodes: Iterable[Node]) -> list[Finding]:
    judged: _Judged = {}
    if type(detector) in _OF_THE_NODE_ALONE:
        memory = _memory.setdefault(cluster, {})
        if len(memory) > _MOST_REMEMBERED:
            memory.clear()
        judged = memory.setdefault(repr(detector), judged)
    found = []
    for node in nodes:
        last = judged.get(node.metadata.name)
        if last is None or last[0] is not node:
            last = judged[node.metadata.name] = node, apply_detector(detector, node)
        if last[1]:
            found.append(last[1])
    return found


def findings_of(config: Config, node: Node) -> list[Finding]:
    """What the rules say of one freshly read node."""
    return list(filter(None, (apply_detector(rule, node) for rule in _of_the_node_alone(config))))


def faults_of(config: Config, node: Node) -> list[Finding]:
    """Its failures and rule errors."""
    return [finding for finding in findings_of(config, node) if finding.outcome != "warning"]


def apply_detector(detector: Detector, node: Node) -> Finding | None:
    try:
        return _finding(detector.name, node.name, detector.detect(node))
    except Exception as error:  # A user's detector may raise anything; the scan goes on.
        message = str(error) if isinstance(error, OpskitError) else repr(error)
        return Finding(node.name, detector.name, "error", "EvaluationError", message)


def _finding(detector: str, node: str, result: DetectionResult) -> Finding | None:
    if not hasattr(result, "failed"):  # Any class with the same fields serves.
        raise InvalidInput(
            f"`detect` returned {result!r:.40}. Return opskit.DetectionResult(failed, node.name)."
        )
    if not (result.failed or result.warning):
        return None
    outcome = "failed" if result.failed else "warning"
    return Finding(
        node, detector, outcome, result.reason, result.message, result.action, result.evidence
    )
