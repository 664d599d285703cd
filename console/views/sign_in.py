"""Signing in, through the identity provider or with a one-time link, and out again."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.contrib import auth
from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from mozilla_django_oidc.views import OIDCAuthenticationCallbackView, OIDCAuthenticationRequestView

from console import backends, projects, shell
from console.pages import Request, page, send
from engine.access import audit, oidc, tokens
from engine.access.models import Principal
from engine.db import sealing
from engine.protocol.config import BadSetting
from engine.protocol.errors import Denied, Refused, Unauthenticated

_ID_TOKEN = "sealed_id_token"
_WANTED = "rulith_wanted"  # A cookie.
_LONGEST_HINT = 6000  # Entra's tokens grow with a person's groups, past what a server takes in an address.


def _switch(request: Request) -> HttpResponse:
    return redirect(projects.within(reverse("home"), request.project_id))


@page(None, switch=_switch)
def home(request: Request) -> HttpResponse:
    for section in shell.sections(request.user, request.project_id):
        is_named = projects.CHOSEN in request.GET
        return redirect(projects.within(section.address, request.project_id) if is_named else section.address)
    raise Denied(f"'{request.user.name}' has no role in any project. Ask an owner to add you under Members.")


def _form(request: HttpRequest, problem: str = "", status: int = 200) -> HttpResponse:
    ways = {"single_sign_on": bool(oidc.provider()), "local": tokens.local_accounts_are_on()}
    return send("sign_in", ways | {"problem": problem, "next": request.GET.get("next", "")}, status=status)


def _explaining(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @never_cache
    @require_safe
    @wraps(view)
    def explained(request: HttpRequest, **parameters: Any) -> HttpResponse:
        try:
            return view(request, **parameters)
        except Refused as refusal:
            return _form(request, refusal.message, refusal.status)
        except oidc.ProviderUnavailable as error:
            return _form(request, str(error), 503)

    return explained


@_explaining
def how_to(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        return redirect(_own_page(request.GET.get("next", "")))
    response = _form(request)
    # A one-time link comes from elsewhere, and knows nothing of the page that was asked for.
    response.set_cookie(_WANTED, request.GET.get("next", "")[:2000], 3600, httponly=True, samesite="Lax")
    return response


def _own_page(address: str) -> str:
    return address if address.startswith("/") and url_has_allowed_host_and_scheme(address, None) else reverse("home")


@_explaining
def link(request: HttpRequest, secret: str) -> HttpResponse:
    if request.method == "HEAD":  # Terminals and mail scanners look before anyone clicks.
        return HttpResponse()
    if person := tokens.redeem_sign_in(secret, request.META.get("REMOTE_ADDR", "")):
        auth.login(request, person, backends.LOCAL)
        audit.record(person, "SIGNED_IN", None, request.META.get("REMOTE_ADDR", ""), by="link")
    if request.user.is_authenticated:
        response = redirect(_own_page(request.COOKIES.get(_WANTED, "")))
        response.delete_cookie(_WANTED)
        return response
    return _form(request, "This link has already been used, or has expired.", 410)


class _Start(backends.Discovered, OIDCAuthenticationRequestView):  # type: ignore[misc]
    pass


class _Callback(backends.Discovered, OIDCAuthenticationCallbackView):  # type: ignore[misc]
    def get(self, request: HttpRequest) -> Any:
        backends.provider()
        # The library would sign the person out, at the word of any link.
        if error := request.GET.get("error"):
            hint = "Take the scope that it does not know out of RULITH_OIDC_SCOPES." if error == "invalid_scope" else ""
            raise Unauthenticated(f"The identity provider refused the sign-in. {hint}")
        try:
            return super().get(request)
        except SuspiciousOperation:
            return self.login_failure()

    def login_failure(self) -> HttpResponse:
        raise Unauthenticated("This sign-in was not started in this browser, or was used already. Start again.")

    def login_success(self) -> HttpResponse:
        onward = self.success_url if self.request.session.get("oidc_login_next") else "home"
        auth.login(self.request, self.user)
        self.request.session[_ID_TOKEN] = sealing.seal(self.request.id_token.encode(), self.user.id.bytes).hex()
        audit.record(self.user, "SIGNED_IN", None, self.request.META.get("REMOTE_ADDR", ""), by="single sign-on")
        return redirect(onward)


start, callback = _explaining(_Start.as_view()), _explaining(_Callback.as_view())


def _provider_sign_out(request: HttpRequest, person: Principal, sealed_id_token: str | None) -> str | None:
    """The address that ends the provider's session too, if it has one."""
    provider = backends.provider()
    if not (address := provider.discovered.get("end_session_endpoint")):
        return None
    back = request.build_absolute_uri(reverse("sign-in"))
    query = {"client_id": provider.client_id, "post_logout_redirect_uri": back}
    with suppress(BadSetting):  # The encryption key may have been replaced since the sign-in.
        hint = sealing.unseal(bytes.fromhex(sealed_id_token), person.id.bytes).decode() if sealed_id_token else ""
        if 0 < len(hint) <= _LONGEST_HINT:
            query["id_token_hint"] = hint  # Okta refuses a sign-out without it.
    return f"{address}{'&' if '?' in address else '?'}{urlencode(query)}"


@never_cache
@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    person, sealed_id_token = request.user, request.session.get(_ID_TOKEN)
    auth.logout(request)
    if isinstance(person, Principal):
        audit.record(person, "SIGNED_OUT", None)
        with suppress(oidc.ProviderUnavailable):
            if person.issuer and (address := _provider_sign_out(request, person, sealed_id_token)):
                # A page and not a redirect: the content policy lets a form lead only to this site, and an ID
                # token can be longer than the headers that a proxy lets through.
                return send("signed_out", {"address": address})
    return redirect("sign-in")
