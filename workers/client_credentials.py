"""A worker's access token, from its identity provider."""

import threading
import time
from collections.abc import Generator

import httpx

from engine.protocol import config
from engine.protocol.errors import EngineUnavailable, Unauthenticated
from workers import portal


class ClientCredentials(httpx.Auth):
    def __init__(self, url: str) -> None:
        names = ("CLIENT_ID", "CLIENT_SECRET", "SCOPE", "AUDIENCE")
        given = {name.lower(): value for name in names if (value := config.text(f"AGENT_OIDC_{name}"))}
        if not (url.startswith(("http://", "https://")) and "client_id" in given and "client_secret" in given):
            raise config.BadSetting(
                "RULITH_AGENT_OIDC_TOKEN_URL is a web address, and needs _CLIENT_ID and _CLIENT_SECRET."
            )
        self._url, self._form = url, {"grant_type": "client_credentials", **given}
        self._lock, self._header, self._renew_at = threading.Lock(), "", 0.0

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = self._current()
        if (yield request).status_code == 401:  # Once more, since the provider may have changed its keys.
            request.headers["Authorization"] = self._current(refused=request.headers["Authorization"])
            yield request

    def _current(self, refused: str | None = None) -> str:
        with self._lock:
            if self._header == refused or time.monotonic() >= self._renew_at:
                self._renew()
            return self._header

    def _renew(self) -> None:
        try:
            response = httpx.post(self._url, data=self._form, timeout=10, verify=portal.tls())
            if response.status_code in (400, 401, 403):
                raise Unauthenticated(
                    f"The identity provider refused this client ({response.status_code}). "
                    "Check RULITH_AGENT_OIDC_CLIENT_ID and RULITH_AGENT_OIDC_CLIENT_SECRET."
                )
            answer = response.raise_for_status().json()
            self._header = f"Bearer {answer['access_token']}"
            self._renew_at = time.monotonic() + float(answer.get("expires_in", 60)) * 0.8
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            raise EngineUnavailable(f"The identity provider gave no token ({type(error).__name__}).") from None
