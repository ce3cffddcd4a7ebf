"""What can be asked of metrics and what comes back, whether from a store or from a snapshot."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple, Protocol

from msgspec import field

from opskit.metrics.signals import Signal
from opskit.model.base import Record, Time
from opskit.model.gaps import Gap
from opskit.model.node import Node

PROMETHEUS = "Prometheus"
SCANNED_SERIES = "series of some nodes"
"""The source of a gap that leaves whole nodes out, and casts no doubt on the others."""
LONG_PATIENCE = 60.0
"""The seconds to wait for weeks of every job, and for a snapshot."""
NAME_KEPT = 40
"""Of a job's name in its pods'. Controllers shorten it to make room for their own endings."""

# Facts of opskit's own, whose value is when a series was first or last there.
POD_LAST_SEEN = "pod_last_seen"
JOB_FAILURE_SEEN = "job_failure_seen"
MACHINE_FIRST_SEEN = "machine_first_seen"


class Topic(StrEnum):
    ACTIVITY = "activity"
    """How hard each GPU worked, and for which pod."""
    TROUBLE = "trouble"
    """The error counters that rose, the Xids, and the changes of links, readiness and boots."""
    SEQUEL = "sequel"
    """Each GPU's Xid and use, boots and readiness. It dates an old Xid, and shows a repair."""
    STANDING = "standing"
    """The trouble that still shows at the end, and which nodes are watched then."""


class Ask(Record, frozen=True):
    topic: Topic
    nodes: tuple[str, ...]
    start: Time
    end: Time


class Series(Record, frozen=True):
    """One signal of one device. Each value sums up the `step` seconds that end at its time."""

    signal: Signal
    node: str
    start: float
    step: float
    values: tuple[float | None, ...]
    gpu: str = ""
    """Its UUID."""
    index: str = ""
    """The GPU's number on its node."""
    model: str = ""
    port: str = ""
    pod: str = ""
    """As `namespace/name`, for a GPU's use. Each pod that has held it has a series of its own."""
    metric: str = ""

    @property
    def device(self) -> tuple[str, str, str]:
        return self.node, self.gpu or self.index, self.port

    def points(self) -> Iterator[tuple[float, float]]:
        for place, value in enumerate(self.values):
            if value is not None:
                yield self.start + place * self.step, value


class Reading(NamedTuple):
    series: tuple[Series, ...] = ()
    gaps: tuple[Gap, ...] = ()

    def of(self, *signals: Signal) -> list[Series]:
        return [each for each in self.series if each.signal in signals]


class Fact(Record, frozen=True):
    """The last value of one of kube-state-metrics' series, with its labels spelt one way."""

    name: str
    value: float
    labels: dict[str, str] = field(default_factory=dict)


class Facts(NamedTuple):
    facts: tuple[Fact, ...] = ()
    gaps: tuple[Gap, ...] = ()


class Metrics(Protocol):
    """For one answer, whose calls share one limit of time. What cannot be read is a gap."""

    def read(self, ask: Ask, known: Iterable[Node]) -> Reading:
        """`known` gives other names for the nodes, as far as they still exist."""

    def job(self, namespace: str | None, name: str, start: datetime, end: datetime) -> Facts:
        """Of the pods and batch Jobs whose names begin like this."""

    def ended_jobs(self, start: datetime, end: datetime) -> Facts:
        """Of every job that held a GPU, and of the machines behind the nodes' names."""


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)
