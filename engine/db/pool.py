"""No connection to the database is held across a slow call."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connections

from engine.db import disk
from engine.protocol.errors import EngineUnavailable


def give_back() -> None:
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection and not database.in_atomic_block:
        database.close()


@contextmanager
def borrowed_connection() -> Iterator[None]:
    """Return the connection to the pool afterwards. Django does that by itself only for a request's thread."""
    try:
        yield
    except (OperationalError, InterfaceError) as error:
        if message := disk.explain(error):
            raise disk.DiskFull(message) from None
        raise EngineUnavailable(f"The database did not answer ({type(error.__cause__).__name__}).") from None
    finally:
        give_back()
