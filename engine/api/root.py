"""The API as a whole: where each router is mounted."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.throttling import AuthRateThrottle

from engine.api import (
    access,
    cases,
    definitions,
    design,
    events,
    external_tasks,
    governance,
    instances,
    jobs,
    plumbing,
    prices,
    probes,
    providers,
    sessions,
    tasks,
    webhooks,
    workers,
)
from engine.protocol import config
from engine.protocol.errors import NotFound

PROJECT = "/v1/projects/{uuid:project}"


class Api(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        """One function serves several paths, so ninja knows neither the project parameter nor a unique id."""
        schema = super().get_openapi_schema(**options)
        for path, operations in schema["paths"].items():
            for method, operation in operations.items():
                operation["operationId"] = "_".join([method, *(part.strip("{}") for part in path.split("/")[2:])])
                if "{project}" in path:
                    parameter = {
                        "in": "path",
                        "name": "project",
                        "required": True,
                        "schema": {"type": "string", "format": "uuid"},
                    }
                    operation["parameters"] = [parameter, *operation["parameters"]]
        return schema

    def get_openapi_operation_id(self, operation: Any) -> str:
        return str(id(operation))  # A stand-in until the path is known, above.


api = Api(
    title="Rulith",
    version="1",
    description="Send `Authorization: Bearer TOKEN`; `rulith token create NAME` makes one. Routes under "
    "`/v1/projects/{project}` are the same as those under `/v1`, which use the default project.",
    auth=plumbing.Bearer(),
    throttle=[AuthRateThrottle(f"{config.settings.api_rate_limit}/s")],
    parser=plumbing.ExactParser(),
    renderer=plumbing.ExactRenderer(),
)
for kind in (Exception, HttpError, ValidationError):
    api.add_exception_handler(kind, plumbing.error_response)  # type: ignore[arg-type]

for scope, prefix in (("default", "/v1"), ("project", PROJECT)):
    # Listing first, or /processes/{key} would take /processes/instances.
    for routes in (
        instances.listing,
        definitions.routes,
        cases.routes,
        cases.keys,
        sessions.routes,
        tasks.routes,
        jobs.routes,
        events.routes,
        webhooks.routes,
        workers.scoped,
        access.scoped,
        governance.routes,
        design.routes,
    ):
        api.add_router(prefix, routes, url_name_prefix=scope)
    for noun in ("instances", "process-instances"):
        api.add_router(f"{prefix}/{noun}", instances.routes, url_name_prefix=f"{scope}-{noun}")
for routes in (
    external_tasks.leasing,
    external_tasks.reporting,
    workers.own,
    providers.routes,
    prices.routes,
    access.routes,
    webhooks.signed,
):
    api.add_router("/v1", routes)

api.add_router("", probes.routes)


def no_such_route(request: HttpRequest) -> HttpResponse:
    return plumbing.error_response(request, NotFound("There is no such route. /api/docs lists them."))
