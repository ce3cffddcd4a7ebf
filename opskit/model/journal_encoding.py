"""How an action or a rollout is written to its ConfigMap, and read back."""

from typing import TypeVar

import msgspec
from msgspec.structs import replace

from opskit.errors import InvalidInput
from opskit.model.base import Record
from opskit.model.journal import (
    DETAILS_FORMAT,
    FORMAT,
    NO_DETAILS,
    Details,
    Journal,
    Rollout,
    S,
    State,
    Stored,
)
from opskit.model.objects import ConfigMap
from opskit.model.policy import PLAIN, POLICY_FORMAT, Policy

ROLLOUT_FORMAT = 2
"""Of a rollout that the first release would get wrong, and so must refuse to read."""
DATA_KEY = "record.json"
DETAILS_KEY = "details.json"
"""Apart from the record, since the first release drops any field there that it does not know."""
POLICY_KEY = "policy.json"

T = TypeVar("T")


class _Header(msgspec.Struct):
    format: int


class NewerFormat(InvalidInput):
    """A later opskit wrote the record."""


def as_data(record: Stored) -> dict[str, str]:
    if isinstance(record, Rollout) and not _suits_the_first_release(record):
        record = replace(_without_its_pages(record), format=ROLLOUT_FORMAT)
    bare = replace(record, details=NO_DETAILS, options=replace(record.options, policy=PLAIN))
    parts: dict[str, Record] = {DATA_KEY: bare, DETAILS_KEY: record.details}
    if record.options.policy != PLAIN:
        parts[POLICY_KEY] = record.options.policy
    return {key: msgspec.json.encode(part).decode() for key, part in parts.items()}


def _suits_the_first_release(rollout: Rollout) -> bool:
    """It would resume any rollout that it can read, and knows of no approval and no policy."""
    details = rollout.details
    if details.approval or details.pages or details.detached:
        return False
    return rollout.options.policy == PLAIN and rollout.state is not State.INCOMPLETE


def _without_its_pages(rollout: Rollout) -> Rollout:
    details = rollout.details
    if not details.pages:
        return rollout
    return replace(
        rollout,
        nodes=(),
        workloads=(),
        done=(),
        actions={},
        options=replace(rollout.options, waived=()),
        details=replace(details, held_up={}, skipped={}, waivers=details.waivers and ()),
    )


def read_stored(record: type[S], config_map: ConfigMap) -> S:
    """A rollout comes without what its pages hold."""
    newest = ROLLOUT_FORMAT if record is Rollout else FORMAT
    stored = decode_part(record, config_map, DATA_KEY, newest)
    if POLICY_KEY in config_map.data:
        policy = decode_part(Policy, config_map, POLICY_KEY, POLICY_FORMAT)
        stored = replace(stored, options=replace(stored.options, policy=policy))
    if DETAILS_KEY not in config_map.data:
        return stored
    return replace(stored, details=decode_part(Details, config_map, DETAILS_KEY, DETAILS_FORMAT))


def decode_part(record: type[T], config_map: ConfigMap, key: str, newest: int, id: str = "") -> T:
    text = config_map.data.get(key, "")
    try:
        if (found := msgspec.json.decode(text, type=_Header).format) > newest:
            raise NewerFormat(
                f"ConfigMap {config_map.key} was written in format {found} by a newer opskit; "
                f"this one reads format {newest}. Upgrade opskit."
            )
        return msgspec.json.decode(text, type=record)
    except msgspec.DecodeError as error:
        raise InvalidInput(
            f"ConfigMap {config_map.key} is a damaged opskit record ({error}). "
            f"`opskit abort {id or config_map.name}` closes it and frees its lock."
        ) from None


def readable_journal(config_map: ConfigMap) -> Journal | None:
    """For history only. A guard must use `read_stored`, and so stop at what it cannot read."""
    try:
        return read_stored(Journal, config_map)
    except InvalidInput:
        return None
