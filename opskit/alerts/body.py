"""The body that Alertmanager posts to a webhook. Grafana's has the same form."""

import re
from datetime import UTC, datetime
from typing import Literal

import msgspec

from opskit.errors import InvalidInput
from opskit.support.strict import MOST_BYTES, paste_damage
from opskit.support.text import to_text

_WHAT_IT_IS = "Give the JSON that Alertmanager posts to a webhook, which has a list of `alerts`."


class Alert(msgspec.Struct, frozen=True, rename="camel"):
    labels: dict[str, str]
    status: Literal["firing", "resolved"] = "firing"
    annotations: dict[str, str] | None = None
    starts_at: datetime | None = None

    @property
    def name(self) -> str:
        return self.labels.get("alertname", "An alert")

    @property
    def began(self) -> datetime | None:
        """Go writes a time that is not set as the year 1."""
        start = self.starts_at
        if start is None or start.year == 1:
            return None
        return start if start.tzinfo else start.replace(tzinfo=UTC)

    @property
    def says(self) -> str:
        written = self.annotations or {}
        return written.get("summary") or written.get("description") or written.get("message", "")

    def first(self, labels: tuple[str, ...]) -> str:
        """The value of the first of these labels that it has."""
        return next(filter(None, (self.labels.get(each, "").strip() for each in labels)), "")


class Body(msgspec.Struct, frozen=True, rename="camel"):
    alerts: list[Alert]
    common_labels: dict[str, str] | None = None
    truncated_alerts: int = 0
    """How many more there were than its `max_alerts` let it send."""

    @property
    def firing(self) -> list[Alert]:
        common = self.common_labels or {}
        firing = (each for each in self.alerts if each.status == "firing")
        return [msgspec.structs.replace(each, labels=common | each.labels) for each in firing]


def read_body(data: bytes, source: str) -> Body:
    if len(data) > MOST_BYTES:
        raise InvalidInput(
            f"{source} is over {MOST_BYTES // 2**20} MiB. Set `max_alerts` in Alertmanager's "
            "webhook_config."
        )
    text = to_text(data)
    if not text.strip():
        raise InvalidInput(f"{source} is empty. {_WHAT_IT_IS}")
    try:
        body = msgspec.json.decode(text, type=Body)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{source} is not an alert: {error}. {_WHAT_IT_IS}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        damage = next(filter(None, map(paste_damage, re.split(r"[\r\n]+", text))), "")
        problem = f"it has {damage}" if damage else error
        raise InvalidInput(f"{source} is not JSON: {problem}. {_WHAT_IT_IS}") from None
    if not body.alerts:
        raise InvalidInput(f"{source} has no alerts. {_WHAT_IT_IS}")
    return body
