"""What could not be looked at. A gap is never the same as having found nothing."""

from enum import StrEnum
from typing import NamedTuple

from opskit.errors import Forbidden, NotCaptured, Unavailable


class Cause(StrEnum):
    """Why a source could not be read, or not all of it.

    Attributes:
        FORBIDDEN: Your role may not read it.
        NOT_CAPTURED: The recording does not hold it.
        PARTIAL: Only some of it was read, or could be used.
        STALE: What was read may be out of date.
        UNREACHABLE: The server gave no usable answer.
        UNREADABLE: A file, an answer or a team's own code could not be used.
    """

    FORBIDDEN = "forbidden"
    NOT_CAPTURED = "not captured"
    PARTIAL = "partial"
    STALE = "stale"
    UNREACHABLE = "unreachable"
    UNREADABLE = "unreadable"


# A tuple, because it travels in a DataFrame's attrs, which pandas saves as JSON.
class Gap(NamedTuple):
    """One thing that an answer had to do without.

    Attributes:
        source: What was to be read, such as "events", "logs" or a file's name.
        cause: Why it was not.
        detail: A sentence for people, with the next step if there is one.
    """

    source: str
    cause: Cause
    detail: str


def gap_from(source: str, error: Exception) -> Gap:
    if isinstance(error, Forbidden):
        return Gap(source, Cause.FORBIDDEN, str(error))
    if isinstance(error, NotCaptured):
        return Gap(source, Cause.NOT_CAPTURED, str(error))
    cause = Cause.UNREACHABLE if isinstance(error, Unavailable) else Cause.UNREADABLE
    return Gap(source, cause, str(error))
