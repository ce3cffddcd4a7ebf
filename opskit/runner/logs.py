"""One JSON object for each line of the log."""

import logging
from datetime import UTC, datetime

import msgspec

from opskit.support.redaction import redact


class JsonLines(logging.Formatter):
    """A call's `extra={"facts": ...}` become fields."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        safe = {key: redact(text) if isinstance(text, str) else text for key, text in line.items()}
        return msgspec.json.encode(safe).decode()
