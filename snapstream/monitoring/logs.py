"""Log lines on stderr, as text or JSON, with floods held back."""

import json
import logging
import time
from datetime import UTC, datetime

_WINDOW_SECONDS = 10
_LINES_A_WINDOW = 10


class FloodFilter(logging.Filter):
    """Lets ten lines from one place in the code through every ten seconds, and counts the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place, now = (record.pathname, record.lineno), time.monotonic()
        opened, count = self._windows.get(place, (now, 0))
        if now - opened > _WINDOW_SECONDS:
            if count > _LINES_A_WINDOW:
                record.msg = f"{record.msg} ({count - _LINES_A_WINDOW} similar lines were left out.)"
            opened, count = now, 0
        self._windows[place] = (opened, count + 1)
        return count < _LINES_A_WINDOW


class _JsonFormatter(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(level: str = "info", as_json: bool = False, role: str = "") -> None:
    """The `role` tells apart the processes that share one log."""
    handler = logging.StreamHandler()
    text = logging.Formatter(
        f"%(asctime)s %(levelname)s {role and role + ': '}%(message)s", "%Y-%m-%d %H:%M:%S"
    )
    handler.setFormatter(_JsonFormatter(role) if as_json else text)
    handler.addFilter(FloodFilter())
    # The libraries stay at warnings or above: at debug level they print SASL exchanges.
    threshold = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(level=max(logging.WARNING, threshold), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("snapstream", "trainer"):
        logging.getLogger(package).setLevel(threshold)
    # It logs each error that it then retries or raises, and we report those that matter.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
