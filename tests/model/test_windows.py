from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opskit.errors import InvalidInput
from opskit.model.windows import next_opening, parse_window, tidy_windows

NIGHTS = "Mon-Fri 22:00-06:00 Europe/Berlin"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("window", "now", "opens"),
    [
        (NIGHTS, "2026-01-05 20:59", "2026-01-05 21:00"),  # A Monday, in winter.
        (NIGHTS, "2026-07-06 19:59", "2026-07-06 20:00"),
        (NIGHTS, "2026-01-05 21:00", None),
        (NIGHTS, "2026-01-10 04:59", None),  # Friday's reaches into Saturday.
        (NIGHTS, "2026-01-10 05:00", "2026-01-12 21:00"),
        (NIGHTS, "2026-01-05 03:00", "2026-01-05 21:00"),  # Sunday has none.
        ("Fri-Mon 00:00-24:00 UTC", "2026-01-06 00:00", "2026-01-09 00:00"),
        ("Fri-Mon 00:00-24:00 UTC", "2026-01-04 23:59", None),
        # The hour that summer time skips, and the one that is there twice.
        ("Sun 02:00-03:00 Europe/Berlin", "2026-03-28 12:00", "2026-04-05 00:00"),
        ("Sun 02:00-03:00 Europe/Berlin", "2026-10-25 01:30", None),
    ],
)
def test_when_it_opens(window, now, opens):
    assert next_opening([window], utc(now)) == (opens and utc(opens))


@pytest.mark.parametrize(
    "typed",
    [
        "mon-fri 22:00-6:00 europe/berlin",
        "  Monday - Friday\t22:00 \N{EN DASH} 06:00\N{NO-BREAK SPACE}Europe/Berlin\n",
        "Mon,Tues, Wed-Fri 22:00-06:00 Europe/Berlin;",
    ],
)
def test_as_people_type_it(typed):
    assert list(map(parse_window, tidy_windows(typed))) == [parse_window(NIGHTS)]


def test_a_zone_with_a_hyphen_and_no_days():
    assert len(parse_window("01:00-02:00 America/Port-au-Prince").days) == 7


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("22:00-06:00", "has no time zone"),
        ("22:00-06:00 Europe/Berln", "Did you mean 'Europe/Berlin'"),
        ("22:00-06:00 EST", "not a time zone that a window can use"),
        ("22:00-06:00 ../../etc/passwd", "not a time zone"),
        ("10pm-6am UTC", "is not a window"),
        ("Mo-Fr 22:00-06:00 UTC", "'Mo' is not a day"),
        ("25:00-06:00 UTC", "no time of day"),
        ("06:00-06:00 UTC", "has no length"),
        (" ", "is empty"),
        (5, "is not a window"),
        ("Mon " * 10_000, "is not a window"),
    ],
)
def test_a_mistake_is_named(typed, said):
    with pytest.raises(InvalidInput, match=said):
        tidy_windows(typed)


@given(
    st.datetimes(datetime(2026, 1, 1), datetime(2028, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(
        [NIGHTS, "Sun 02:00-03:00 America/New_York", "23:30-00:30 Australia/Lord_Howe"]
    ),
)
def test_it_is_open_at_its_opening_and_not_just_before(now, window):
    if opens := next_opening([window], now):
        assert next_opening([window], opens) is None
        assert next_opening([window], opens - timedelta(microseconds=1)) == opens
