"""Deploying, checking and reading documents, and starting Instances."""

import base64
import binascii
import re
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Body, File, Query, UploadedFile

from engine.access.permissions import May, authorize
from engine.api.plumbing import Page, actor, project, router
from engine.apl.process import Process
from engine.processes import driver, versions
from engine.processes.models import ProcessVersion
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json
from engine.protocol.wire import Message
from engine.service import deploy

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


class Resource(Message):
    name: str
    kind: Literal["TOOL_SERVER"]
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


class Started(Message):
    process_instance_id: UUID


def _deploy(request: HttpRequest, source: bytes, strict: bool) -> Deployment:
    done = deploy.deploy(actor(request), project(request), source, strict=strict)
    report = Report(issues=[warning.to_wire() for warning in done.warnings])
    return Deployment(
        process_definition_id=done.key,
        deployment_id=done.id,
        version=done.version,
        compatibility_report=report,
        kind=done.kind,
        changed=done.changed,
    )


@routes.post("/processes/deploy", response=Deployment)
def deploy_document(request: HttpRequest, file: File[UploadedFile], strict: bool = False) -> Deployment:
    """Deploy a process or a tool server. With `strict`, warnings refuse it too."""
    return _deploy(request, file.read(), strict or request.POST.get("strict") == "true")


@routes.post("/resources", response=Deployment)
def deploy_resource(request: HttpRequest, resource: Resource) -> Deployment:
    try:
        return _deploy(request, base64.b64decode(resource.content_base64), False)
    except (binascii.Error, UnicodeError):
        raise InvalidRequest("contentBase64 is not base64.") from None


@routes.post("/apl/validate", response=Validation)
def validate(request: HttpRequest, body: Source) -> Validation:
    """Check a document against what is deployed. An invalid one is still a 200."""
    document = deploy.validate(actor(request), body.project_id or project(request), body.source)
    key = document.definition.key if isinstance(document.definition, Process) else None
    return Validation(valid=document.valid, process_key=key, issues=[each.to_wire() for each in document.problems])


@routes.post("/processes/start", response=Started)
def start(
    request: HttpRequest, key: Annotated[str, Query(alias="processId")], variables: Body[Json | None] = None
) -> Started:
    """Start the latest version. The body is the variables."""
    trace = request.headers.get("traceparent", "")
    valid = re.fullmatch(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}", trace)
    run = driver.start(actor(request), project(request), key, variables or {}, trace if valid else "")
    return Started(process_instance_id=run.id)


@routes.post("/processes/{key}/start", response=Started)
def start_by_path(request: HttpRequest, key: str, variables: Body[Json | None] = None) -> Started:
    return start(request, key, variables)


def _definition(version: ProcessVersion) -> Definition:
    return Definition(
        id=version.key,
        name=version.name,
        documentation=version.description,
        bpmn_xml=version.source,
        deployment_id=version.id,
        version=version.version,
        created_at=version.created_at,
        validation_issues=version.warnings,
    )


@routes.get("/processes", response=list[Definition])
def list_processes(
    request: HttpRequest, response: HttpResponse, page: Query[Page], key: str | None = None
) -> list[Definition]:
    """The latest version of each process or, with `key`, every version of that one."""
    authorize(actor(request), May.READ_DEFINITIONS, project(request))
    every = ProcessVersion.objects.filter(project_id=project(request), key=key or "").order_by("-version")
    return [
        _definition(version)
        for version in page.of(every if key else versions.live_versions(project(request)), response)
    ]


@routes.get("/processes/{key}", response=Definition)
def get_process(request: HttpRequest, key: str) -> Definition:
    authorize(actor(request), May.READ_DEFINITIONS, project(request))
    return _definition(versions.live(project(request), key).version)
