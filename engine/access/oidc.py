"""The identity provider: its settings, its discovery document, and the tokens that it signs."""

import json
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote_plus, urlsplit

import httpx
import jwt

from engine.protocol import config
from engine.protocol.errors import EngineUnavailable, Unauthenticated

Claims = dict[str, Any]

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]
TIMEOUT_SECONDS, LEEWAY_SECONDS = 10, 30
KEYS_KEPT_SECONDS = 300  # So that a key which the provider has withdrawn stops working.
KEYS_ASKED_EVERY_SECONDS = 1  # At most, when tokens name a key that is not known yet.
GOOGLE = "https://accounts.google.com"
_HEADERS = {"User-Agent": "Rulith"}  # The firewalls of some providers block the names of Python's HTTP libraries.
_VERIFIED = ("email_verified", "xms_edov")  # The second is Entra's, which never sends the first.


class ProviderUnavailable(EngineUnavailable):
    pass


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    uses_basic_auth: bool
    audience: str
    scopes: str
    groups_claims: tuple[str, ...]
    group_map: tuple[tuple[str, str], ...]  # Pairs of a claim's value and a group that it gives.
    admin_emails: frozenset[str]
    allowed_emails: frozenset[str]  # Addresses, and domains with their "@".
    name_claim: str
    refresh_seconds: int
    trusts_scopes: bool

    @property
    def is_google(self) -> bool:
        return self.issuer == GOOGLE

    @property
    def sign_in_parameters(self) -> dict[str, str]:
        """Google has no `offline_access` scope. It gives a refresh token only with these, on its consent screen."""
        return {"access_type": "offline", "prompt": "consent"} if self.is_google else {}

    @cached_property
    def discovered(self) -> Claims:
        response = _send("GET", f"{self.issuer.rstrip('/')}/.well-known/openid-configuration")
        document = _json(response)
        if document.get("issuer") != self.issuer:
            raise ProviderUnavailable(
                f"RULITH_OIDC_ISSUER is {self.issuer}, but the provider calls itself {document.get('issuer')}."
            )
        return document

    @cached_property
    def _keys(self) -> jwt.PyJWKClient:
        return jwt.PyJWKClient(
            self.discovered["jwks_uri"],
            lifespan=KEYS_KEPT_SECONDS,
            cooldown_duration=KEYS_ASKED_EVERY_SECONDS,
            timeout=TIMEOUT_SECONDS,
            headers=_HEADERS,
            ssl_context=httpx.create_ssl_context(),  # Trust the same certificates as every other request here.
        )

    def check_keys(self) -> None:
        try:
            self._keys.get_signing_keys()
        except jwt.PyJWTError:
            raise ProviderUnavailable("The identity provider gives no keys to check its tokens with.") from None

    def verify(self, token: str, audience: str, *other_audiences: str) -> Claims:
        try:
            claims = jwt.decode(
                token,
                self._keys.get_signing_key_from_jwt(token).key,
                ALGORITHMS,
                {"require": ["exp", "sub"]},
                audience=[audience, *other_audiences],
                issuer=[GOOGLE, "accounts.google.com"] if self.is_google else self.issuer,
                leeway=LEEWAY_SECONDS,
            )
        except jwt.PyJWKClientConnectionError:
            raise ProviderUnavailable("The identity provider's keys cannot be fetched. Try again shortly.") from None
        except jwt.PyJWKClientError:
            raise Unauthenticated("The token is not signed with one of the identity provider's keys.") from None
        except (jwt.PyJWTError, TypeError, ValueError) as error:  # The last two come from a key of the wrong type.
            raise Unauthenticated(
                f"The token was refused: {error}. It must be from {self.issuer}, for {audience}."
            ) from None
        return claims

    def request_tokens(self, grant: Claims) -> Claims | None:
        """The token endpoint's answer, or None if it refuses. Okta refuses credentials that come in two ways."""
        client = {"client_id": self.client_id, "client_secret": self.client_secret}
        form = {name: value for name, value in grant.items() if name not in client}
        address = self.discovered["token_endpoint"]
        if self.uses_basic_auth:
            credentials = quote_plus(self.client_id), quote_plus(self.client_secret)
            response = _send("POST", address, data=form, auth=credentials)
        else:
            response = _send("POST", address, data=form | client)
        return None if response.status_code in (400, 401) else _json(response)

    def with_profile(self, claims: Claims, access_token: str) -> Claims:
        """Some providers keep groups, or whether an email is verified, out of the ID token until they are asked."""
        has_groups = any(claim(claims, name) is not None or overflowed(claims, name) for name in self.groups_claims)
        has_email = "email" not in self.scopes.split() or any(name in claims for name in _VERIFIED)
        address = self.discovered.get("userinfo_endpoint")
        if (has_groups and has_email) or not address:
            return claims
        response = _send("GET", address, headers={"Authorization": f"Bearer {access_token}"})
        profile = {} if response.status_code in (401, 403) else _json(response)
        if profile.get("sub") != claims["sub"]:
            return claims
        if claims.get("email", profile.get("email")) != profile.get("email"):
            # One address being verified says nothing about another.
            profile = {name: value for name, value in profile.items() if name not in _VERIFIED}
        return profile | claims

    def verified_email(self, claims: Claims) -> str:
        """In lower case, or empty unless the provider vouches that the address is this person's."""
        email = claims.get("email")
        # Only ASCII, because lowering other letters can turn one address into another.
        if not (isinstance(email, str) and email.isascii() and email.isprintable() and 2 < len(email) < 255):
            return ""
        is_verified = any(str(claims.get(name)).lower() in ("true", "1") for name in _VERIFIED)
        # Anybody can open a private Google account under a work address, and it stays "verified" after they leave.
        # Google vouches only for the addresses that it hosts, and `hd` marks those of a Workspace.
        is_hosted = claims.get("hd") or email.lower().endswith(("@gmail.com", ".gserviceaccount.com"))
        return email.lower() if is_verified and (is_hosted or not self.is_google) else ""


def claim(claims: Claims, name: str) -> Any:
    """By its whole name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if name in claims or "." not in name:
        return claims.get(name)
    first, _, rest = name.partition(".")
    return claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


def overflowed(claims: Claims, name: str) -> bool:
    """Entra sends one of these markers in place of a long list of groups."""
    return claim(claims, name) is None and bool(claims.get("hasgroups") or claim(claims, f"_claim_names.{name}"))


def _send(method: str, url: str, headers: dict[str, str] | None = None, **options: Any) -> httpx.Response:
    try:
        return httpx.request(method, url, headers=_HEADERS | (headers or {}), timeout=TIMEOUT_SECONDS, **options)
    except httpx.HTTPError as error:
        raise ProviderUnavailable(f"The identity provider did not answer ({type(error).__name__}).") from None


def _json(response: httpx.Response) -> Claims:
    try:
        return dict(response.raise_for_status().json())
    except (httpx.HTTPError, ValueError, TypeError):
        raise ProviderUnavailable(f"{response.url} answered {response.status_code}, and not as expected.") from None


_shared = lru_cache(maxsize=4)(Provider)  # It holds the discovery document and the keys.


def _group_map() -> tuple[tuple[str, str], ...]:
    try:
        given = json.loads(config.settings.oidc.group_map).items()
        pairs = [(value, group) for value, to in given for group in (to if isinstance(to, list) else [to])]
        if all(group.isprintable() for _, group in pairs):
            return tuple(pairs)
    except (ValueError, AttributeError):
        pass
    raise config.BadSetting(
        'RULITH_OIDC_GROUP_MAP must be a JSON object, such as {"Accounts": ["rulith-task-user", "finance"]}.'
    )


def _emails(setting: str, entries: tuple[str, ...], *, takes_domains: bool) -> frozenset[str]:
    for entry in entries:
        mailbox, at, domain = entry.rpartition("@")
        if not (at and domain and (mailbox or takes_domains) and entry.isascii()) or set(entry) & set(" ;*"):
            example = "ann@example.com,@example.org" if takes_domains else "ann@example.com,bo@example.com"
            raise config.BadSetting(f"RULITH_{setting} holds {entry!r}. Write it like {example}.")
    return frozenset(entry.lower() for entry in entries)


def provider() -> Provider | None:
    given = config.settings.oidc
    if not (issuer := given.issuer):
        return None
    host = urlsplit(issuer).hostname or ""
    is_local = host in ("localhost", "127.0.0.1", "::1") or host.endswith(".localhost")
    if not issuer.startswith("https://") and not (issuer.startswith("http://") and is_local):
        raise config.BadSetting("RULITH_OIDC_ISSUER must look like https://host/path. Plain http is for localhost.")
    admin_emails = _emails("OIDC_ADMIN_EMAILS", given.admin_emails, takes_domains=False)
    allowed_emails = _emails("OIDC_ALLOWED_EMAILS", given.allowed_emails, takes_domains=True)
    needs_email = admin_emails or allowed_emails or issuer == GOOGLE
    return _shared(
        issuer=issuer,
        client_id=given.client_id,
        client_secret=given.client_secret,
        uses_basic_auth=given.client_auth == "basic",
        audience=given.audience,
        scopes=given.scopes or ("openid profile email" if needs_email else "openid profile"),
        groups_claims=given.groups_claim or ("groups",),
        group_map=_group_map(),
        admin_emails=admin_emails,
        allowed_emails=allowed_emails,
        name_claim=given.name_claim,
        refresh_seconds=given.refresh_seconds,
        trusts_scopes=given.trust_scopes,
    )
