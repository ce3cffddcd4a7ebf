"""The series that a snapshot keeps, and answering from them."""

from collections.abc import Iterable
from datetime import datetime

from opskit.metrics.series import (
    MACHINE_FIRST_SEEN,
    NAME_KEPT,
    PROMETHEUS,
    Ask,
    Fact,
    Facts,
    Metrics,
    Reading,
    Series,
)
from opskit.model.base import Record
from opskit.model.gaps import Cause, Gap
from opskit.model.node import Node
from opskit.support.text import name_list

FORMAT = 1


class Answered(Record, frozen=True):
    ask: Ask
    series: tuple[Series, ...] = ()
    gaps: tuple[Gap, ...] = ()


class Section(Record, frozen=True):
    """As a snapshot stores it."""

    format: int
    readings: tuple[Answered, ...] = ()
    facts: tuple[Fact, ...] = ()
    gaps: tuple[Gap, ...] = ()
    """Of the facts."""


class Keeping:
    """Passes questions on, and keeps the answers."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._readings: dict[Ask, Answered] = {}
        self._facts: dict[object, Fact] = {}
        self._gaps: list[Gap] = []

    def read(self, ask: Ask, known: Iterable[Node]) -> Reading:
        found = self._metrics.read(ask, known)
        self._readings[ask] = Answered(ask, *found)
        return found

    def job(self, namespace: str | None, name: str, start: datetime, end: datetime) -> Facts:
        found = self._metrics.job(namespace, name, start, end)
        self._keep(found.facts)
        self._gaps += found.gaps
        return found

    def ended_jobs(self, start: datetime, end: datetime) -> Facts:
        """Only the machines are kept. The rest says which jobs to ask about."""
        found = self._metrics.ended_jobs(start, end)
        self._keep(fact for fact in found.facts if fact.name == MACHINE_FIRST_SEEN)
        self._gaps += found.gaps
        return found

    def _keep(self, facts: Iterable[Fact]) -> None:
        self._facts |= {(fact.name, *sorted(fact.labels.items())): fact for fact in facts}

    def section(self) -> Section:
        readings = tuple(self._readings.values())
        facts = tuple(self._facts.values())
        return Section(FORMAT, readings, facts, tuple(dict.fromkeys(self._gaps)))

    @property
    def gaps(self) -> list[Gap]:
        of_readings = (gap for each in self._readings.values() for gap in each.gaps)
        return list(dict.fromkeys((*self._gaps, *of_readings)))


class SavedMetrics:
    def __init__(self, section: Section, source: str) -> None:
        self._section = section
        self._source = source

    def read(self, ask: Ask, known: Iterable[Node]) -> Reading:
        """The nearest reading answers, so that a later opskit may ask a little differently."""
        if not ask.nodes:
            return Reading()
        nodes = set(ask.nodes)
        fitting = (
            each
            for each in self._section.readings
            if each.ask.topic is ask.topic and nodes.issubset(each.ask.nodes)
            if each.ask.start < ask.end and ask.start < each.ask.end
        )
        nearest = min(fitting, key=lambda each: _distance(each.ask, ask), default=None)
        if nearest is None:
            detail = f"{self._source} holds no metrics of {name_list(ask.nodes, 2)} for that time."
            return Reading(gaps=(Gap(PROMETHEUS, Cause.NOT_CAPTURED, detail),))
        return Reading(tuple(each for each in nearest.series if each.node in nodes), nearest.gaps)

    def job(self, namespace: str | None, name: str, start: datetime, end: datetime) -> Facts:
        def concerns(fact: Fact) -> bool:
            subject = fact.labels.get("job_name") or fact.labels.get("pod", "")
            in_scope = namespace in (None, fact.labels.get("namespace"))
            return in_scope and subject.startswith(name[:NAME_KEPT])

        return Facts(tuple(filter(concerns, self._section.facts)), self._section.gaps)

    def ended_jobs(self, start: datetime, end: datetime) -> Facts:
        return Facts(self._section.facts, self._section.gaps)


def _distance(one: Ask, other: Ask) -> tuple[float, int]:
    apart = abs(one.start - other.start) + abs(one.end - other.end)
    return apart.total_seconds(), len(one.nodes)
