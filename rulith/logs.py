"""Logs hold ids and counters only, never a key, prompt, variable or reply."""

import logging
import traceback
from typing import Any


class WithoutValues(logging.Formatter):
    """Keeps a traceback's places and exception types, and drops its messages, which may quote anything."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        text = super().formatMessage(record)
        # These say what happened in their first line, and go on to quote a task's exception or a rejected value.
        return text.partition("\n")[0] if record.name in ("asyncio", "py.warnings") else text

    def formatException(self, exc_info: Any) -> str:
        lines, error = list[str](), exc_info[1]
        while error is not None and len(lines) < 500:
            lines += [*traceback.format_tb(error.__traceback__), f"{type(error).__module__}.{type(error).__name__}\n"]
            error = error.__cause__
        return "".join(lines).rstrip()


def _stderr() -> logging.Handler:
    logging.captureWarnings(True)  # Or they would reach stderr without passing the formatter.
    return logging.StreamHandler()


CONFIGURATION: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": WithoutValues, "format": "%(asctime)s %(levelname)s %(name)s %(message)s"}},
    "handlers": {"stderr": {"()": _stderr, "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "psycopg.pool": {"level": "ERROR"},
        # These quote requests and replies when something goes wrong; our own code reports the fault.
        **{
            name: {"level": "CRITICAL"}
            for name in ("mcp", "client", "openai", "anthropic", "google_genai", "pydantic_ai")
        },
    },
}
