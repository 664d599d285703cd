"""The principals that an identity provider vouches for, and keeping their groups as it says."""

import hashlib
import re
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet

from engine.access import audit, oidc, tokens
from engine.access import permissions as groups
from engine.access.models import Principal
from engine.db import clock, pool, sealing
from engine.protocol.errors import Denied, InvalidRequest, NotFound, Unauthenticated

MAX_GIVEN_GROUPS = 100
RETRY_AFTER = timedelta(seconds=10)
GRACE = timedelta(minutes=15)  # How much longer groups are believed while the provider does not answer.
OVERFLOW = (
    "Your identity provider left your groups out, because you have too many, so none of them counts here. "
    "Ask its administrator to send only the groups that are assigned to Rulith."
)
_GROUP_OF_SCOPE = {
    "process:deploy": groups.DEPLOYER,
    "process:control": groups.CONTROLLER,
    "task:read": groups.TASK_USER,
    "task:write": groups.TASK_USER,
    "operations:read": groups.OPERATOR,
    "operations:write": groups.OPERATOR,
    "worker:execute": groups.WORKER,
    "metrics:read": groups.MONITOR,
}


def _is_admitted(provider: oidc.Provider, subject: str, email: str) -> bool:
    if email in provider.admin_emails:
        return True
    if provider.allowed_emails:
        return not provider.allowed_emails.isdisjoint({email, "@" + email.rpartition("@")[2]})
    # Other providers sign in only their own people, but Google signs in the whole world.
    return not provider.is_google or Principal.objects.filter(issuer=provider.issuer, subject=subject).exists()


def _admit(provider: oidc.Provider, claims: oidc.Claims) -> None:
    email = provider.verified_email(claims)
    if not (claims["sub"].isprintable() and _is_admitted(provider, claims["sub"], email)):
        raise Denied(
            f"{email} may not sign in here. Ask an admin to add it to RULITH_OIDC_ALLOWED_EMAILS."
            if email
            else "Your identity provider has not verified this account's email address. Use your work account."
        )


def _principal(provider: oidc.Provider, claims: oidc.Claims) -> Principal:
    """Find a person by issuer and subject only. A name can be changed or reused, so it never identifies anyone."""
    identity = {"issuer": provider.issuer, "subject": claims["sub"]}
    if not (claims["sub"].isprintable() and 0 < len(claims["sub"]) <= 255):
        raise Unauthenticated("The token's subject must be one line of 1 to 255 characters.")
    if known := Principal.objects.filter(**identity).first():
        return known
    given = oidc.claim(claims, provider.name_claim) or provider.verified_email(claims)
    given = given or claims.get("client_id") or claims["sub"]
    name, mark = re.sub(r"[^\w .@+-]", "_", str(given)).strip()[:100], hashlib.sha256(repr(identity).encode())
    try:
        with transaction.atomic():
            return Principal.objects.create(**identity, name=name if name != groups.ENGINE.name else f"{name}#")
    except IntegrityError:
        return Principal.objects.get_or_create(**identity, defaults={"name": f"{name}#{mark.hexdigest()[:8]}"})[0]


def _take_claims(provider: oidc.Provider, principal: Principal, claims: oidc.Claims) -> None:
    stated = [oidc.claim(claims, name) for name in provider.groups_claims]
    values = [value for each in stated for value in (each if isinstance(each, list) else [each])]
    # Keycloak writes a group as a path.
    names = {value.removeprefix("/") for value in values if isinstance(value, str)}
    mapped = {group for value, group in provider.group_map if value.removeprefix("/") in names}
    wanted = {groups.group_name(name) for name in names | mapped if name.isprintable()}
    principal.groups = sorted(wanted - {groups.CONNECTION, ""})
    principal.notice = OVERFLOW if any(oidc.overflowed(claims, name) for name in provider.groups_claims) else ""
    principal.email = provider.verified_email(claims)


def all_groups(provider: oidc.Provider | None, principal: Principal) -> list[str]:
    """The provider's and ours. Ours are never saved among the provider's, so taking one away works at once."""
    is_admin = provider and principal.issuer == provider.issuer and principal.email in provider.admin_emails
    return sorted({*principal.groups, *principal.given_groups, *([groups.ADMIN] if is_admin else [])})


def of_bearer(provider: oidc.Provider, token: str, *other_audiences: str) -> Principal:
    """The token's groups hold for this request only, so that an old token cannot restore any."""
    claims = provider.verify(token, provider.audience, *other_audiences)
    if provider.is_google:  # Elsewhere the provider chooses who gets a token for us, and programs have no email.
        _admit(provider, claims)
    principal = _principal(provider, claims)
    _take_claims(provider, principal, claims)
    principal.groups = all_groups(provider, principal)
    stated = claims.get("scope") or claims.get("scp") or ""
    principal.scopes = [
        each for each in groups.SCOPES if each in (stated.split() if isinstance(stated, str) else stated)
    ]
    if provider.trusts_scopes:
        principal.groups += [_GROUP_OF_SCOPE[each] for each in principal.scopes if each in _GROUP_OF_SCOPE]
    principal.scopes = principal.scopes or None
    return principal


def sign_in(provider: oidc.Provider, claims: oidc.Claims, refresh_token: str | None) -> Principal:
    _admit(provider, claims)
    principal = _principal(provider, claims)
    before, email_before = principal.groups, principal.email
    _take_claims(provider, principal, claims)
    principal.refreshed_at, principal.refresh_tried_at = clock.now(), None
    principal.sealed_refresh_token = sealing.seal(refresh_token.encode(), principal.id.bytes) if refresh_token else None
    with transaction.atomic():
        principal.save(
            update_fields=["groups", "email", "notice", "refreshed_at", "refresh_tried_at", "sealed_refresh_token"]
        )
        if principal.groups != before:
            audit.record(principal, "GROUPS_CHANGED", None, principal.name, before=before, after=principal.groups)
        if principal.email != email_before and principal.email in provider.admin_emails:
            audit.record(principal, "ADMIN_EMAIL_VERIFIED", None, principal.name)
    return principal


def current(provider: oidc.Provider, principal: Principal) -> Principal | None:
    """A signed-in person with the groups that they have now, or None if they must sign in again."""
    person = _refreshed(provider, principal)
    if person is None or not _is_admitted(provider, person.subject, person.email):
        return None
    person.groups = all_groups(provider, person)
    return person


def _refreshed(provider: oidc.Provider, principal: Principal) -> Principal | None:
    if principal.issuer != provider.issuer or principal.refreshed_at is None:
        return None
    now, row = clock.now(), Principal.objects.filter(id=principal.id)
    overdue = now - principal.refreshed_at - timedelta(seconds=provider.refresh_seconds)
    if overdue < timedelta(0):
        return principal
    if principal.sealed_refresh_token is None:
        return None
    # Only one request refreshes at a time, because a provider may treat a second use of a refresh token as theft.
    untried = Q(refresh_tried_at=None) | Q(refresh_tried_at__lt=now - RETRY_AFTER)
    if row.filter(untried, refreshed_at=principal.refreshed_at).update(refresh_tried_at=now):
        try:
            return _refresh(
                provider, principal, sealing.unseal(principal.sealed_refresh_token, principal.id.bytes).decode()
            )
        except (Unauthenticated, Denied):
            row.update(refreshed_at=None, sealed_refresh_token=None)
            return None
        except oidc.ProviderUnavailable:
            pass
    return principal if overdue < GRACE else None


def _refresh(provider: oidc.Provider, principal: Principal, refresh_token: str) -> Principal:
    pool.give_back()
    answer = provider.request_tokens({"grant_type": "refresh_token", "refresh_token": refresh_token})
    if answer is None:
        raise Unauthenticated("The identity provider has ended this sign-in.")
    claims = provider.verify(answer["id_token"], provider.client_id) if "id_token" in answer else {}
    if claims.setdefault("sub", principal.subject) != principal.subject:
        raise Unauthenticated("The identity provider answered for somebody else.")
    claims = provider.with_profile(claims, answer.get("access_token", ""))
    return sign_in(provider, claims, answer.get("refresh_token", refresh_token))


def people(actor: Principal, search: str = "") -> QuerySet[Principal]:
    """Everyone who has come through an identity provider, the newest first."""
    groups.authorize(actor, groups.May.CONFIGURE)
    matches = Q(name__icontains=search.strip()) | Q(email__icontains=search.strip())
    return Principal.objects.exclude(issuer="").filter(matches).order_by("-id")


@audit.audited("GROUPS_GIVEN", "name", "given")
def give_groups(actor: Principal, name: str, given: list[str]) -> None:
    """In place of those given before. The provider's own groups are not touched."""
    person = people(actor).filter(name=name)
    wanted = tokens.checked_groups(given)
    if len(wanted) > MAX_GIVEN_GROUPS or groups.CONNECTION in wanted:
        raise InvalidRequest(f"Give up to {MAX_GIVEN_GROUPS} groups. {groups.CONNECTION} is for Connections alone.")
    if not person.update(given_groups=wanted):
        raise NotFound(f"Nobody called '{name[:120]}' has come through single sign-on. Have them sign in once.")
