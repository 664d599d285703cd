"""Tells a full disk from a database that is merely away, since the remedies differ."""

import errno

import psycopg
from django.conf import settings

from engine.db import prepared
from engine.db.disk_space import REMEDY, full_message, is_full
from engine.protocol.errors import EngineUnavailable

# More rows than fit in the least work memory, so the server has to write a temporary file. That needs no
# privilege, and leaves nothing behind in its log of changes or its catalogs.
_WRITE_A_LITTLE = "SELECT count(*) FROM generate_series(length(set_config('work_mem', '64kB', true)), 5000)"


class DiskFull(EngineUnavailable):
    """Its message names the disk, and may be shown to any caller."""


def explain(error: BaseException) -> str | None:
    """What to tell the user, if a full disk is behind this error of the database or of a file."""
    if isinstance(error, DiskFull):
        return str(error)
    is_of_a_file = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if is_of_a_file or (isinstance(error.__cause__, psycopg.OperationalError) and _embedded_disk_is_full()):
        return full_message(settings.DATA_FOLDER)
    if isinstance(error.__cause__, psycopg.errors.DiskFull):
        return f"The database's disk is full. {REMEDY}"
    return None


def _embedded_disk_is_full() -> bool:
    return bool(settings.DATABASE_IS_EMBEDDED) and is_full(settings.DATA_FOLDER)


def require_room() -> None:
    """Raises unless the database answers and can write. On a full disk it may go on reading for a long time."""
    if _embedded_disk_is_full():
        raise DiskFull(full_message(settings.DATA_FOLDER))
    prepared.execute(_WRITE_A_LITTLE, ())
