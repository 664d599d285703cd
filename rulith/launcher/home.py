"""Taking sole use of the data folder, and starting its database."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rulith import folder
from rulith.launcher import postgres
from rulith.launcher.supervisor import PROCESSES, CannotStart, Supervisor, end_leftovers


@contextmanager
def sole_use() -> Iterator[None]:
    home = folder.path()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (home / "up.lock").open("a")
    except OSError as error:
        raise CannotStart(
            f"The data folder {home} cannot be used ({error.strerror}). Set RULITH_DATA_DIR to another."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            where = f" at {url}" if (url := folder.read(folder.SERVER).get("url")) else ""
            raise CannotStart(
                f"Rulith is already running on {home}{where}. Stop it, or set RULITH_DATA_DIR to another folder."
            ) from None
        try:
            _clear_up_after_a_kill()
            yield
        finally:
            for name in (folder.SERVER, PROCESSES):
                (home / name).unlink(missing_ok=True)


def _clear_up_after_a_kill() -> None:
    end_leftovers()
    scratch = Path(folder.read(folder.SERVER).get("scratch", ""))
    if scratch.name.startswith(postgres.SCRATCH_PREFIX):
        shutil.rmtree(scratch, ignore_errors=True)
    folder.write(folder.SERVER, {})


def _ensure_keys() -> None:
    if not folder.read(folder.KEYS) and (folder.path() / "postgres").exists():
        raise CannotStart(
            f"{folder.path() / folder.KEYS} is missing, and the database cannot be read without it. Restore it."
        )
    if not folder.read(folder.KEYS):
        folder.write(folder.KEYS, folder.new_keys())


def start_database(supervisor: Supervisor, cleanup: ExitStack) -> None:
    _ensure_keys()
    if not folder.own_database_url():
        database = cleanup.enter_context(
            postgres.prepared(folder.path(), folder.read(folder.KEYS)["database_password"])
        )
        folder.write(folder.SERVER, {"database": database.url, "scratch": str(database.scratch)})
        supervisor.start(database.server)
        postgres.wait_until_ready(database)


def connect(cleanup: ExitStack) -> None:
    """Set Django up in this process, on a database that is running. The launcher itself never does."""
    from rulith import roles

    roles.setup_django()
    from rulith.launcher import bootstrap  # It needs Django, which needs the database's address.

    cleanup.callback(bootstrap.disconnect)
    bootstrap.check_database()


@contextmanager
def database() -> Iterator[None]:
    """For a command that works on the database itself, whether or not Rulith is running on it."""
    with ExitStack() as cleanup:
        if not (folder.own_database_url() or is_in_use()):
            cleanup.enter_context(sole_use())
            start_database(Supervisor(), cleanup)
        connect(cleanup)
        yield


def is_in_use() -> bool:
    try:
        with (folder.path() / "up.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
