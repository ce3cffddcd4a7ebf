"""Views for notebooks. They show what the library says, and their buttons call it.

Every view has `saved`, `raise_if_failed` and `close`. Those with a main table also have `selected`,
`select` and `on_select`. All of these are described under `Table`.
"""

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
