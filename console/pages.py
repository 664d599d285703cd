"""What every page shares: who may see it, how its forms are posted, and how it is sent."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.middleware import HtmxDetails

from console import projects, shell
from engine.access.models import Principal
from engine.access.permissions import May, authorize
from engine.protocol import exact
from engine.protocol.errors import InvalidRequest, NotFound, Refused

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

PRESSES, MOST_PRESSES = "presses", 20  # In the session.

View = Callable[..., HttpResponseBase]


class Request(HttpRequest):
    """A request as `page` hands it on."""

    user: Principal
    htmx: HtmxDetails
    project_id: UUID
    refusal: Refused | None  # Of the form that was just posted.


def page(permission: May | None, **actions: View) -> Callable[[View], View]:
    """A page for signed-in people. Its forms post to its own address, and name one of `actions` in `do`.

    An action calls a command and redirects. If it is refused, the page is shown again with the
    reason, and with what was typed still in `request.POST`.
    """

    def decorate(view: View) -> View:
        @never_cache
        @require_http_methods(["GET", "HEAD", "POST"] if actions else ["GET", "HEAD"])
        @wraps(view)
        def guarded(plain: HttpRequest, **parameters: Any) -> HttpResponseBase:
            request = cast(Request, plain)
            if not plain.user.is_authenticated:
                # A background refresh must not pull the page away from under its reader.
                return HttpResponse(status=401) if request.htmx else to_sign_in(request)
            request.project_id, request.refusal = projects.of_request(request, request.user, parameters), None
            try:
                if request.project_id == projects.NO_PROJECT:
                    raise NotFound("You have no role in the project that this page was about. Open another.")
                if permission:
                    authorize(request.user, permission, request.project_id)
                if request.method == "POST":
                    try:
                        if any("\x00" in text for _, texts in request.POST.lists() for text in texts):
                            raise InvalidRequest("The form holds a NUL character. Remove it.")
                        return actions.get(request.POST.get("do", ""), _no_such_action)(request, **parameters)
                    except Refused as refusal:
                        request.refusal = refusal
                return view(request, **parameters)
            except Refused as refusal:
                return problem(request, refusal.status, refusal.message)

        guarded.actions = list(actions)  # type: ignore[attr-defined]  # For the test of who may do what.
        return guarded

    return decorate


def once(action: View) -> View:
    """For an action that answers with a page and not a redirect, so that reloading the page would post it again."""

    @wraps(action)
    def guarded(request: Request, **parameters: Any) -> HttpResponseBase:
        # Each rendering of a form masks its CSRF token differently, so the same bytes are the same press.
        press, earlier = exact.digest(dict(request.POST.lists()))[:16], request.session.get(PRESSES, [])
        if press in earlier:
            return done(request, "That was done already, and nothing is done again. A secret is shown only once.")
        response = action(request, **parameters)
        if "csrfmiddlewaretoken" in request.POST:
            request.session[PRESSES] = [*earlier[-MOST_PRESSES:], press]
        return response

    return guarded


def to_sign_in(request: HttpRequest) -> HttpResponse:
    return redirect_to_login(request.get_full_path()) if request.path != "/" else redirect("sign-in")


def _no_such_action(request: Request, **parameters: Any) -> HttpResponse:
    raise InvalidRequest("This page has no such action. Reload it, and try again.")


def done(request: Request, confirmation: str, address: str = "") -> HttpResponse:
    messages.success(request, confirmation)
    return redirect(address or request.get_full_path())


def warn(request: Request, warning: str) -> None:
    """Shown beside the confirmation, unless it is empty."""
    messages.warning(request, warning)


def show(request: Request, template: str, **context: Any) -> HttpResponse:
    status = request.refusal.status if request.refusal else 200
    return send(template, shell.context(request.user, request.project_id, request.path) | context, request, status)


def problem(request: HttpRequest, status: int, message: str) -> HttpResponse:
    context: exact.Json = {"title": {403: "Not allowed", 404: "Not found"}.get(status, "Refused"), "message": message}
    if isinstance(request.user, Principal):
        context |= shell.context(request.user, projects.of_request(request, request.user, {}), request.path)
    return send("problem", context, request, status)


def send(template: str, context: exact.Json, request: HttpRequest | None = None, status: int = 200) -> HttpResponse:
    # Once, for the whole page: half a surrogate pair in any text could not be encoded.
    html = exact.printable(render_to_string(f"console/{template}.html", context, request))
    return HttpResponse(html, status=status, headers={"Content-Security-Policy": POLICY})
