"""Run detectors over nodes."""

import re
import weakref
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.cluster.reader import read_journals
from opskit.config import Config
from opskit.detection.beyond_node import CHECKS
from opskit.detection.detector import CelDetector, DetectionResult, Detector, Evidence
from opskit.detection.gpu_faults import GpuFault, read_fault
from opskit.detection.rules import Rule, builtin_rules, load_rules
from opskit.errors import InvalidInput, NotCaptured, NotInstalled, OpskitError, Unavailable
from opskit.model.journal import Journal, State
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.support.frames import Row, frame
from opskit.support.text import stamp

_COLUMNS = "node detector outcome reason message since action xid gpu_uuid pci_id raw"
_NEXT_REPAIR = {"gpu-reset": "reboot", "reboot": "inspect"}
_RELAPSE = timedelta(days=7)
_CONDITION_OR_TAINT = re.compile(r"(?:Taint )?([^\s=]+=\w*)")
OUTCOMES = ("failed", "error", "warning")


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
    def statements(self) -> list[tuple[str, datetime | None]]:
        """Each piece of evidence in a few words, with its time."""
        worded = [
            (fault.summary or f"{self.message} ({mark[1]})", each.since)
            for each, fault in zip(self.evidence, self.faults, strict=True)
            if (mark := _CONDITION_OR_TAINT.match(each.text))
        ]
        return worded or [(self.message or self.reason or self.detector, self.since)]

    def row(self) -> Row:
        faults = self.faults
        return {
            **{name: getattr(self, name) for name in _COLUMNS.split()[:7]},
            "xid": next((xid for fault in faults for xid in fault.xids), None),
            "gpu_uuid": ",".join(dict.fromkeys(u for fault in faults for u in fault.uuids)),
            "pci_id": ",".join(dict.fromkeys(p for fault in faults for p in fault.pci_ids)),
            "raw": "\n".join(evidence.text for evidence in self.evidence),
        }


@dataclass
class Findings:
    found: list[Finding] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)
    """By check, why a recording could not answer it."""

    def by_node(self) -> dict[str, list[Finding]]:
        grouped: dict[str, list[Finding]] = {}
        for finding in self.found:
            grouped.setdefault(finding.node, []).append(finding)
        return grouped

    def table(self) -> pd.DataFrame:
        table = frame((f.row() for f in self.found), _COLUMNS, integers="xid", times="since")
        table.attrs["unchecked"] = self.unchecked
        return table


def scan(cluster: Cluster, detectors: Iterable[Detector] | None = None) -> pd.DataFrame:
    """A row for each "failed", "warning" or "error" outcome. A healthy node has no row.

    With no detectors, the built-in ones run, and the rule packs that opskit.toml names.
    """
    return findings(cluster, detectors).table()


def default_rules(config: Config) -> list[Rule]:
    """A team's rule replaces the built-in rule of the same name."""
    rules = builtin_rules() + [rule for path in config.rules for rule in load_rules(path)]
    return list({rule.name: rule for rule in rules}.values())


# For each cluster and CEL rule: the node as last judged, and the verdict.
_Judged = dict[str, tuple[Node, Finding | None]]
_memory: weakref.WeakKeyDictionary[Cluster, dict[str, _Judged]] = weakref.WeakKeyDictionary()
_MOST_REMEMBERED = 128


def findings(
    cluster: Cluster,
    detectors: Iterable[Detector] | None = None,
    only: Collection[str] | None = None,
) -> Findings:
    chosen = default_rules(cluster.config) if detectors is None else _validated(detectors)
    store = cluster.require(NODES)
    nodes = store.all() if only is None else list(filter(None, map(store.get, only)))
    result = Findings()
    for detector in chosen:
        result.found += _judge_all(cluster, detector, nodes)
    for name, check in CHECKS.items() if detectors is None else ():
        try:
            found = [f for r in check(cluster) if (f := _finding(name, r.node_name, r))]
            result.found += [f for f in found if only is None or f.node in only]
        except NotInstalled:
            continue
        except NotCaptured as error:
            result.unchecked[name] = str(error)
        except Unavailable as error:
            result.found.append(Finding("*", name, "error", type(error).__name__, str(error)))
    if any(finding.action in _NEXT_REPAIR for finding in result.found):
        history = read_journals(cluster)[0]
        result.found = [_escalated(cluster, finding, history) for finding in result.found]
    result.found.sort(key=lambda f: (OUTCOMES.index(f.outcome), f.node, not f.gpus))
    return result


def _validated(detectors: Iterable[Detector]) -> list[Detector]:
    chosen = [detectors] if isinstance(detectors, Detector | str) else list(detectors)
    valid = []
    for detector in chosen:
        if not isinstance(detector, Detector):
            raise InvalidInput(
                f"{detector!r} is not a detector. Wrap an expression in CelDetector(...), or give "
                "your class `name`, `validate()` and `detect(node)`."
            )
        detector.validate()
        valid.append(detector)
    return valid


def _judge_all(cluster: Cluster, detector: Detector, nodes: Iterable[Node]) -> list[Finding]:
    judged: _Judged = {}
    if type(detector) in (Rule, CelDetector):  # Only these are known to depend on the node alone.
        memory = _memory.setdefault(cluster, {})
        if len(memory) > _MOST_REMEMBERED:
            memory.clear()
        judged = memory.setdefault(repr(detector), judged)
    found = []
    for node in nodes:
        last = judged.get(node.metadata.name)
        if last is None or last[0] is not node:
            last = judged[node.metadata.name] = node, judge(detector, node)
        if last[1]:
            found.append(last[1])
    return found


def faults_of(config: Config, node: Node) -> list[Finding]:
    """The failures and rule errors of one freshly read node."""
    found = filter(None, (judge(rule, node) for rule in default_rules(config)))
    return [finding for finding in found if finding.outcome != "warning"]


def judge(detector: Detector, node: Node) -> Finding | None:
    try:
        return _finding(detector.name, node.name, detector.detect(node))
    except Exception as error:  # A user's detector may raise anything; the scan goes on.
        message = str(error) if isinstance(error, OpskitError) else repr(error)
        return Finding(node.name, detector.name, "error", "EvaluationError", message)


def _finding(detector: str, node: str, result: DetectionResult) -> Finding | None:
    if not (result.failed or result.warning):
        return None
    outcome = "failed" if result.failed else "warning"
    return Finding(
        node, detector, outcome, result.reason, result.message, result.action, result.evidence
    )


def _escalated(cluster: Cluster, finding: Finding, history: list[Journal]) -> Finding:
    """A repair that was carried out lately, with the fault still or again here, did not work."""
    if finding.outcome != "failed":
        return finding
    for repair, stronger in _NEXT_REPAIR.items():
        tried = [
            journal
            for journal in history
            if journal.kind == repair == finding.action
            and journal.node.name == finding.node
            and journal.state in (State.SUCCEEDED, State.FAILED)
            and journal.signal is not None
            and journal.signal.outcome == "accepted"
            and cluster.now() - journal.start_time < _RELAPSE
            and _same_machine(journal, cluster.get_nodes([finding.node]).nodes)
        ]
        if tried:
            note = f"; a {repair} at {stamp(tried[-1].start_time)} did not cure it"
            finding = replace(finding, action=stronger, message=finding.message + note)
    return finding


def _same_machine(journal: Journal, nodes: list[Node]) -> bool:
    was = journal.node
    return any(n.uid == was.uid or (n.provider_id or None) == was.provider_id for n in nodes)
