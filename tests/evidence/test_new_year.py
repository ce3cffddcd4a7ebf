"""Times that a log gives without their year, on either side of New Year."""

from datetime import UTC, datetime

import pytest

from opskit.cachedebug import log_records, parse_dump
from opskit.evidence.kernel_log import _time_of


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("now", "logged"),
    [
        ("2027-01-01 00:05", "2026-12-31 23:58"),
        ("2027-01-01 00:05", "2027-01-01 00:01"),
        ("2026-12-31 23:58", "2027-01-01 00:01"),  # The node's clock is a little ahead.
        ("2026-12-31 17:00", "2027-01-01 01:00"),  # The node's zone is eight hours ahead.
        ("2026-12-31 23:58", "2026-02-01 12:00"),
        ("2027-01-01 00:05", "2026-07-01 12:00"),
        ("2029-01-10 00:00", "2028-12-20 12:00"),
        ("2028-03-01 00:05", "2028-02-29 23:58"),
    ],
)
def test_klog_and_journalctl_get_the_right_year(now, logged, monkeypatch):
    time = utc(logged)
    monkeypatch.setattr(log_records, "utcnow", lambda: utc(now))
    klog = f'I{time:%m%d %H:%M:%S}.000000 1 dumper.go:1] "Dump of cached NodeInfo"\n'
    assert parse_dump(klog).time == time
    journal = f"{time:%b %d %H:%M:%S} gpu-1 kernel: NVRM: Xid (PCI:0000:1b:00): 79"
    assert _time_of(journal, utc(now)).replace(tzinfo=UTC) == time
