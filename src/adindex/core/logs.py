"""Structured logs on standard error: JSON lines, or plain lines, which a terminal gets by default."""

import json
import logging
import os
import re
import sys
import time
from datetime import UTC, datetime

from adindex.core.errors import AdindexError, InputError
from adindex.core.liveness import WatchedLoop

_LEVELS = ("debug", "info", "warning", "error")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_URL_PASSWORD = re.compile(r"(://[^\s:/]*:)\S*@")
_TOKEN_VARIABLES = ("ADINDEX_ADMIN_TOKEN", "ADINDEX_WRITE_TOKEN", "ADINDEX_LOOKUP_TOKEN")


def set_up_logs(role: str) -> None:
    level = _choice("ADINDEX_LOG_LEVEL", _LEVELS, "info")
    format = _choice("ADINDEX_LOG_FORMAT", ("json", "text"), "text" if sys.stderr.isatty() else "json")
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(role, as_json=format == "json"))
    # Below warnings, libraries print their settings and messages, which may hold secrets.
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, _number(level)), force=True)
    logging.getLogger("adindex").setLevel(_number(level))
    logging.captureWarnings(True)


def _choice(variable: str, allowed: tuple[str, ...], default: str) -> str:
    value = (os.environ.get(variable) or default).lower()
    if value not in allowed:
        raise InputError(f"{variable} is {value!r}. Choose from: {', '.join(allowed)}.")
    return value


def without_secrets(text: str) -> str:
    """The last line of defence, for messages that libraries write."""
    tokens = {token.strip() for name in _TOKEN_VARIABLES for token in os.environ.get(name, "").split(",")}
    # The longest first, since one may begin another.
    for token in sorted(filter(None, tokens), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(token)}(?!\w)", "***", text)
    return _URL_PASSWORD.sub(r"\1***@", text)


class LogFormatter(logging.Formatter):
    """One line a record, with whatever was passed in `extra` as fields."""

    def __init__(self, role: str, as_json: bool) -> None:
        super().__init__()
        self._role = role
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC)
        level = record.levelname.lower()
        message = without_secrets(record.getMessage())
        fields = {name: _plain(value) for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        if record.exc_info:
            fields["traceback"] = without_secrets(self.formatException(record.exc_info))
        if self._as_json:
            time = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            source = {"role": self._role, "pid": record.process, "logger": record.name}
            return json.dumps({"time": time, "level": level, **source, "message": message, **fields})
        pairs = "".join(f" {name}={json.dumps(value)}" for name, value in fields.items())
        shown = message if message.isprintable() else json.dumps(message)
        return f"{moment.astimezone():%H:%M:%S} {level:<7} {self._role:<6} {shown}{pairs}"


def _plain(value: object) -> object:
    return value if value is None or isinstance(value, int | float) else without_secrets(str(value))


def _number(level: str) -> int:
    return logging.getLevelNamesMapping()[level.upper()]


log = logging.getLogger(__name__)

_REMIND_SECONDS = 30


class OutageLog:
    """Takes the outcome of each round of a loop. One that only ever fails by a fault of ours is stuck."""

    def __init__(self, loop: WatchedLoop) -> None:
        self._loop = loop
        self._last: tuple[str, float] | None = None

    def report(self, error: Exception) -> None:
        if isinstance(error, AdindexError | OSError):
            self._loop.advance()
        self.log(error)

    def log(self, error: Exception) -> None:
        """For a round that neither did its work nor found another part to be down."""
        if self._last and self._last[0] == str(error) and time.monotonic() - self._last[1] < _REMIND_SECONDS:
            return
        self._last = (str(error), time.monotonic())
        if isinstance(error, AdindexError):
            log.warning("The stream is waiting.", extra={"problem": str(error)})
        else:
            log.error("The stream failed, and will try again.", exc_info=error)

    def clear(self) -> None:
        self._loop.advance()
        if self._last:
            self._last = None
            log.info("The stream is moving again.")
