"""When a disruption budget is in force. Karpenter's cron dialect is not quite cronsim's."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from opskit.errors import InvalidInput
from opskit.support.durations import parse_duration

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIELDS = 5
# Karpenter knows no "last day" or "second Friday", and its Sunday is 0 and never 7.
_DAY = re.compile(r"[\d*/,-]+")
_WEEKDAY = re.compile(r"(?:[0-6]|[a-z]{3}|/\d+|[*,-])+", re.IGNORECASE)


@dataclass(frozen=True)
class Schedule:
    """Windows of one length, each of which opens when a cron expression fires, in UTC."""

    expression: str
    length: timedelta

    def window_end(self, moment: datetime) -> datetime | None:
        """When the latest window to hold this moment closes. None if none holds it."""
        # Going back, cronsim leaves out the second that it starts from.
        start = moment.astimezone(UTC).replace(microsecond=0) + timedelta(seconds=1)
        opened = next(CronSim(self.expression, start, reverse=True), None)
        return opened + self.length if opened and opened + self.length > moment else None


def parse_schedule(cron: str, duration: str) -> Schedule:
    """Raises `InvalidInput` for what Karpenter cannot read either."""
    if (length := parse_duration(duration)) is None:
        raise InvalidInput(f"{duration!r} is no duration, such as 8h or 1h30m")
    fields = _NAMED.get(cron.strip(), cron).replace("?", "*").split()
    if len(fields) != _FIELDS:
        raise InvalidInput(f"{cron!r} should have five fields, and no time zone")
    minute, hour, day, month, weekday = fields
    if not (_DAY.fullmatch(day) and _WEEKDAY.fullmatch(weekday)):
        raise InvalidInput(f"in {cron!r}, days should be from 1 to 31 and weekdays from 0 to 6")
    expression = f"{minute} {hour} {_ranges(day, 1, 31)} {month} {_ranges(weekday, 0, 6)}"
    try:
        CronSim(expression, datetime.fromtimestamp(0, UTC))
    except CronSimError as error:
        raise InvalidInput(f"{cron!r} has a {str(error).lower()}") from None
    return Schedule(expression, length)


def _ranges(field: str, first: int, last: int) -> str:
    """Either of day and weekday is enough, unless one is a star. To Karpenter, `*/2` is no star."""
    terms = []
    for term in field.split(","):
        if term in ("*", "*/1"):
            return "*"
        start, _, step = term.partition("/")
        is_open = step and "-" not in start
        terms.append(f"{start.replace('*', str(first))}-{last}/{step}" if is_open else term)
    return ",".join(terms)
