import json
import logging
from datetime import UTC, datetime

from .._request_id import REQUEST_ID


class JsonFormatter(logging.Formatter):
    """Writes each record as a JSON object on one line, with its `fields` if it has any."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": REQUEST_ID.get(),
            "traceback": record.exc_info and self.formatException(record.exc_info),
            **getattr(record, "fields", {}),
        }
        return json.dumps({key: value for key, value in line.items() if value is not None})
