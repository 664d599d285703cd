"""What `rulith up` does in the database before anything else starts."""

import socket
from urllib.parse import quote
from uuid import NAMESPACE_URL, UUID, uuid5

import psycopg
from django.core.exceptions import ImproperlyConfigured
from django.core.files.storage import storages
from django.core.management import call_command
from django.db import connection

from engine.access import oidc, tokens
from engine.access.models import DEFAULT_PROJECT, Principal, Token
from engine.access.permissions import ADMIN, ENGINE, EVIDENCE_READER
from engine.db.pool import borrowed_connection
from engine.protocol import config
from engine.protocol.errors import EngineUnavailable
from engine.providers.directory import Directory, remember_real_default
from engine.runs.models import Job, JobState, Stop
from engine.sessions import reader as sessions
from rulith import folder, starter
from rulith.cli.files import visible
from rulith.launcher import restored
from rulith.launcher.supervisor import CannotStart
from rulith.starter import install
from workers.agent.options import AgentOptions

FIRST_ADMIN = "admin"
OLDEST_POSTGRESQL = 15
MOST_SERVED_SHOWN = 10


def prepare(*, with_starter: bool) -> UUID | None:
    """Returns the starter's first refund, if the starter was installed just now."""
    migrate()
    admin, _ = Principal.objects.get_or_create(name=FIRST_ADMIN, defaults={"groups": [ADMIN, EVIDENCE_READER]})
    return install.once(admin) if with_starter else None


def create_command_line_token(port: int) -> str:
    """An admin's token for as long as this `rulith up` runs. It replaces one that a killed launcher left."""
    revoke_command_line_token(port)
    groups = [ADMIN, EVIDENCE_READER]
    return tokens.create_token(ENGINE, tokens.COMMAND_LINE, groups, days=tokens.MAX_DAYS, token_id=_token_id(port))


def revoke_command_line_token(port: int) -> None:
    if Token.objects.filter(id=_token_id(port)).exists():
        tokens.revoke_tokens(ENGINE, tokens.COMMAND_LINE, _token_id(port))


def _token_id(port: int) -> UUID:
    """Other launchers on the same database have tokens of the same name, so the id is derived from where we run."""
    return uuid5(NAMESPACE_URL, f"rulith://{socket.gethostname()}:{port}{quote(bytes(folder.path()))}")


def check_database() -> None:
    try:
        with psycopg.connect(**connection.get_connection_params()) as probe:  # The pool would retry in silence.
            major = probe.info.server_version // 10_000
    except psycopg.Error as error:
        if not folder.own_database_url() and "password authentication failed" in str(error):
            raise CannotStart(
                "keys.json does not belong to this folder's database. Restore the one that does."
            ) from None
        cause = str(error).splitlines()[0].rstrip(".")
        remedy = "Check that address, and that the server runs."
        raise CannotStart(f"The database in DATABASE_URL cannot be reached: {cause}. {remedy}") from None
    if major < OLDEST_POSTGRESQL:
        raise CannotStart(f"The database is PostgreSQL {major}. Rulith needs {OLDEST_POSTGRESQL} or newer.")


def migrate() -> None:
    call_command("migrate", verbosity=0, skip_checks=True)
    restored.stop_projects_if_marked()
    _check_settings()
    remember_real_default()


def _check_settings() -> None:
    """Read each now, so that a bad one is one clear line rather than a child that keeps dying."""
    config.settings.check()
    folder.require_secret_key()
    oidc.provider()
    Directory()
    AgentOptions.from_environment()
    check_file_store()


def check_file_store() -> None:
    try:
        storages["default"]
    except (ImproperlyConfigured, TypeError) as error:
        remedy = "Check RULITH_FILES_STORAGE and RULITH_FILES_OPTIONS, and that its package is installed."
        raise config.BadSetting(f"The file store cannot be opened: {str(error).rstrip('.')}. {remedy}") from None


def has_settled(run_id: UUID) -> bool:
    """Whether the Run has got as far as it will without a person, or has hit trouble."""
    try:
        with borrowed_connection():
            return not Job.objects.filter(
                run_id=run_id, state__in=[JobState.OPEN, JobState.LOCKED], error=None
            ).exists()
    except EngineUnavailable:
        return False


def welcome(url: str, *, agent: bool) -> str:
    with borrowed_connection():
        model, url = Directory().default_model, (config.settings.public_url or url).rstrip("/")
        if tokens.local_accounts_are_on():
            link = f"{url}/sign-in/{tokens.create_sign_in(ENGINE, FIRST_ADMIN, [])}"
            lines = ["", "Rulith is running. Sign in with this link, which works once:", "", f"  {link}", ""]
        else:
            lines = ["", f"Rulith is running. Sign in at {url}/", ""]
        stopped = list(Stop.objects.select_related("project").order_by("at"))
        served = sessions.definition_keys(DEFAULT_PROJECT, MOST_SERVED_SHOWN)
    lines += [f"MCP gateway:   {url}/api/v1/mcp/{name}" for name in served]
    lines += [f"API docs:      {url}/api/docs", f"Data folder:   {folder.path()}"]
    if model == starter.MODEL:
        lines.append(f"Default model: {model}. It is scripted, not an AI; add a key under Settings, AI Providers.")
    else:
        lines.append(f"Default model: {model or 'none. Add a provider under Settings, AI Providers.'}")
    if not agent:
        lines.append("Agent Worker:  off, so instances wait at agent nodes until `rulith agent-worker` runs.")
    lines += [visible(f"Stopped:       in {stop.project.name}, {stop.sentence}") for stop in stopped]
    return "\n".join([*lines, "", "Ctrl-C stops everything."])


def disconnect() -> None:
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]
