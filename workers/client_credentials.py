"""Access tokens by OAuth's client credentials grant: a worker's own for the engine, and those for its tools."""

import threading
import time
from collections.abc import Generator, Mapping
from typing import Any
from urllib.parse import quote

import httpx

from engine.protocol import config
from engine.protocol.errors import EngineUnavailable, Unauthenticated
from workers.network import Network, tls, why_unreachable

REFUSALS = (400, 401, 403)
RECENT_TOKENS = 4


class NoToken(Exception):
    """If the client was `refused`, asking again cannot help."""

    def __init__(self, why: str, *, refused: bool = False) -> None:
        super().__init__(why)
        self.refused = refused


class ClientCredentials:
    def __init__(
        self, url: str, client_id: str, secret: str, asks: Mapping[str, str | None], network: Network | None = None
    ) -> None:
        """`asks` has such fields as the scope. Without a `network`, the environment's proxy is used."""
        self._url, self._network = url, network
        form = {"grant_type": "client_credentials"} | {name: value for name, value in asks.items() if value}
        # A provider takes the secret in a header or in the form, and often only in the way that was registered.
        self._ways: list[dict[str, Any]] = [
            {"data": form, "auth": (quote(client_id, safe=""), quote(secret, safe=""))},
            {"data": form | {"client_id": client_id, "client_secret": secret}},
        ]
        self._lock, self._header, self._renew_at = threading.Lock(), "", 0.0
        self.tokens: tuple[str, ...] = ()  # The latest few, to be removed from what a server echoes.

    def header(self, refused: str | None = None) -> str:
        """The value for `Authorization`. Callers that were all `refused` with one token share one renewal."""
        with self._lock:
            if self._header == refused or time.monotonic() >= self._renew_at:
                self._renew()
            return self._header

    def _renew(self) -> None:
        try:
            response = self._ask()
            if response.status_code in REFUSALS:
                self._ways.reverse()
                response = self._ask()
            if response.status_code in REFUSALS:
                raise NoToken(f"the identity provider refused this client ({response.status_code})", refused=True)
            answer = response.raise_for_status().json()
            token, seconds = answer["access_token"], float(answer.get("expires_in") or 60)
            if not (token and token.isascii() and token.isprintable()):
                raise ValueError
        except httpx.TransportError as error:
            raise NoToken(f"the identity provider gave no token: {why_unreachable(error)}") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError, AttributeError) as error:
            raise NoToken(f"the identity provider gave no token ({type(error).__name__})") from None
        self.tokens = (token, *self.tokens)[:RECENT_TOKENS]
        self._header, self._renew_at = f"Bearer {token}", time.monotonic() + seconds * 0.8

    def _ask(self) -> httpx.Response:
        network = self._network
        return httpx.post(
            self._url,
            headers={"Accept": "application/json"},
            timeout=10,
            verify=network.tls() if network else tls(),
            proxy=network.proxy if network else None,
            trust_env=network is None,
            **self._ways[0],
        )


class EngineAuth(httpx.Auth):
    """Signs a worker in to the engine, as the RULITH_AGENT_OIDC_ settings say."""

    def __init__(self, url: str) -> None:
        client_id, secret = config.settings.agent.oidc_client_id, config.settings.agent.oidc_client_secret
        if not (url.startswith(("http://", "https://")) and client_id and secret):
            raise config.BadSetting(
                "RULITH_AGENT_OIDC_TOKEN_URL is a web address, and needs _CLIENT_ID and _CLIENT_SECRET."
            )
        asks = {"scope": config.settings.agent.oidc_scope, "audience": config.settings.agent.oidc_audience}
        self._credentials = ClientCredentials(url, client_id, secret, asks)

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = self._header()
        if (yield request).status_code == 401:  # Once more, since the provider may have changed its keys.
            request.headers["Authorization"] = self._header(refused=request.headers["Authorization"])
            yield request

    def _header(self, refused: str | None = None) -> str:
        try:
            return self._credentials.header(refused)
        except NoToken as fault:
            said = f"{str(fault)[0].upper()}{str(fault)[1:]}."
            if fault.refused:
                remedy = "Check RULITH_AGENT_OIDC_CLIENT_ID and RULITH_AGENT_OIDC_CLIENT_SECRET."
                raise Unauthenticated(f"{said} {remedy}") from None
            raise EngineUnavailable(said) from None
