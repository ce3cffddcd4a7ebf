"""Which nodes are broken, by CEL rules and by detectors of your own."""

from opskit.detection.detector import CelDetector, DetectionResult, Detector, Evidence
from opskit.detection.rules import builtin_rules, load_rules
from opskit.detection.scanning import scan

__all__ = [
    "CelDetector",
    "DetectionResult",
    "Detector",
    "Evidence",
    "builtin_rules",
    "load_rules",
    "scan",
]
