"""Investigate and repair GPU nodes on Kubernetes.

Names load on first use, so that importing opskit costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from opskit.errors import OpskitError

if TYPE_CHECKING:
    from opskit.cluster.base import Cluster
    from opskit.cluster.live import connect
    from opskit.cluster.recorded import load
    from opskit.detection import CelDetector, DetectionResult, Detector, load_rules, scan
    from opskit.discovery import jobs, jobs_on, live_nodes, placed_nodes, placement
    from opskit.remediation import actions, plan

__all__ = [
    "CelDetector",
    "Cluster",
    "DetectionResult",
    "Detector",
    "OpskitError",
    "actions",
    "connect",
    "jobs",
    "jobs_on",
    "live_nodes",
    "load",
    "load_rules",
    "placed_nodes",
    "placement",
    "plan",
    "scan",
]

_HOMES = {
    "cluster.base": ("Cluster",),
    "cluster.live": ("connect",),
    "cluster.recorded": ("load",),
    "detection": ("CelDetector", "DetectionResult", "Detector", "load_rules", "scan"),
    "discovery": ("jobs", "jobs_on", "live_nodes", "placed_nodes", "placement"),
    "remediation": ("actions", "plan"),
}
_PACKAGES = ("csp", "detection", "discovery", "remediation", "widgets")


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
