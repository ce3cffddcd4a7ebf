"""What was found out about one job or node that an alert names."""

from collections.abc import Sequence
from dataclasses import dataclass

from opskit.discovery.attempts import Member
from opskit.investigation.report import Report


@dataclass(frozen=True)
class Outcome:
    is_a_job: bool
    subject: str
    cluster: str
    verdict: str
    summary: str
    next_step: str
    nodes: Sequence[str]
    """Those that are at fault."""
    report: Report
    parameters: dict[str, str]
    """For its runbook."""
    pods: Sequence[Member] = ()
    """Whose logs the snapshot needs."""
    problems: Sequence[str] = ()
    """Why this does not answer the alert."""
