"""`rulith doctor`: each thing that an installation needs is tried, and each fault comes with its remedy.

Nothing is changed. Settings are this process's own, so run it where, and as, Rulith runs.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from engine import library
from engine.access import oidc
from engine.access.models import Project
from engine.analysis import metrics
from engine.apl.tool_servers import ToolServer, check_tool_server
from engine.db import disk, disk_space, sealing
from engine.db.clock import Now
from engine.db.pool import borrowed_connection
from engine.definitions import allow_list
from engine.protocol import config
from engine.protocol.config import BadSetting
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.errors import EngineUnavailable, Refused
from engine.protocol.wire import AGENT_TOPIC, STDIO
from engine.providers import alerts, hooks
from engine.providers.directory import Configured, Directory
from engine.runs import workers
from engine.runs.models import Job, JobState, Status
from rulith import folder, starter
from rulith.launcher import bootstrap
from rulith.publisher import Publisher
from workers.agent.options import AgentOptions

OK, WARNING, FAILED, SKIPPED = "ok", "warning", "failed", "skipped"
LOW_DISK_BYTES = 1 << 30


class Finding(NamedTuple):
    status: str
    message: str


Findings = Iterator[Finding]


def all_settings() -> Findings:
    config.settings.check()
    bootstrap.check_file_store()
    yield Finding(OK, "All can be read.")


def database() -> Findings:
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('server_version'), pg_is_in_recovery(), current_setting('fsync')")
        version, is_standby, fsync = cursor.fetchone()
    if is_standby:
        yield Finding(FAILED, "It is a read-only standby. Point DATABASE_URL at the primary.")
        return
    disk.require_room()
    if fsync != "on":
        yield Finding(WARNING, "A power cut could lose commits, and a write be made twice. Set fsync = on.")
    else:
        yield Finding(OK, f"PostgreSQL {version.split()[0]} answers.")


def migrations() -> Findings:
    executor = MigrationExecutor(connection)
    known = executor.loader.graph
    if missing := executor.migration_plan(known.leaf_nodes()):
        yield Finding(FAILED, f"{len(missing)} are not applied. Run `rulith setup`, or start `rulith up` again.")
    elif executor.loader.applied_migrations.keys() - known.nodes.keys():
        yield Finding(FAILED, "A newer release has upgraded this database. Install that release here too.")
    else:
        yield Finding(OK, "All are applied.")


def keys() -> Findings:
    folder.require_secret_key()
    sealing.secret(sealing.DIGESTS)
    file = folder.path() / folder.KEYS
    if file.exists() and file.stat().st_mode & 0o077:
        yield Finding(WARNING, f"Other users can read {file}. Run `chmod 600` on it.")
    elif len(settings.SECRET_KEY) < 50:
        yield Finding(WARNING, "A short secret key can be guessed. Set RULITH_SECRET_KEY to 50 random characters.")
    elif settings.OLD_ENCRYPTION_KEYS:
        yield Finding(WARNING, "Old encryption keys are still given. Run `rulith rotate-key`, then take them away.")
    else:
        yield Finding(OK, "The encryption key opens the database.")


def room_on_disk() -> Findings:
    free, home = disk_space.free_bytes(folder.path()), folder.path()
    if disk_space.is_full(home):
        yield Finding(FAILED, disk_space.full_message(home))
        return
    said = f"The disk at {disk_space.mount_point(home)} has {free >> 20:,} MB free."
    yield Finding(WARNING, f"{said} Make room on it soon.") if free < LOW_DISK_BYTES else Finding(OK, said)


def broker() -> Findings:
    if not config.settings.broker_url:
        yield Finding(OK, "None is set, and `rulith up` needs none.")
        return
    try:
        Publisher().check_connection()
    except EngineUnavailable as error:
        yield Finding(FAILED, f"{error} Check RULITH_BROKER_URL, and that the broker runs.")
    else:
        yield Finding(OK, "It answers.")


def work() -> Findings:
    health = workers.health()
    online = {row["topic"] for row in health if row["status"] == workers.ONLINE}
    due = Job.objects.filter(state=JobState.OPEN, due_at__lte=Now(), run__status=Status.ACTIVE)
    findings = [
        Finding(FAILED, f"'{row['principalUsername']}' is refused on {row['topic']}: {row['lastErrorMessage']}")
        for row in health
        if row["status"] == workers.ERROR
    ]
    for topic, kind in due.exclude(topic__in=online).values_list("topic", "kind").distinct().order_by("topic"):
        command = {"AGENT": "agent-worker", "ACTION": "tool-worker", "HANDLER": "task-worker MODULE"}[kind]
        findings.append(Finding(FAILED, f"Jobs wait on {topic}, and no worker polls it. Start `rulith {command}`."))
    if not findings and (overdue := metrics.overdue_seconds()) > config.settings.work_overdue_seconds:
        remedy = "Check that `rulith up` or `rulith sweeper` runs, or add workers."
        findings.append(Finding(FAILED, f"Work has been due for {overdue:.0f} s. {remedy}"))
    if not findings and AGENT_TOPIC not in online:
        findings.append(Finding(WARNING, "No Agent Worker is polling. Start `rulith up`, or `rulith agent-worker`."))
    yield from findings or [
        Finding(OK, f"Workers polled {len(online)} topics in the last 30 s, and nothing is overdue.")
    ]


def issuer() -> Findings:
    provider = oidc.provider()
    if provider is None:
        yield Finding(OK, "None is set, so people sign in with links from `rulith sign-in`.")
        return
    try:
        provider.check_keys()
    except EngineUnavailable as error:
        yield Finding(FAILED, f"{error} Check RULITH_OIDC_ISSUER, and that this machine can reach it.")
        return
    if not provider.client_secret:
        yield Finding(WARNING, "Nobody can sign in to the Console with it. Set RULITH_OIDC_CLIENT_SECRET.")
    else:
        yield Finding(OK, f"{provider.issuer} gives its settings and its keys.")


def providers() -> Findings:
    directory, where = Directory(), "under Settings, AI Providers"
    model = directory.default_model
    if model is None or not directory.can_run(model):
        yield Finding(FAILED, f"No Default model can run. Add a provider with its key {where}.")
    elif model == starter.MODEL:
        yield Finding(WARNING, f"The Default model is scripted, and not an AI. Add a key {where}.")
    elif notice := directory.retirement_notice(model):
        yield Finding(WARNING, f"{notice} Choose another Default model {where}.")
    for provider in directory.enabled:
        if provider.id in alerts.without_credit():
            yield Finding(FAILED, f"{provider.display_name} is out of credit. Top it up, then press Test {where}.")
        elif provider.api_key and provider.default_model != starter.MODEL:
            yield _try_provider(provider, where)


def _try_provider(provider: Configured, where: str) -> Finding:
    """Listing models costs nothing. Only a provider that refuses that is asked for a short answer."""
    try:
        try:
            hooks.client.list_models(provider)
        except Refused:
            if not provider.default_model:
                raise
            hooks.client.try_model(provider, provider.default_model)
    except Refused as refusal:
        return Finding(FAILED, f"{provider.display_name}: {refusal.message} Correct it {where}.")
    return Finding(OK, f"{provider.display_name} takes its key.")


def tool_allow_list() -> Findings:
    options = AgentOptions.from_environment()
    servers = [server for id in Project.objects.values_list("id", flat=True) for server in _tool_servers(id)]
    faults = [fault for server in servers if (fault := _why_unreachable(server, options))]
    yield from (Finding(FAILED, fault) for fault in dict.fromkeys(faults))
    if not faults:
        yield Finding(OK, f"It covers every deployed tool server ({len(servers)}).")


def _tool_servers(project_id: UUID) -> list[ToolServer]:
    live = library.live(project_id, TOOL_SERVER).values_list("id", flat=True)
    return [library.loaded(id, check_tool_server)[1] for id in live]


def _why_unreachable(server: ToolServer, options: AgentOptions) -> str | None:
    if warning := allow_list.warning(allow_list.tools_of_server(server)):
        return warning
    try:
        if server.transport == STDIO:
            options.mcp_config.program(server.name)
    except BadSetting as fault:
        return str(fault)
    return None


CHECKS: dict[str, Callable[[], Findings]] = {
    "settings": all_settings,
    "database": database,
    "migrations": migrations,
    "keys": keys,
    "disk": room_on_disk,
    "broker": broker,
    "workers": work,
    "issuer": issuer,
    "providers": providers,
    "tool allow-list": tool_allow_list,
}
# Each of these cannot be tried after a failure of any check that it names.
NEEDS = {
    "migrations": ["database"],
    "keys": ["database", "migrations"],
    "workers": ["database", "migrations"],
    "providers": ["database", "migrations", "keys"],
    "tool allow-list": ["database", "migrations"],
}


def examine(database_fault: str | None, *, is_stopped: bool) -> Iterator[tuple[str, Finding]]:
    """`database_fault` says why there is no database to ask."""
    failed = set()
    for name, check in CHECKS.items():
        if name == "database" and database_fault:
            findings = [Finding(FAILED, database_fault)]
        elif cause := next((each for each in NEEDS.get(name, []) if each in failed), None):
            findings = [Finding(SKIPPED, f"Put '{cause}' right first.")]
        elif name == "workers" and is_stopped:
            findings = [Finding(WARNING, "Rulith is not running on this data folder. Start `rulith up`.")]
        else:
            findings = _findings_of(check)
        failed |= {name for each in findings if each.status == FAILED}
        yield from ((name, each) for each in findings)


def _findings_of(check: Callable[[], Findings]) -> list[Finding]:
    try:
        with borrowed_connection():
            return list(check())
    except (BadSetting, EngineUnavailable) as error:
        return [Finding(FAILED, str(error))]
