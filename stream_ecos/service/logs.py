"""Structured log lines, with repeated complaints thinned out."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

from stream_ecos.service.settings import LogSettings

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "asctime"}
_PER_MODEL = "stream_ecos.rows"
"""Each model says once how it reads a field, so with a model per key even its plain notes repeat."""


class RateLimit(logging.Filter):
    """Lets through `burst` warnings a minute from each line of code. The next one counts those left out."""

    def __init__(self, burst: int = 5) -> None:
        super().__init__()
        self._burst = burst
        self._seen: dict[tuple[str, int, Any], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING and not record.name.startswith(_PER_MODEL):
            return True
        origin = record.pathname, record.lineno, getattr(record, "reason", None)
        since, count = self._seen.get(origin, (record.created, 0))
        if record.created - since >= 60:
            if count > self._burst:
                record.suppressed = count - self._burst
            since, count = record.created, 0
        self._seen[origin] = since, count + 1
        return count < self._burst


class Lines(logging.Formatter):
    """One line for each record, whatever its text holds. The fields given as `extra` go with it."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = {name: value for name, value in record.__dict__.items() if name not in _STANDARD}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            head = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(head | fields, default=str)
        pairs = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        return " ".join([time, level, repr(message)[1:-1], *pairs])


def configure(settings: LogSettings) -> None:
    """Send the process's logs to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(settings.format == "json"))
    handler.addFilter(RateLimit())
    handler.setLevel(settings.level.upper())
    # Libraries stay at warnings whatever the level: kafka-python's debug lines hold the password.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    # The client logs each retry as an error, and we say ourselves what is wrong with a connection.
    logging.getLogger("kafka").setLevel(logging.WARNING if settings.level == "debug" else logging.CRITICAL)
    logging.getLogger("stream_ecos").setLevel(settings.level.upper())
