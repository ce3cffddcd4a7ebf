"""Maintenance windows, such as "Mon-Fri 22:00-06:00 Europe/Berlin"."""

import functools
import re
import zoneinfo
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from opskit.errors import InvalidInput, did_you_mean

_EXAMPLE = "Write days, hours and a time zone, as in 'Mon-Fri 22:00-06:00 Europe/Berlin'."
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WINDOW = re.compile(r"(?:(\D+) )?(\d\d?):(\d\d)-(\d\d?):(\d\d)(?: (\S+))?", re.ASCII)
_DASH = re.compile(" ?[-\N{EN DASH}\N{EM DASH}] ?")
_LONGEST = 200
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Window:
    days: frozenset[int]
    """On which it opens. It may close on the next."""
    opens: timedelta
    closes: timedelta
    """Both count from the midnight before it opens, by the clock on the wall."""
    zone: zoneinfo.ZoneInfo

    def around(self, moment: datetime) -> Iterator[tuple[datetime, datetime]]:
        """When it opens and closes, from the day before this to a fortnight after."""
        midnight = datetime.combine(moment.astimezone(self.zone).date(), time(), self.zone)
        for day in (midnight + number * _DAY for number in range(-1, 15)):
            opens = (day + self.opens).astimezone(UTC)
            closes = (day + self.closes).astimezone(UTC)
            if day.weekday() in self.days and opens < closes:  # Summer time can swallow one.
                yield opens, closes


def next_opening(windows: Sequence[str], now: datetime) -> datetime | None:
    """None while one of them is open, or if there are none."""
    periods = (period for text in windows for period in parse_window(text).around(now))
    soonest = min((opens for opens, closes in periods if now < closes), default=now)
    return soonest if soonest > now else None


def tidy_windows(windows: str | Iterable[str] | None) -> tuple[str, ...]:
    """Raises `InvalidInput` for one that cannot be read."""
    if windows is None:
        return ()
    several = isinstance(windows, Iterable) and not isinstance(windows, str)
    given = list(windows) if several else [windows]
    texts = [" ".join(part.split()) for each in given for part in str(each).split(";")]
    if given and not any(texts):
        raise InvalidInput(f"The window is empty. {_EXAMPLE}")
    for text in filter(None, texts):
        parse_window(text)
    return tuple(dict.fromkeys(filter(None, texts)))


@functools.lru_cache(maxsize=64)
def parse_window(text: str) -> Window:
    found = _WINDOW.fullmatch(_DASH.sub("-", text)) if len(text) <= _LONGEST else None
    if found is None:
        raise InvalidInput(f"{text[:_LONGEST]!r} is not a window. {_EXAMPLE}")
    if not found[6]:
        raise InvalidInput(f"The window {text!r} has no time zone. Add one, such as UTC.")
    opens = _since_midnight(found[2], found[3])
    closes = _since_midnight(found[4], found[5])
    if opens in (closes, _DAY):
        raise InvalidInput(f"The window {text!r} has no length. A whole day is 00:00-24:00.")
    days = _days(found[1]) if found[1] else frozenset(range(7))
    return Window(days, opens, closes if opens < closes else closes + _DAY, _zone(found[6]))


def _since_midnight(hours: str, minutes: str) -> timedelta:
    since = timedelta(hours=int(hours), minutes=int(minutes))
    if int(minutes) > 59 or since > _DAY:
        raise InvalidInput(f"{hours}:{minutes} is no time of day. Use 00:00 to 24:00.")
    return since


def _days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for part in text.replace(",", " ").split():
        first, dash, last = part.partition("-")
        begin = _day(first)
        end = _day(last if dash else first)
        days.update((begin + step) % 7 for step in range((end - begin) % 7 + 1))
    if not days:
        raise InvalidInput(f"{text!r} names no day. {_EXAMPLE}")
    return frozenset(days)


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name.lower()):
            return number
    raise InvalidInput(f"{name!r} is not a day. {_EXAMPLE}")


def _zone(name: str) -> zoneinfo.ZoneInfo:
    known = {each.lower(): each for each in zoneinfo.available_timezones()}
    # EST and the like exist, but keep no summer time, which is seldom what is meant.
    places = {key: each for key, each in known.items() if "/" in key or key == "utc"}
    if name.lower() not in places:
        near = did_you_mean(name, places.values()) or " Name a place, such as America/New_York."
        raise InvalidInput(f"{name!r} is not a time zone that a window can use.{near}")
    return zoneinfo.ZoneInfo(places[name.lower()])
