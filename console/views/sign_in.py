"""Signing in with a one-time link, and out again."""

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from console import shell
from console.pages import Request, page, send
from engine.access import tokens
from engine.access.models import Principal
from engine.protocol.errors import Denied


def _first_page(person: Principal) -> str | None:
    return next((section.address for section in shell.sections(person)), None)


@page(None)
def home(request: Request) -> HttpResponse:
    if address := _first_page(request.user):
        return redirect(address)
    raise Denied(f"'{request.user.name}' may use no part of the Console. Working on tasks needs rulith-task-user.")


@never_cache
@require_safe
def how_to(request: HttpRequest) -> HttpResponse:
    return redirect("home") if request.user.is_authenticated else send("sign_in", {})


@never_cache
@require_safe
def link(request: HttpRequest, secret: str) -> HttpResponse:
    if request.method == "HEAD":  # Terminals and mail scanners look before anyone clicks.
        return HttpResponse()
    if person := tokens.redeem_sign_in(secret):
        auth.login(request, person)
    if isinstance(request.user, Principal):
        return redirect(_first_page(request.user) or "home")
    return send("sign_in", {"used": True}, status=410)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign-in")
