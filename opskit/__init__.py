"""Investigate and repair GPU nodes on Kubernetes.

Begin with `connect`. Then `investigate` says why a job failed, and `plan` shows what a repair
would do. Names load on first use, so that importing opskit costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from opskit.errors import OpskitError

if TYPE_CHECKING:
    from opskit import evidence as evidence
    from opskit import investigation as investigation
    from opskit import remediation as remediation
    from opskit import reports as reports
    from opskit.cluster.base import Cluster
    from opskit.cluster.live import connect
    from opskit.cluster.open_cluster import open_cluster
    from opskit.cluster.recorded import load
    from opskit.cluster.snapshots import compare, inventory
    from opskit.detection import CelDetector, DetectionResult, Detector, load_rules, scan
    from opskit.discovery import jobs, jobs_on, live_nodes, locate, placed_nodes, placement
    from opskit.investigation import Verdict, fleet, investigate, repeat_offenders
    from opskit.investigation.snapshots import snapshot
    from opskit.multicluster.clusters import Clusters
    from opskit.multicluster.contexts import connect_all
    from opskit.remediation import plan, plan_rollout
    from opskit.remediation.history import actions
    from opskit.reports import handover, rma

__all__ = [
    "CelDetector",
    "Cluster",
    "Clusters",
    "DetectionResult",
    "Detector",
    "OpskitError",
    "Verdict",
    "actions",
    "compare",
    "connect",
    "connect_all",
    "fleet",
    "handover",
    "inventory",
    "investigate",
    "jobs",
    "jobs_on",
    "live_nodes",
    "load",
    "load_rules",
    "locate",
    "open_cluster",
    "placed_nodes",
    "placement",
    "plan",
    "plan_rollout",
    "repeat_offenders",
    "rma",
    "scan",
    "snapshot",
]

_HOMES = {
    "cluster.base": ("Cluster",),
    "cluster.live": ("connect",),
    "cluster.open_cluster": ("open_cluster",),
    "cluster.recorded": ("load",),
    "cluster.snapshots": ("compare", "inventory"),
    "investigation.snapshots": ("snapshot",),
    "detection": ("CelDetector", "DetectionResult", "Detector", "load_rules", "scan"),
    "discovery": ("jobs", "jobs_on", "live_nodes", "locate", "placed_nodes", "placement"),
    "investigation": ("Verdict", "fleet", "investigate", "repeat_offenders"),
    "multicluster.clusters": ("Clusters",),
    "multicluster.contexts": ("connect_all",),
    "reports": ("handover", "rma"),
    "remediation": ("actions", "plan", "plan_rollout"),
}
_PACKAGES = (
    "cachedebug",
    "csp",
    "detection",
    "discovery",
    "evidence",
    "investigation",
    "nodeclaims",
    "remediation",
    "reports",
    "reservations",
    "widgets",
)


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES, "errors"]


if not TYPE_CHECKING:  # Hidden, or a type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return importlib.import_module(f"opskit.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"opskit.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'opskit' has no attribute {name!r}")
