"""Which nodes are broken, by CEL rules and by detectors of your own."""

from opskit.detection.detector import CelDetector, DetectionResult, Detector, Evidence
from opskit.detection.findings import scan
from opskit.detection.nvcre import NVCRE_JOB_INDEX_FIELD, NVCRE_JOB_LABEL
from opskit.detection.rules import builtin_rules, load_rules

__all__ = [
    "NVCRE_JOB_INDEX_FIELD",
    "NVCRE_JOB_LABEL",
    "CelDetector",
    "DetectionResult",
    "Detector",
    "Evidence",
    "builtin_rules",
    "load_rules",
    "scan",
]
