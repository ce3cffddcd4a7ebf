"""What verdicts are made from, and how a team adds to it."""

from opskit.cluster.reader import Reader
from opskit.discovery.attempts import Attempt
from opskit.evidence.observations import EvidenceSource, Meaning, Observation, Window
from opskit.evidence.signatures import load_signatures
from opskit.model.gaps import Cause, Gap

__all__ = [
    "Attempt",
    "Cause",
    "EvidenceSource",
    "Gap",
    "Meaning",
    "Observation",
    "Reader",
    "Window",
    "load_signatures",
]
