"""How many of a pool's nodes its disruption budgets let Karpenter take."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from opskit.errors import InvalidInput
from opskit.model.base import Record
from opskit.model.claims import NodePool
from opskit.nodeclaims.schedules import Schedule, parse_schedule

_AMOUNT = re.compile(r"\d{1,9}%?")
_MOST_WINDOWS = 400
"""Followed in search of a gap: over a year of daily ones."""


class _Written(Record, frozen=True):
    nodes: str | int = "10%"
    reasons: tuple[str, ...] | None = None
    schedule: str = ""
    duration: str = ""


@dataclass(frozen=True)
class Budget:
    """One of a pool's budgets. With no `schedule`, it is always in force."""

    written: _Written
    schedule: Schedule | None

    def covers(self, reason: str) -> bool:
        return self.written.reasons is None or reason in self.written.reasons

    def allows(self, pool_size: int) -> int:
        nodes = str(self.written.nodes)
        return math.ceil(int(nodes[:-1]) * pool_size / 100) if nodes.endswith("%") else int(nodes)

    def is_in_force(self, moment: datetime) -> bool:
        return self.schedule is None or self.schedule.window_end(moment) is not None

    def __str__(self) -> str:
        written = self.written
        parts = [f"nodes: {written.nodes}"]
        if written.reasons:
            parts.append(f"reasons: {' '.join(written.reasons)}")
        if self.schedule:
            parts.append(f"{written.duration} from {written.schedule}")
        return ", ".join(parts)


def budgets_of(pool: NodePool, reason: str, *, has_default: bool) -> list[Budget]:
    """Those that cover a reason for disruption, such as Drifted.

    Raises `InvalidInput` if any budget is unreadable. Karpenter then allows none for any reason.
    """
    listed = pool.spec.disruption.get("budgets")
    if listed is None:
        listed = [{}] if has_default else []
    try:
        budgets = [_budget(each) for each in msgspec.convert(listed, list[_Written])]
    except msgspec.ValidationError as error:
        raise InvalidInput(str(error)) from None
    return [budget for budget in budgets if budget.covers(reason)]


def next_gap(budgets: Sequence[Budget], moment: datetime) -> datetime | None:
    """The first moment from this one at which none of the budgets is in force, if there is one."""
    schedules = [budget.schedule for budget in budgets if budget.schedule]
    if len(schedules) < len(budgets):
        return None
    for _ in range(_MOST_WINDOWS):
        ends = list(filter(None, (schedule.window_end(moment) for schedule in schedules)))
        if not ends:
            return moment
        moment = max(ends)
    return None


def _budget(written: _Written) -> Budget:
    if not _AMOUNT.fullmatch(str(written.nodes)):
        raise InvalidInput(f"{written.nodes!r} is neither a number of nodes nor a percentage")
    if not (written.schedule or written.duration):
        return Budget(written, None)
    return Budget(written, parse_schedule(written.schedule, written.duration))
