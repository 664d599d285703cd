"""A backup is one zip file: a dump of the database, and the data folder without its PostgreSQL."""

import os
import subprocess
import tempfile
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from django.db import connection
from psycopg.conninfo import make_conninfo

from engine.protocol import config
from rulith import folder
from rulith.launcher import home, postgres
from rulith.launcher.supervisor import PROCESSES, CannotStart, Supervisor

DUMP = "database.dump"
_OF_THE_RUNNING_SERVER = {"postgres", "postgres.new", "postgres.log", "up.lock", folder.SERVER, PROCESSES}


def _run(program: str, *arguments: str, **options: Any) -> None:
    given = connection.get_connection_params()
    target = {name: value for name, value in given.items() if isinstance(value, str) and name != "password"}
    command = [
        str(postgres.installed_binaries() / "bin" / program),
        f"--dbname={make_conninfo('', **target)}",
        *arguments,
    ]
    environment = os.environ | {"PGPASSWORD": given.get("password", "")}  # Not where `ps` would show it.
    ended = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, check=False, **options)
    if ended.returncode:
        raise CannotStart(f"{program} failed: {ended.stderr.strip().splitlines()[0]}")


def back_up(file: Path, *, with_keys: bool) -> None:
    if not folder.own_database_url() and not (folder.path() / "postgres").exists():
        raise CannotStart(f"{folder.path()} holds no installation. Set RULITH_DATA_DIR, or DATABASE_URL.")
    if file.exists() or file.resolve().is_relative_to(folder.path()) or not file.parent.is_dir():
        raise CannotStart(f"Name a new file in an existing folder outside {folder.path()}, not {file}.")
    left_out = _OF_THE_RUNNING_SERVER | (set() if with_keys else {folder.KEYS})
    with home.database(), tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        dump, draft = Path(scratch, DUMP), Path(scratch, "backup.zip")
        _run("pg_dump", "--format=custom", f"--file={dump}")
        # The uploads after the dump, so that it names none that is missing.
        with zipfile.ZipFile(draft, "w") as archive:
            archive.write(dump, DUMP)
            for top in (each for each in folder.path().glob("*") if each.name not in left_out):
                for path in filter(Path.is_file, [top, *top.rglob("*")]):
                    with suppress(FileNotFoundError):  # A spooled result may be delivered meanwhile.
                        archive.write(path, path.relative_to(folder.path()))
        draft.chmod(0o600)
        draft.rename(file)


def restore(file: Path, *, resume: bool) -> list[str]:
    """Returns the lines that say which projects it has stopped, and what to check there."""
    if taken := sorted({each.name for each in folder.path().glob("*")} - {"up.lock", folder.KEYS}):
        raise CannotStart(f"{folder.path()} is not empty: it holds {taken[0]}. Set RULITH_DATA_DIR to a new folder.")
    with ExitStack() as cleanup:
        try:
            archive = cleanup.enter_context(zipfile.ZipFile(file))
            if DUMP not in archive.namelist() or archive.testzip():
                raise zipfile.BadZipFile
        except (OSError, zipfile.BadZipFile):
            raise CannotStart(f"{file} is not a whole backup. Name a file that `rulith backup` wrote.") from None
        if not (folder.KEYS in archive.namelist() or folder.read(folder.KEYS) or config.settings.encryption_key):
            raise CannotStart(
                f"This backup has no keys. Put its keys.json in {folder.path()}, or set RULITH_ENCRYPTION_KEY."
            )
        cleanup.enter_context(home.sole_use())
        for name in archive.namelist():
            Path(archive.extract(name, folder.path())).chmod(0o600)
        cleanup.callback((folder.path() / DUMP).unlink)
        home.start_database(Supervisor(), cleanup)
        home.connect(cleanup)
        from rulith.launcher import bootstrap, restored  # They need Django, which needs the database's address.

        if set(connection.introspection.table_names()) - {restored.MARKER}:
            raise CannotStart("The database in DATABASE_URL is not empty. Restore into a new one.")
        restored.mark(stop=not resume)
        _run("pg_restore", "--no-owner", "--no-acl", "--single-transaction", str(folder.path() / DUMP))
        bootstrap.migrate()
        return [] if resume else list(restored.checklist())
