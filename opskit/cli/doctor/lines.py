"""One line of doctor's table."""

from collections.abc import Callable

from opskit.errors import OpskitError

Line = tuple[str, str, str]
"""What was checked, the result, and the detail."""

OK = "ok"
ABSENT = "absent"
"""It is optional, and not set up."""
WARNING = "warning"
FAILED = "failed"
"""Only this makes the command exit with 1."""


def tried(check: str, probe: Callable[[], str], otherwise: str = FAILED) -> Line:
    try:
        return check, OK, probe()
    except OpskitError as error:
        return check, otherwise, str(error)
