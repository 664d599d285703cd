"""The identity provider: its settings, its discovery document, and the tokens that it signs."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import urlsplit

import httpx
import jwt

from engine.protocol import config
from engine.protocol.errors import EngineUnavailable, Unauthenticated

Claims = dict[str, Any]

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]
TIMEOUT_SECONDS, LEEWAY_SECONDS = 10, 30
KEYS_KEPT_SECONDS = 300  # So that a key which the provider has withdrawn stops working.
KEYS_ASKED_EVERY_SECONDS = 1  # At most, when tokens name a key that is not known yet.


class ProviderUnavailable(EngineUnavailable):
    pass


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    audience: str
    scopes: str
    groups_claim: str
    name_claim: str
    refresh_seconds: int
    trusts_scopes: bool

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
        )

    def verify(self, token: str, audience: str) -> Claims:
        try:
            claims = jwt.decode(
                token,
                self._keys.get_signing_key_from_jwt(token).key,
                ALGORITHMS,
                {"require": ["exp", "sub"]},
                audience=audience,
                issuer=self.issuer,
                leeway=LEEWAY_SECONDS,
            )
        except jwt.PyJWKClientConnectionError:
            raise ProviderUnavailable("The identity provider's keys cannot be fetched. Try again shortly.") from None
        except jwt.PyJWKClientError:
            raise Unauthenticated("The token is not signed with one of the identity provider's keys.") from None
        except (jwt.PyJWTError, TypeError, ValueError) as error:  # The last two: a key of another algorithm's kind.
            raise Unauthenticated(
                f"The token was refused: {error}. It must be from {self.issuer}, for {audience}."
            ) from None
        return claims

    def renew(self, refresh_token: str) -> Claims:
        """The token endpoint's answer."""
        form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
        form |= {"client_id": self.client_id, "client_secret": self.client_secret}
        response = _send("POST", self.discovered["token_endpoint"], data=form)
        if response.status_code in (400, 401):
            raise Unauthenticated("The identity provider has ended this sign-in.")
        return _json(response)

    def with_profile(self, claims: Claims, access_token: str) -> Claims:
        """Some providers keep groups and names out of the ID token, and give them only when asked."""
        if claim(claims, self.groups_claim) is not None or overflowed(claims, self.groups_claim):
            return claims
        address = self.discovered.get("userinfo_endpoint")
        response = _send("GET", address, headers={"Authorization": f"Bearer {access_token}"}) if address else None
        profile = {} if response is None or response.status_code in (401, 403) else _json(response)
        return profile | claims if profile.get("sub") == claims["sub"] else claims


def claim(claims: Claims, name: str) -> Any:
    """By its whole name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if name in claims or "." not in name:
        return claims.get(name)
    first, _, rest = name.partition(".")
    return claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


def overflowed(claims: Claims, name: str) -> bool:
    """Entra sends one of these markers in place of a long list of groups."""
    return claim(claims, name) is None and bool(claims.get("hasgroups") or claim(claims, f"_claim_names.{name}"))


def _send(method: str, url: str, **options: Any) -> httpx.Response:
    try:
        return httpx.request(method, url, timeout=TIMEOUT_SECONDS, **options)
    except httpx.HTTPError as error:
        raise ProviderUnavailable(f"The identity provider did not answer ({type(error).__name__}).") from None


def _json(response: httpx.Response) -> Claims:
    try:
        return dict(response.raise_for_status().json())
    except (httpx.HTTPError, ValueError, TypeError):
        raise ProviderUnavailable(f"{response.url} answered {response.status_code}, and not as expected.") from None


_shared = lru_cache(maxsize=4)(Provider)  # It holds the discovery document and the keys.


def provider() -> Provider | None:
    if not (issuer := config.text("OIDC_ISSUER")):
        return None
    host = urlsplit(issuer).hostname or ""
    is_local = host in ("localhost", "127.0.0.1", "::1") or host.endswith(".localhost")
    if not issuer.startswith("https://") and not (issuer.startswith("http://") and is_local):
        raise config.BadSetting("RULITH_OIDC_ISSUER must look like https://host/path. Plain http is for localhost.")
    return _shared(
        issuer=issuer,
        client_id=config.text("OIDC_CLIENT_ID", "rulith"),
        client_secret=config.text("OIDC_CLIENT_SECRET"),
        audience=config.text("OIDC_AUDIENCE", "rulith-api"),
        scopes=config.text("OIDC_SCOPES", "openid profile"),
        groups_claim=config.text("OIDC_GROUPS_CLAIM", "groups"),
        name_claim=config.text("OIDC_NAME_CLAIM", "preferred_username"),
        refresh_seconds=config.integer("OIDC_REFRESH_SECONDS", 300, 10, 86_400),
        trusts_scopes=config.flag("OIDC_TRUST_SCOPES", False),
    )
