"""Cron as Karpenter reads it, which is robfig/cron's standard parser in UTC."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from opskit.errors import InvalidInput
from opskit.nodeclaims.schedules import parse_schedule


def march(day, hour=0, minute=0, second=0):
    """Of 2026, whose first is a Sunday."""
    return datetime(2026, 3, day, hour, minute, second, tzinfo=UTC)


@pytest.mark.parametrize(
    ("moment", "end"),
    [
        (march(2, 8, 59, 59), None),
        (march(2, 9), march(2, 17)),
        (march(2, 17) - timedelta(microseconds=1), march(2, 17)),
        (march(2, 17), None),
        (march(1, 12), None),
        (march(2, 10).astimezone(timezone(timedelta(hours=-8))), march(2, 17)),
    ],
)
def test_a_window_holds_its_start_and_not_its_end(moment, end):
    assert parse_schedule("0 9 * * mon-fri", "8h0m0s").window_end(moment) == end


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("@daily", [1, 2, 3, 4, 5, 6, 7, 8]),
        ("@weekly", [1, 8]),
        ("@monthly", [1]),
        ("@yearly", []),
        ("0 0 ? MAR 6,0", [1, 7, 8]),
        ("0 0 4 * mon", [2, 4]),
        ("0 0 */4 * mon", [1, 2, 5]),
        ("0 0 */1 * mon", [2]),
        ("0 0 2 * */3", [1, 2, 4, 7, 8]),
        ("0 0 * * 1/2", [2, 4, 6]),
    ],
)
def test_the_days_on_which_it_fires(cron, days):
    schedule = parse_schedule(cron, "1h")
    assert [day for day in range(1, 9) if schedule.window_end(march(day))] == days


@pytest.mark.parametrize(
    ("cron", "duration", "why"),
    [
        ("0 0 * * 7", "1h", "weekdays from 0 to 6"),
        ("0 0 * * 5#2", "1h", "weekdays from 0 to 6"),
        ("0 0 L * *", "1h", "from 1 to 31"),
        ("0 24 * * *", "1h", "bad hour"),
        ("0 22-6 * * *", "1h", "bad hour"),
        ("0 0 0 * * *", "1h", "five fields"),
        ("TZ=Asia/Tokyo 0 0 * * *", "1h", "no time zone"),
        ("@daily", "1d", "no duration"),
    ],
)
def test_what_karpenter_cannot_read(cron, duration, why):
    with pytest.raises(InvalidInput, match=why):
        parse_schedule(cron, duration)
