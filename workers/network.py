"""How a worker reaches a tool: which certificates it trusts, and through which proxy."""

import ssl
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx


@cache
def tls(ca_file: Path | None = None) -> ssl.SSLContext:
    """The system's certificates, and a private CA's if one is given. Loading them takes longer than most calls."""
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context


@dataclass(frozen=True, repr=False)  # A proxy's address may hold a password.
class Network:
    ca_file: Path | None = None
    proxy: str | None = None

    def tls(self) -> ssl.SSLContext:
        return tls(self.ca_file)


def ca_fault(file: Path) -> str | None:
    try:
        tls(file)
    except ssl.SSLError:
        return "it holds no certificate in PEM form"
    except OSError as error:
        return error.strerror
    return None


def is_proxy(text: str) -> bool:
    try:
        url = httpx.URL(text)
        return url.scheme in ("http", "https") and bool(url.host) and 0 < (url.port or 80) < 65_536
    except (httpx.InvalidURL, ValueError):
        return False


def proxy_secrets(proxy: str | None) -> set[str]:
    return {httpx.URL(proxy).password} if proxy else set()


def why_unreachable(error: Exception) -> str:
    """In words that name no address, for an error of either HTTP library."""
    if "CERTIFICATE" in str(error):
        return "its certificate is not trusted"
    return "the proxy refused to connect" if type(error).__name__ == "ProxyError" else "no connection was made"
