"""API tokens and one-time sign-in links."""

import hashlib
import re
import secrets
from datetime import timedelta
from uuid import UUID

from django.contrib.auth.hashers import make_password
from django.db.models import Q, QuerySet

from engine.access import audit
from engine.access.models import AuditEntry, Principal, Token
from engine.access.permissions import ENGINE, SCOPES, May, authorize, group_name
from engine.db import clock, prepared
from engine.protocol import config
from engine.protocol.errors import Denied, InvalidRequest, NotFound, TooMany

SIGN_IN_LIFETIME = timedelta(hours=24)
DEFAULT_DAYS, MAX_DAYS = 365, 3650
MAX_FAILURES, FAILURES_COUNT_FOR = 10, timedelta(minutes=5)
COMMAND_LINE = "command-line"  # The name behind the token that `rulith up` makes for the commands on its machine.
SIGN_IN_FAILED = "SIGN_IN_FAILED"


def local_accounts_are_on() -> bool:
    settings = config.settings
    return settings.local_accounts if settings.is_given("local_accounts") else not settings.oidc.issuer


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(
    principal: Principal,
    purpose: Token.Purpose,
    lifetime: timedelta | None = None,
    scopes: list[str] | None = None,
    token_id: UUID | None = None,
) -> str:
    secret, now = "rlt_" + secrets.token_urlsafe(32), clock.now()
    times = {"created_at": now, "expires_at": now + lifetime if lifetime else None}
    token = Token(principal=principal, purpose=purpose, digest=_digest(secret), scopes=scopes, **times)
    token.id = token_id or token.id
    token.save(force_insert=True)
    return secret


def _check_name(name: str, pattern: str, rule: str) -> None:
    if not re.fullmatch(pattern, name) or not name.isprintable():
        raise InvalidRequest(f"{name[:80]!r} cannot be used. {rule}")


def checked_groups(groups: list[str]) -> list[str]:
    for group in groups:
        _check_name(group, r"\S(.{0,198}\S)?", "A group's name has 1 to 200 characters.")
    return sorted({group_name(group) for group in groups})


def ensure_principal(actor: Principal, name: str, groups: list[str]) -> Principal:
    """A name keeps its groups: a new token must not widen or narrow what the earlier ones may do."""
    authorize(actor, May.CONFIGURE)
    _check_name(name, r"[\w.@+-][\w .@+-]{0,99}", "A name has up to 100 letters, digits, spaces and . @ + - _.")
    wanted = checked_groups(groups)
    if name == ENGINE.name:
        raise InvalidRequest(f"'{name}' is how history names the engine itself. Choose another name.")
    principal, _ = Principal.objects.get_or_create(name=name, defaults={"groups": wanted})
    _require_local(principal)
    if sorted(principal.groups) != wanted:
        raise InvalidRequest(
            f"'{name}' exists with other groups ({', '.join(principal.groups)}). Give those, or choose another name."
        )
    return principal


def _require_local(principal: Principal) -> None:
    """Refuse a person from the identity provider.

    An admin could otherwise act as them, with groups that they have lost.
    """
    if principal.issuer:
        raise InvalidRequest(f"'{principal.name}' signs in through the identity provider. Choose another name.")


@audit.audited("TOKEN_CREATED", "name", "groups", "scopes", "days")
def create_token(
    actor: Principal,
    name: str,
    groups: list[str],
    scopes: list[str] | None = None,
    days: int = DEFAULT_DAYS,
    *,
    token_id: UUID | None = None,
) -> str:
    principal = ensure_principal(actor, name, groups)
    if unknown := sorted(set(scopes or []) - set(SCOPES)):
        raise InvalidRequest(f"There is no scope '{unknown[0][:80]}'. The scopes are: {', '.join(SCOPES)}.")
    if not 1 <= days <= MAX_DAYS:
        raise InvalidRequest(f"A token lasts from 1 to {MAX_DAYS} days.")
    return issue(principal, Token.Purpose.API, timedelta(days=days), scopes or None, token_id)


def api_tokens(actor: Principal) -> QuerySet[Token]:
    """Without the keys of Connections, which never expire and are managed with their Agents."""
    authorize(actor, May.CONFIGURE)
    found = Token.objects.filter(purpose=Token.Purpose.API, expires_at__isnull=False)
    return found.select_related("principal").order_by("principal__name", "id")


@audit.audited("TOKENS_REVOKED", "name", "token_id")
def revoke_tokens(actor: Principal, name: str, token_id: UUID | None = None) -> int:
    """One token, or else all of that name's, along with its sign-ins."""
    authorize(actor, May.CONFIGURE)
    held = Token.objects.filter(principal__name=name)
    if token_id is None:  # Django ties a browser's sign-in to the password, which has no other use here.
        Principal.objects.filter(name=name).update(password=make_password(None))
    return (held.filter(id=token_id) if token_id else held).delete()[0]


@audit.audited("SIGN_IN_LINK_CREATED", "name", "groups")
def create_sign_in(actor: Principal, name: str, groups: list[str], *, is_new: bool = False) -> str:
    """The secret of a link that signs `name` in once. With groups or `is_new`, a new name is a new person."""
    authorize(actor, May.CONFIGURE)
    if not local_accounts_are_on():
        raise Denied("Local accounts are off. Sign in through the identity provider, or set RULITH_LOCAL_ACCOUNTS.")
    known = Principal.objects.filter(name=name).first()
    principal = ensure_principal(actor, name, groups) if groups or (is_new and not known) else known
    if principal is None:
        raise NotFound(
            f"Nobody is called '{name}'. To add this person, give a group, or say that they are new (--new)."
        )
    _require_local(principal)
    Token.objects.filter(principal=principal, purpose=Token.Purpose.SIGN_IN).delete()
    return issue(principal, Token.Purpose.SIGN_IN, SIGN_IN_LIFETIME)


def _live(digest: str, purpose: Token.Purpose) -> QuerySet[Token]:
    in_time = Q(expires_at=None) | Q(expires_at__gt=clock.Now())
    return Token.objects.filter(in_time, digest=digest, purpose=purpose)


_api_token = prepared.query(lambda digest: _live(digest, Token.Purpose.API).values_list("principal", "scopes"))
_principal = prepared.query(lambda id: Principal.objects.filter(id=id))


def principal_of_token(secret: str) -> Principal | None:
    for principal_id, scopes in _api_token(_digest(secret)):
        [principal] = _principal(principal_id)
        principal.scopes = scopes
        return principal
    return None


def redeem_sign_in(secret: str, address: str) -> Principal | None:
    failures = AuditEntry.objects.filter(
        action=SIGN_IN_FAILED, subject=address, at__gt=clock.Now() - FAILURES_COUNT_FOR
    )
    if failures.count() >= MAX_FAILURES:
        raise TooMany("Too many sign-in links from this address were wrong. Try again in five minutes.")
    links = _live(_digest(secret), Token.Purpose.SIGN_IN).select_related("principal")
    # Of two browsers that race, only the one whose DELETE finds the row gets in.
    if local_accounts_are_on() and (link := links.first()) and links.delete()[0]:
        return link.principal
    audit.record(audit.NOBODY, SIGN_IN_FAILED, None, address)
    return None
