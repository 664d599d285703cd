"""Deploying, checking and reading documents, and starting Instances."""

import base64
import re
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils.cache import get_conditional_response
from ninja import Body, File, Query, UploadedFile
from pydantic import Field

from engine import library
from engine.access.permissions import May, allowed, authorize
from engine.api.plumbing import BusinessKey, Page, UpdateDependants, actor, json_response, project, router
from engine.apl.editor_schema import process_schema
from engine.apl.forms import check_form
from engine.apl.process import Process
from engine.definitions import deploy, redeploy
from engine.library import Version
from engine.processes import driver, versions
from engine.protocol import exact
from engine.protocol.documents.kinds import FORM, PROCESS
from engine.protocol.errors import InvalidDocument, InvalidRequest
from engine.protocol.exact import Json
from engine.protocol.wire import Message

routes = router("Processes")


class Report(Message):
    issues: list[Json]


class Deployment(Message):
    status: str = "Deployed"
    process_definition_id: str
    deployment_id: UUID
    version: int
    definition_format_version: str = "abada.io/v1"
    compatibility_profiles: list[str] = []
    compatibility_report: Report
    kind: str
    changed: bool


class SingleDeployment(Deployment):
    dependants: Json


class Deployments(Message):
    documents: list[Deployment]
    dependants: Json


class NamedSource(Message):
    name: str
    source: str


class Deploying(Message):
    update_dependants: bool = False  # The same as the query's.


class Sources(Deploying):
    documents: Annotated[list[NamedSource], Field(min_length=1, max_length=5000)]


class Resource(Deploying):
    name: str
    kind: Literal["TOOL_SERVER", "FORM"]
    content_base64: str


class Source(Message):
    source: str
    project_id: UUID | None = None


class Validation(Message):
    valid: bool
    process_key: str | None
    issues: list[Json]


class Definition(Message):
    id: str
    name: str
    documentation: str
    bpmn_xml: str
    deployment_id: UUID
    version: int
    created_at: datetime
    validation_issues: list[Json]
    note: str | None


class Started(Message):
    process_instance_id: UUID


class Rollback(Deploying):
    comment: str = ""
    expected_latest: int | None = None


def _deployment(version: Version, changed: bool) -> Deployment:
    return Deployment(
        process_definition_id=version.key,
        deployment_id=version.id,
        version=version.version,
        compatibility_report=Report(issues=version.warnings),
        kind=version.kind,
        changed=changed,
    )


def _with_dependants(request: HttpRequest, version: Version, changed: bool, update: bool) -> SingleDeployment:
    report = deploy.follow_up(actor(request), project(request), [version], update=update)
    return SingleDeployment(**dict(_deployment(version, changed)), dependants=report.to_wire())


@routes.post("/processes/deploy", response=SingleDeployment)
def deploy_document(
    request: HttpRequest, file: File[UploadedFile], strict: bool = False, update: UpdateDependants = False
) -> SingleDeployment:
    """Deploy a document of any kind. A form's key is its file's name. With `strict`, warnings refuse it too."""
    strict = strict or request.POST.get("strict") == "true"
    update = update or request.POST.get("updateDependants") == "true"
    with transaction.atomic():
        version, changed = deploy.deploy(actor(request), project(request), file.read(), file.name or "", strict=strict)
        return _with_dependants(request, version, changed, update)


@routes.post("/deployments", response=Deployments)
def deploy_documents(request: HttpRequest, body: Sources, update: UpdateDependants = False) -> Deployments:
    """Deploy documents in the order given, all or none. A refusal's `document` is the index of the invalid one."""
    deployed, update = [], update or body.update_dependants
    with transaction.atomic():
        for index, document in enumerate(body.documents):
            try:
                deployed.append(deploy.deploy(actor(request), project(request), document.source, document.name))
            except InvalidDocument as refusal:
                refusal.details["document"] = index
                raise
        report = deploy.follow_up(actor(request), project(request), [version for version, _ in deployed], update=update)
    return Deployments(documents=[_deployment(*each) for each in deployed], dependants=report.to_wire())


@routes.post("/resources", response=SingleDeployment)
def deploy_resource(request: HttpRequest, resource: Resource, update: UpdateDependants = False) -> SingleDeployment:
    try:
        source = base64.b64decode(resource.content_base64)
    except ValueError:
        raise InvalidRequest("contentBase64 is not base64.") from None
    with transaction.atomic():
        version, changed = deploy.deploy(actor(request), project(request), source, resource.name)
        return _with_dependants(request, version, changed, update or resource.update_dependants)


@routes.post("/processes/{key}/versions/{int:number}/rollback", response=SingleDeployment)
def roll_back(
    request: HttpRequest, key: str, number: int, body: Rollback, update: UpdateDependants = False
) -> SingleDeployment:
    """Deploy an earlier version's source as a new version. 409 if the latest is not `expectedLatest`."""
    with transaction.atomic():
        version, changed = redeploy.roll_back(
            actor(request), project(request), PROCESS, key, number, body.comment, body.expected_latest
        )
        return _with_dependants(request, version, changed, update or body.update_dependants)


@routes.get("/forms/{key}")
def get_form(request: HttpRequest, key: str) -> Json:
    """The live form. A task's own is at /tasks/{id}/form."""
    authorize(
        actor(request),
        May.READ_TASKS if allowed(actor(request), May.READ_TASKS, project(request)) else May.READ_DEFINITIONS,
        project(request),
    )
    return library.loaded(library.live_id(project(request), FORM, key), check_form)[1].to_wire()


@routes.get("/documents/{key}")
def live_documents(request: HttpRequest, key: str) -> list[Json]:
    """The live version of each document with this key, whatever its kind."""
    authorize(actor(request), May.READ_DEFINITIONS, project(request))
    found = Version.objects.filter(project=project(request), key=key).order_by("kind", "-version").distinct("kind")
    return [{"kind": each.kind, "version": each.version, "source": each.source} for each in found]


@routes.get("/apl/schema")
def schema(request: HttpRequest) -> HttpResponse:
    """JSON Schema of process documents, for editors."""
    authorize(actor(request), May.READ_DEFINITIONS, project(request))
    tag = f'"{exact.digest(process_schema())}"'
    return get_conditional_response(request, etag=tag) or json_response(process_schema(), headers={"ETag": tag})


@routes.post("/apl/validate", response=Validation)
def validate(request: HttpRequest, body: Source) -> Validation:
    """Check a document against what is deployed. An invalid one is still a 200."""
    document = deploy.validate(actor(request), body.project_id or project(request), body.source)
    key = document.definition.key if isinstance(document.definition, Process) else None
    return Validation(valid=document.valid, process_key=key, issues=[each.to_wire() for each in document.problems])


@routes.post("/processes/start", response=Started)
def start(
    request: HttpRequest,
    key: Annotated[str, Query(alias="processId")],
    variables: Body[Json | None] = None,
    business_key: BusinessKey = None,
) -> Started:
    """Start the latest version. The body is the variables. 409 if a run already has the business key."""
    trace = request.headers.get("traceparent", "")
    valid = re.fullmatch(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}", trace)
    run = driver.start(actor(request), project(request), key, variables or {}, trace if valid else "", business_key)
    return Started(process_instance_id=run.id)


@routes.post("/processes/{key}/start", response=Started)
def start_by_path(
    request: HttpRequest, key: str, variables: Body[Json | None] = None, business_key: BusinessKey = None
) -> Started:
    return start(request, key, variables, business_key)


def _definition(version: Version) -> Definition:
    return Definition(
        id=version.key,
        name=version.name,
        documentation=version.description,
        bpmn_xml=version.source,
        deployment_id=version.id,
        version=version.version,
        created_at=version.created_at,
        validation_issues=version.warnings,
        note=version.note or None,
    )


@routes.get("/processes", response=list[Definition])
def list_processes(
    request: HttpRequest, response: HttpResponse, page: Query[Page], key: str | None = None
) -> list[Definition]:
    """The latest version of each process or, with `key`, every version of that one."""
    authorize(actor(request), May.READ_DEFINITIONS, project(request))
    rows = library.every(project(request), PROCESS, key) if key else library.live(project(request), PROCESS)
    return [_definition(version) for version in page.of(rows, response)]


@routes.get("/processes/{key}", response=Definition)
def get_process(request: HttpRequest, key: str) -> Definition:
    authorize(actor(request), May.READ_DEFINITIONS, project(request))
    return _definition(versions.live(project(request), key).version)
