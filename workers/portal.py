"""The provider and MCP libraries are async. One event loop, for the life of the process, serves every thread."""

import asyncio
import ssl
import threading
from collections.abc import Coroutine
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="portal", daemon=True).start()


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(coroutine, _loop).result()


@cache
def tls() -> ssl.SSLContext:
    """The system's certificates, for every request of a worker. Loading them takes longer than most calls."""
    return ssl.create_default_context()
