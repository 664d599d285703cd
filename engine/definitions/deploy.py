"""Checking and deploying documents of any kind."""

from collections.abc import Collection
from functools import partial
from uuid import UUID

from django.db import transaction

from engine import library
from engine.access import audit
from engine.access.models import Principal, Project
from engine.access.permissions import May, authorize
from engine.apl import bindings
from engine.cases import recipes
from engine.cases.models import Agent
from engine.definitions import allow_list, dependants, documents
from engine.gate import governed, pins, tool_servers
from engine.library import Version
from engine.processes import triggers
from engine.protocol import config, exact
from engine.protocol.documents.checking import Checker, Surroundings, load
from engine.protocol.documents.kinds import AGENT, PROCESS, TOOL_SERVER
from engine.protocol.documents.problems import has_errors
from engine.protocol.errors import InvalidDocument, Refused
from engine.providers.directory import Directory


def _check(project_id: UUID, document: documents.Document) -> dict[str, dict[str, str]]:
    """Returns the versions that the check looked at, which are those that the document refers to."""
    live = {
        kind: library.Live(project_id, kind, partial(library.loaded, check=check))
        for kind, check in documents.CHECKS.items()
        if kind != AGENT
    }
    live[AGENT] = library.Live(project_id, AGENT, recipes.loaded)
    directory = Directory()
    surroundings = Surroundings(
        live,
        directory.allows,
        retirement_notice=directory.retirement_notice,
        complete=True,
        allow_insecure_http=config.settings.tools_allow_insecure_http,
        scripts_allowed=config.settings.scripts_enabled,
    )
    documents.check(document, surroundings)
    if document.kind == TOOL_SERVER and document.definition and not has_errors(document.problems):
        _check_against_pins(project_id, document)
    allow_list.check(document, live)
    return {kind: definitions.used for kind, definitions in live.items() if definitions.used}


def _check_against_pins(project_id: UUID, document: documents.Document) -> None:
    assert document.tree is not None
    rules, schemas = load(document.source, governed.check_governed), {}
    for tool in [
        name for name, each in rules.server.tools.items() if each.title or each.editable or name in rules.wanted
    ]:
        binding = bindings.bind_as_declared(tool, rules.server, "", 0)
        if pinned := pins.pinned(project_id, tool_servers.gated(binding)):
            schemas[tool] = pinned["inputSchema"]
    check = Checker(document.tree, Surroundings())
    governed.check_arguments(check, rules, schemas)
    document.problems += check.problems


def validate(actor: Principal, project_id: UUID, source: str | bytes, file_name: str = "form") -> documents.Document:
    authorize(actor, May.READ_DEFINITIONS, project_id)
    document = documents.read(source, file_name)
    _check(project_id, document)
    return document


def require_valid(document: documents.Document, *, strict: bool = False) -> list[exact.Json]:
    """Returns its warnings."""
    issues = [problem.to_wire() for problem in document.problems]
    # Workers on other hosts have allow-lists of their own, so that warning may be wrong, and refuses nothing.
    certain = [problem for problem in document.problems if problem.code != allow_list.CODE]
    if blocking := [problem for problem in certain if strict or problem.severity == "ERROR"]:
        first, more = blocking[0], f" ({len(blocking) - 1} more problems.)" if len(blocking) > 1 else ""
        raise InvalidDocument(f"Line {first.line}: {first.cause} {first.remedy}{more}", issues=issues)
    return issues


def deploy(
    actor: Principal,
    project_id: UUID,
    source: str | bytes,
    file_name: str = "",
    *,
    strict: bool = False,
    note: str = "",
) -> tuple[Version, bool]:
    """The live version, and whether it is new. With `strict`, a warning refuses it too."""
    authorize(actor, May.DEPLOY, project_id)
    document = documents.read(source, file_name)
    with transaction.atomic():
        _lock(project_id)
        frozen = _check(project_id, document)
        issues = require_valid(document, strict=strict)
        new = Version(project_id=project_id, kind=document.kind, key=document.key, source=document.source)
        new.name = getattr(document.definition, "name", document.key)
        new.description = exact.printable(document.definition.description)
        new.frozen, new.warnings, new.note = frozen, issues, note
        if document.kind == PROCESS:
            triggers.follow_schedule(project_id, document.key, document.definition.schedule)
        if document.kind == AGENT:
            Agent.objects.get_or_create(
                project_id=project_id, key=document.key, defaults={"release_while_waiting": True}
            )
        version, is_new = library.store(actor, new)
        if is_new:
            audit.record(actor, "DEPLOYED", project_id, new.key, kind=new.kind, version=new.version)
        return version, is_new


def follow_up(
    actor: Principal,
    project_id: UUID,
    deployed: list[Version],
    *,
    update: bool,
    except_for: Collection[tuple[str, str]] = (),
) -> dependants.Report:
    """Say what these deploys leave behind, or with `update` deploy that again. Call it in their transaction.

    `except_for` has the kind and the key of each dependant that is to stay as it is.
    """
    updated = []
    for stale in dependants.behind(project_id, deployed) if update else []:
        if (stale.kind, stale.key) in except_for:
            continue
        try:
            version, is_new = deploy(actor, project_id, stale.source, note="Updated as a dependant.")
        except InvalidDocument as refusal:
            raise Refused(
                f"Nothing was deployed, because the {stale.kind} '{stale.key}' cannot be updated. {refusal.message} "
                "Leave it behind, or mend it and deploy the files together."
            ) from None
        if is_new:  # It is not, if it is behind only by way of one that stays.
            updated.append(version)
    # Of processes that call each other, one that was deployed has just been updated too.
    latest = {(version.kind, version.key): version for version in deployed}
    latest |= {name: version for version in updated if (name := (version.kind, version.key)) in latest}
    return dependants.report(project_id, list(latest.values()), updated, by_choice=bool(except_for))


def _lock(project_id: UUID) -> None:
    Project.objects.select_for_update(no_key=True).get(id=project_id)  # Versions are numbered without gaps.
