"""Logs hold ids and counters only, never a key, prompt, variable or reply."""

import logging
import traceback
from typing import Any


class WithoutValues(logging.Formatter):
    """Keeps a traceback's places and exception types, and drops its messages, which may quote anything."""

    def formatException(self, exc_info: Any) -> str:
        lines, error = list[str](), exc_info[1]
        while error is not None and len(lines) < 500:
            lines += [*traceback.format_tb(error.__traceback__), f"{type(error).__module__}.{type(error).__name__}\n"]
            error = error.__cause__
        return "".join(lines).rstrip()


CONFIGURATION: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": WithoutValues, "format": "%(asctime)s %(levelname)s %(name)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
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
