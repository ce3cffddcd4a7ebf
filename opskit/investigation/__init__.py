"""Why a job failed, which machines keep failing jobs, and the fleet at a glance."""

from opskit.investigation.activity import node_activity
from opskit.investigation.offenders import repeat_offenders
from opskit.investigation.overview import fleet, node_timeline, suggested_repair
from opskit.investigation.result import Investigation, investigate
from opskit.investigation.verdict import Verdict

__all__ = [
    "Investigation",
    "Verdict",
    "fleet",
    "investigate",
    "node_activity",
    "node_timeline",
    "repeat_offenders",
    "suggested_repair",
]
