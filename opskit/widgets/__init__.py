"""Views for notebooks. They show what the library says, and their buttons call it."""

from opskit.widgets.views import (
    ActionLog,
    ActionPanel,
    AllClusters,
    FleetHealth,
    Header,
    JobTriage,
    NodeClaims,
    NodeDetail,
    RepeatOffenders,
    Reservations,
    RuleWorkbench,
    SchedulerCache,
    Table,
    console,
)

__all__ = [
    "ActionLog",
    "ActionPanel",
    "AllClusters",
    "FleetHealth",
    "Header",
    "JobTriage",
    "NodeClaims",
    "NodeDetail",
    "RepeatOffenders",
    "Reservations",
    "RuleWorkbench",
    "SchedulerCache",
    "Table",
    "console",
]
