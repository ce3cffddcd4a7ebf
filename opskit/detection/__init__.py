"""Which nodes are broken, by CEL rules and by detectors of your own."""

from opskit.detection.detector import CelDetector, DetectionResult, Detector, Evidence
from opskit.detection.findings import scan
from opskit.detection.rules import builtin_rules, load_rules

__all__ = [
    "CelDetector",
    "DetectionResult",
    "Detector",
    "Evidence",
    "builtin_rules",
    "load_rules",
    "scan",
]
