"""The repair to suggest for a finding, given the repairs that its node has had."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from opskit.cluster.journal_labels import journals_of_nodes
from opskit.cluster.reader import Found, Reader, is_still_rebooting
from opskit.detection.results import Finding, Findings
from opskit.model.journal import Journal, SignalOutcome, State
from opskit.model.node import Node
from opskit.support.text import stamp

_NEXT_REPAIR = {"gpu-reset": "reboot", "reboot": "inspect"}
_RELAPSE = timedelta(days=7)


def escalate(
    cluster: Reader, nodes: Found[Node], only: Collection[str] | None, result: Findings
) -> None:
    """Suggest no repair that may be under way, and none that has lately been tried in vain."""
    if not any(finding.action in _NEXT_REPAIR for finding in result.found):
        return
    history, gaps = journals_of_nodes(cluster, only)
    result.gaps += gaps
    by_node: dict[str, list[Journal]] = defaultdict(list)
    for journal in history:
        by_node[journal.node.name].append(journal)
    rebooting = {each.node.name for each in history if is_still_rebooting(cluster, each)}
    result.found = [
        _awaited(finding)
        if finding.node in rebooting
        else _escalated(finding, nodes.get(finding.node), by_node[finding.node], cluster.now())
        for finding in result.found
    ]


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
