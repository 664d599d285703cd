"""API tokens and one-time sign-in links."""

import hashlib
import re
import secrets
from datetime import timedelta

from django.db import transaction

from engine.access import clock
from engine.access.models import Principal, Token
from engine.access.permissions import ENGINE, May, authorize, group_name
from engine.protocol.errors import InvalidRequest, NotFound

SIGN_IN_LIFETIME = timedelta(hours=24)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(principal: Principal, purpose: Token.Purpose, lifetime: timedelta | None = None) -> str:
    secret = "rlt_" + secrets.token_urlsafe(32)
    expires_at = clock.now() + lifetime if lifetime else None
    Token.objects.create(principal=principal, purpose=purpose, digest=_digest(secret), expires_at=expires_at)
    return secret


def _check_name(name: str, pattern: str, rule: str) -> None:
    if not re.fullmatch(pattern, name) or not name.isprintable():
        raise InvalidRequest(f"{name[:80]!r} cannot be used. {rule}")


def ensure_principal(actor: Principal, name: str, groups: list[str]) -> Principal:
    """A name keeps its groups: a new token must not widen or narrow what the earlier ones may do."""
    authorize(actor, May.CONFIGURE)
    _check_name(name, r"[\w.@+-][\w .@+-]{0,99}", "A name has up to 100 letters, digits, spaces and . @ + - _.")
    for group in groups:
        _check_name(group, r"\S(.{0,198}\S)?", "A group's name has 1 to 200 characters.")
    if name == ENGINE.name:
        raise InvalidRequest(f"'{name}' is how history names the engine itself. Choose another name.")
    wanted = sorted({group_name(group) for group in groups})
    principal, _ = Principal.objects.get_or_create(name=name, defaults={"groups": wanted})
    if sorted(principal.groups) != wanted:
        raise InvalidRequest(
            f"'{name}' exists with other groups ({', '.join(principal.groups)}). Give those, or choose another name."
        )
    return principal


@transaction.atomic
def create_token(actor: Principal, name: str, groups: list[str]) -> str:
    return issue(ensure_principal(actor, name, groups), Token.Purpose.API)


def revoke_tokens(actor: Principal, name: str) -> int:
    authorize(actor, May.CONFIGURE)
    return Token.objects.filter(principal__name=name).delete()[0]


@transaction.atomic
def create_sign_in(actor: Principal, name: str, groups: list[str]) -> str:
    """The secret of a link that signs `name` in once. With groups, a new name is a new person."""
    authorize(actor, May.CONFIGURE)
    principal = ensure_principal(actor, name, groups) if groups else Principal.objects.filter(name=name).first()
    if principal is None:
        raise NotFound(f"Nobody is called '{name}'. To add this person, give at least one group.")
    Token.objects.filter(principal=principal, purpose=Token.Purpose.SIGN_IN).delete()
    return issue(principal, Token.Purpose.SIGN_IN, SIGN_IN_LIFETIME)


def principal_of_token(secret: str) -> Principal | None:
    return Principal.objects.filter(token__digest=_digest(secret), token__purpose=Token.Purpose.API).first()


def redeem_sign_in(secret: str) -> Principal | None:
    links = Token.objects.filter(digest=_digest(secret), purpose=Token.Purpose.SIGN_IN, expires_at__gt=clock.Now())
    link = links.select_related("principal").first()
    # Of two browsers that race, only the one whose DELETE finds the row gets in.
    return link.principal if link and links.delete()[0] else None
