"""Logs on stderr: JSON lines, or plain text on a terminal. Secrets are removed whichever library wrote the line."""

from __future__ import annotations

import json
import logging
import re
import sys
from datetime import UTC, datetime
from urllib.parse import quote

from .settings import Settings
from .store.tokens import SECRET_PATTERN

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, passwords: list[str]) -> None:
        super().__init__()
        self._as_json = as_json
        spellings = {spelling for word in passwords for spelling in (word, quote(word, safe=""))}
        self._secrets = re.compile("|".join([SECRET_PATTERN, *map(re.escape, spellings)]))

    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": record.getMessage(), **{k: v for k, v in vars(record).items() if k not in _STANDARD}}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        clean = {
            name: value if isinstance(value, int | float | None) else self._secrets.sub("***", str(value))
            for name, value in fields.items()
        }
        time = datetime.fromtimestamp(record.created, UTC)
        level = record.levelname.lower()
        if self._as_json:
            head = {"time": time.isoformat(timespec="milliseconds"), "level": level, "logger": record.name}
            return json.dumps({**head, "pid": record.process, **clean})
        message, exception = clean.pop("message"), clean.pop("exception", None)
        details = "".join(f" {name}={json.dumps(value)}" for name, value in clean.items())
        return f"{time.astimezone():%H:%M:%S} {level:7} {message}{details}" + (f"\n{exception}" if exception else "")


def configure_logs(settings: Settings) -> None:
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    url = settings.url
    passwords = [word for word in (url.password, *url.normalized_query.get("password", ())) if word]
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json, passwords))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("warptune_service").setLevel(settings.log_level.upper())
    logging.getLogger("dbos").handlers = [handler]  # with none, DBOS would add a handler of its own
    logging.getLogger("dbos").propagate = False
    logging.captureWarnings(True)
