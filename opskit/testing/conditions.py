"""A status condition, as a controller or a health agent would write it."""

import re
from datetime import UTC, datetime
from typing import Any

from opskit.errors import InvalidInput
from opskit.sandbox import manifests

_STATUSES = {True: "True", False: "False", "True": "True", "False": "False", "Unknown": "Unknown"}
# Kubernetes' schema for a condition's reason, which the janitor's CRDs enforce.
_REASON = re.compile(r"[A-Za-z]([\w,:]*\w)?", re.ASCII)


def new_condition(
    type_: str, status: bool | str, reason: str, message: str = "", *, since: datetime | None = None
) -> dict[str, Any]:
    """Make one entry for `status.conditions`, of a Node or of one of the janitor's requests.

    Args:
        type_: The condition's type, such as "Complete".
        status: True, False or "Unknown". "True" and "False" serve too.
        reason: One word that says why, such as "GPUResetSucceeded".
        message: A sentence for people.
        since: When the status last changed, with a time zone. By default it is now.

    Returns:
        The condition as part of a manifest, for `Sandbox.patch_node` or a detector's test.

    Raises:
        InvalidInput: Kubernetes would refuse the type, the status or the reason, or `since` has no
            time zone.
    """
    if not type_:
        raise InvalidInput('A condition needs a type. Give one, such as "Ready".')
    if status not in _STATUSES:
        raise InvalidInput(f'A condition cannot be {status!r}. Give True, False or "Unknown".')
    if not _REASON.fullmatch(reason):
        raise InvalidInput(f"The reason {reason!r} is not one word. Write it as in FanStopped.")
    if since and not since.tzinfo:
        raise InvalidInput("`since` has no time zone. Give it one, as in datetime.now(UTC).")
    in_utc = since.astimezone(UTC) if since else None
    return manifests.condition(type_, _STATUSES[status], reason, message, in_utc)
