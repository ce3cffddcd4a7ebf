"""Durations as Go writes them, such as 1h30m."""

import re
from datetime import timedelta

_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_PART = r"(\d{1,9}(?:\.\d+)?)(h|ms|m|s|us|ns)"
_CENTURY = 100 * 365 * 86400


def parse_duration(text: str) -> timedelta | None:
    """None for "Never", and for whatever Go would not read either, such as "1d"."""
    if text != "0" and not re.fullmatch(f"(?:{_PART})+", text):
        return None
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    return timedelta(seconds=min(seconds, _CENTURY))
