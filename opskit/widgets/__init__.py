"""Views for notebooks. They show what the library says, and their buttons call it."""

from opskit.widgets.acting import ActionPanel
from opskit.widgets.addons import NodeClaims, Reservations
from opskit.widgets.console import console
from opskit.widgets.fleet import FleetHealth
from opskit.widgets.header import Header
from opskit.widgets.history import ActionLog
from opskit.widgets.node import NodeDetail
from opskit.widgets.scheduler import SchedulerCache
from opskit.widgets.table import Table
from opskit.widgets.triage import JobTriage
from opskit.widgets.workbench import RuleWorkbench

__all__ = [
    "ActionLog",
    "ActionPanel",
    "FleetHealth",
    "Header",
    "JobTriage",
    "NodeClaims",
    "NodeDetail",
    "Reservations",
    "RuleWorkbench",
    "SchedulerCache",
    "Table",
    "console",
]
