"""A clue, and how much each kind of clue weighs."""

from dataclasses import dataclass
from enum import IntEnum

from opskit.evidence.observations import Observation


class Weight(IntEnum):
    FAULT = 100
    """A dated fault around the failure. It loses up to 40 as it lies further from it."""
    OWN_REPORT = 90
    """The job's process met a hardware error. A monitor's fault says the same more exactly."""
    REFUSED = 85
    """The machine could not give the job its devices, or could not start it."""
    VANISHED = 80
    RETURNED = 70
    """It went down under its pod, which is how a crash looks afterwards."""
    LIKELY = 56
    """It fits, though nothing ties it to the moment of the failure."""
    ENOUGH = 50
    """From here up, a node is blamed."""
    ORIGIN = 45
    """The failure began there. That outranks whatever was considered and cleared."""
    UNTIED = 35
    POSSIBLE = 30
    FAR = 10
    """Too early or too late. It gains up to 20 as it lies nearer."""
    GONE_LATER = 6
    FIRST_EXIT = 5
    REMARK = 3


@dataclass(frozen=True, slots=True)
class Clue:
    weight: float
    text: str
    seen: Observation | None = None
    offset: float | None = None
    circumstantial: bool = False
    """It gives way to any other explanation, and to an origin on another node."""

    @property
    def blames(self) -> bool:
        return self.weight >= Weight.ENOUGH
