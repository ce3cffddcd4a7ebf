"""A moment as a person gives it."""

import re
from datetime import UTC, date, datetime, time, timedelta

from opskit.errors import InvalidInput

_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(m|mins?|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_FORMS = 'Give a time such as "2026-03-01 14:30", which is UTC unless it has an offset, or "20h".'
_SKEW = timedelta(minutes=5)
_OLDEST = timedelta(days=3650)


def past_moment(given: datetime | str, now: datetime) -> datetime:
    """A time with no zone is UTC, as all that opskit shows are. A bare date is its end."""
    moment = given if isinstance(given, datetime) else _from_text(str(given), now)
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment > now + _SKEW:
        raise InvalidInput(f"{given} is in the future. It is now {now:%Y-%m-%d %H:%M} UTC.")
    if moment < now - _OLDEST:
        raise InvalidInput(f"{given} is over ten years ago. Check the year.")
    return min(moment, now).astimezone(UTC)


def _from_text(text: str, now: datetime) -> datetime:
    text = " ".join(text.split()).strip("\"'")
    if ago := _AGO.fullmatch(text.lower().removeprefix("-")):
        return now - min(timedelta(**{_UNITS[ago[2][0]]: float(ago[1])}), 2 * _OLDEST)
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            day = date.fromisoformat(text)
            return now if day == now.date() else datetime.combine(day, time.max, UTC)
        return datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$| (?=[+-]\d)", "", text.upper()))
    except ValueError:
        raise InvalidInput(f"{text[:40]!r} is not a time. {_FORMS}") from None
