"""Comparing the collectives at which PyTorch's watchdogs say that their ranks stopped."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

from opskit.evidence.observations import Meaning, Observation

MISMATCH_ADVICE = "Find the branch or the data that made those ranks call something else."
_EQUAL_SIZES = ("ALLREDUCE", "BROADCAST", "REDUCE", "ALLGATHER_BASE", "REDUCE_SCATTER_BASE")
_POINT_TO_POINT = ("SEND", "RECV", "RECVANYSOURCE", "COALESCED")


class CollectiveWait(NamedTuple):
    line: Observation
    fields: dict[str, str]

    @classmethod
    def from_fields(cls, line: Observation, fields: dict[str, str]) -> list[Self]:
        timed_out = {"member", "sequence", "operation"} <= fields.keys()
        counted = {"enqueued", "completed"} <= fields.keys()
        return [cls(line, fields)] if timed_out or counted else []

    @property
    def call(self) -> tuple[str, str]:
        operation = self.fields["operation"].lstrip("_")
        return operation, self.fields.get("size", "") if operation in _EQUAL_SIZES else ""


def compare_waits(waits: list[CollectiveWait]) -> Iterator[Observation]:
    timed_out = [wait for wait in waits if "sequence" in wait.fields]
    yield from _mismatched([w for w in timed_out if w.call[0] not in _POINT_TO_POINT])
    yield from _idle([wait for wait in waits if "enqueued" in wait.fields], timed_out)


def _mismatched(waits: list[CollectiveWait]) -> Iterator[Observation]:
    # The line names no group, and groups count alike. So only the whole world is compared: there,
    # a rank's number within the group is its global one.
    if any(wait.line.rank != int(wait.fields["member"]) for wait in waits):
        return
    by_number: dict[str, list[CollectiveWait]] = defaultdict(list)
    for wait in waits:
        by_number[wait.fields["sequence"]].append(wait)
    for number, together in by_number.items():
        usual = Counter(wait.call for wait in together).most_common(1)[0][0]
        for wait in together:
            if wait.call != usual:
                calls = f"{_words(wait.call)}, and others {_words(usual)}"
                yield replace(
                    wait.line,
                    code="collective-mismatch",
                    meaning=Meaning.WORKLOAD,
                    text=f"At collective {number} it called {calls}",
                    advice=MISMATCH_ADVICE,
                )


def _words(call: tuple[str, str]) -> str:
    return f"{call[0]} of {call[1]}" if call[1] else call[0]


def _idle(waits: list[CollectiveWait], timed_out: list[CollectiveWait]) -> Iterator[Observation]:
    """The counters are of one group, so they tell something only where most ranks wait in it."""
    waiting = {wait.line.rank for wait in timed_out}
    idle = [
        wait
        for wait in waits
        if wait.fields["enqueued"] == wait.fields["completed"] and wait.line.rank not in waiting
    ]
    if 2 * len(idle) < len(waits):
        for wait in idle:
            text = "It had nothing outstanding, so it never entered the collective"
            yield replace(wait.line, code="never-arrived", meaning=Meaning.STUCK, text=text)
