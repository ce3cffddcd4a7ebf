"""Run detectors over nodes."""

import functools
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple, Self

from opskit.cluster.base import Cluster
from opskit.cluster.journal_labels import journals_of_nodes
from opskit.cluster.reader import Reader, is_still_rebooting
from opskit.cluster.selectors import named
from opskit.config import Config
from opskit.detection.beyond_node import CHECKS
from opskit.detection.detector import (
    CelDetector,
    DetectionResult,
    Detector,
    Evidence,
    MatchedEvidence,
)
from opskit.detection.devices import DeviceHealth
from opskit.detection.exporters import CHECK, Exported, exported
from opskit.detection.gpu_faults import GpuFault, read_fault
from opskit.detection.monitors import monitored
from opskit.detection.rules import BuiltinRule, Rule, builtin_rules, load_rules, may_match_a_builtin
from opskit.detection.unknown_conditions import UnknownConditions
from opskit.errors import InvalidInput, NotCaptured, NotInstalled, OpskitError, Unavailable
from opskit.model.gaps import Gap, gap_from
from opskit.model.journal import Journal, SignalOutcome, State
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.support.frames import Row, frame
from opskit.support.plugins import load_plugins
from opskit.support.text import count, stamp

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = "node detector outcome reason message since action xid gpu_uuid pci_id raw"
_NEXT_REPAIR = {"gpu-reset": "reboot", "reboot": "inspect"}
_RELAPSE = timedelta(days=7)
OUTCOMES = ("failed", "error", "warning")


class Statement(NamedTuple):
    text: str
    since: datetime | None
    raw: str
    """In the cluster's own words."""


@dataclass(frozen=True)
class Finding:
    node: str
    detector: str
    outcome: str
    reason: str
    message: str
    action: str = ""
    evidence: tuple[Evidence, ...] = ()

    @property
    def since(self) -> datetime | None:
        return min((e.since for e in self.evidence if e.since), default=None)

    @property
    def faults(self) -> list[GpuFault]:
        return [read_fault(evidence.text) for evidence in self.evidence]

    @property
    def gpus(self) -> tuple[str, ...]:
        """The GPUs at fault, by UUID where the message gives one."""
        return tuple(dict.fromkeys(g for f in self.faults for g in f.uuids or f.pci_ids))

    @property
    def statements(self) -> list[Statement]:
        """Each condition or taint in a few words, or else the finding as a whole."""
        worded = [
            Statement(fault.summary or f"{self.message} ({each.label})", each.since, each.text)
            for each, fault in zip(self.evidence, self.faults, strict=True)
            if isinstance(each, MatchedEvidence)
        ]
        text = self.message or self.reason or self.detector
        return worded or [Statement(text, self.since, " ".join(e.text for e in self.evidence))]

    def row(self) -> Row:
        faults = self.faults
        return {
            "node": self.node,
            "detector": self.detector,
            "outcome": self.outcome,
            "reason": self.reason,
            "message": self.message,
            "since": self.since,
            "action": self.action,
            "xid": next((xid for fault in faults for xid in fault.xids), None),
            "gpu_uuid": ",".join(dict.fromkeys(u for fault in faults for u in fault.uuids)),
            "pci_id": ",".join(dict.fromkeys(p for fault in faults for p in fault.pci_ids)),
            "raw": "\n".join(evidence.text for evidence in self.evidence),
        }


class _Names(tuple[str, ...]):
    """pandas copies a table's attrs in depth at every step, which is slow for a fleet's names."""

    __slots__ = ()

    def __deepcopy__(self, memo: object) -> Self:
        return self


@dataclass
class Findings:
    found: list[Finding] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)
    """By check, why a recording could not answer it."""
    gaps: list[Gap] = field(default_factory=list)
    monitored: dict[str, bool] = field(default_factory=dict)
    """For each node that has GPUs."""

    @property
    def not_monitored(self) -> list[str]:
        return sorted(name for name, is_so in self.monitored.items() if not is_so)

    def fail(self, check: str, error: OpskitError, source: str = "") -> None:
        self.found.append(Finding("*", check, "error", type(error).__name__, str(error)))
        self.gaps.append(gap_from(source or check, error))

    def by_node(self) -> dict[str, list[Finding]]:
        grouped: dict[str, list[Finding]] = {}
        for finding in self.found:
            grouped.setdefault(finding.node, []).append(finding)
        return grouped

    def table(self) -> "pd.DataFrame":
        table = frame((f.row() for f in self.found), _COLUMNS, integers="xid", times="since")
        table.attrs["unchecked"] = self.unchecked
        table.attrs["not_monitored"] = _Names(self.not_monitored)
        table.attrs["gaps"] = tuple(dict.fromkeys(self.gaps))
        return table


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
        result.found += _judge_all(cluster, detector, caught() if is_builtin else nodes)
    if detectors is None:
        for name in CHECKS:
            _run_check(cluster, name, nodes, only, result)
        result.monitored = monitored(cluster, nodes)
        if exporters:
            _add_exported(exported(cluster, nodes, is_all=only is None), result)
        rules = [each for each in chosen if isinstance(each, Rule)]
        _add_unknown(UnknownConditions(rules, store, nodes), result)
    if any(finding.action in _NEXT_REPAIR for finding in result.found):
        history, gaps = journals_of_nodes(cluster, only)
        result.gaps += gaps
        by_node: dict[str, list[Journal]] = defaultdict(list)
        for journal in history:
            by_node[journal.node.name].append(journal)
        rebooting = {each.node.name for each in history if is_still_rebooting(cluster, each)}
        result.found = [
            _awaited(finding)
            if finding.node in rebooting
            else _escalated(finding, store.get(finding.node), by_node[finding.node], cluster.now())
            for finding in result.found
        ]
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


def _judge_all(cluster: Reader, detector: Detector, nodes: Iterable[Node]) -> list[Finding]:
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


def _awaited(finding: Finding) -> Finding:
    if finding.action not in ("reboot", "gpu-reset"):
        return finding
    return replace(finding, action="", message=f"{finding.message}; a reboot may be under way")


def _escalated(
    finding: Finding, node: Node | None, history: list[Journal], now: datetime
) -> Finding:
    """A repair that was carried out lately, with the fault still or again here, did not work."""
    if finding.outcome != "failed":
        return finding
    for repair, stronger in _NEXT_REPAIR.items():
        tried = [
            journal
            for journal in history
            if journal.kind == repair == finding.action
            and journal.state in (State.SUCCEEDED, State.FAILED)
            and journal.signal is not None
            and journal.signal.outcome is SignalOutcome.ACCEPTED
            and now - journal.start_time < _RELAPSE
            and _same_machine(journal, node)
        ]
        if tried:
            note = f"; a {repair} at {stamp(tried[-1].start_time)} did not cure it"
            finding = replace(finding, action=stronger, message=finding.message + note)
    return finding


def _same_machine(journal: Journal, node: Node | None) -> bool:
    was = journal.node
    return node is not None and (
        node.uid == was.uid or (node.provider_id or None) == was.provider_id
    )
