"""The npm package oidc-provider, as Rulith's identity provider. The tests hold its signing key too."""

import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

HERE = Path(__file__).parent


class IdentityProvider:
    def __init__(self, issuer):
        self.issuer, self.accounts, self.http = issuer, {}, httpx.Client()
        self.rotate_key()

    def control(self, **changes):
        self.http.put(f"{self.issuer}/control", json=changes).raise_for_status()

    def rotate_key(self):
        self.key, self.key_id = rsa.generate_private_key(65537, 2048), uuid4().hex

    def serve(self, url, console_secret="console-secret", agent_secret="agent-secret", **options):
        """Start afresh, with the clients of a Rulith at `url`."""
        console = {"client_id": "rulith", "client_secret": console_secret, "scope": "openid profile"}
        console |= {"redirect_uris": [f"{url}/sso/callback/"], "post_logout_redirect_uris": [f"{url}/sign-in/"]}
        console |= {"grant_types": ["authorization_code", "refresh_token"]}
        agent = {"client_id": "rulith-agent", "client_secret": agent_secret, "grant_types": ["client_credentials"]}
        agent |= {"redirect_uris": [], "response_types": []}
        clients = [each | {"token_endpoint_auth_method": "client_secret_post"} for each in (console, agent)]
        keys = [jwt.algorithms.RSAAlgorithm.to_jwk(self.key, as_dict=True) | {"kid": self.key_id}]
        del keys[0]["key_ops"]
        self.accounts = {"rulith-agent": {"groups": ["abada-worker"]}}
        usual = {"status": 200, "refreshTokens": True, "userinfoOnly": False, "accounts": self.accounts}
        self.control(keys=keys, clients=clients, **usual | options)

    def account(self, subject, **claims):
        self.accounts[subject] = claims
        self.control(accounts=self.accounts)

    def token(self, key=None, algorithm="RS256", **changes):
        claims = {"iss": self.issuer, "aud": "rulith-api", "sub": "script", "exp": time.time() + 600}
        claims = {name: value for name, value in (claims | {"groups": ["rulith-operator"]} | changes).items() if value}
        return jwt.encode(claims, None if algorithm == "none" else key or self.key, algorithm, {"kid": self.key_id})


@contextmanager
def identity_provider():
    if not (shutil.which("node") and (HERE / "node_modules").exists()):
        pytest.skip("needs node on PATH, and `npm install` in tests/support/identity")
    with subprocess.Popen(
        ["node", HERE / "provider.mjs"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as node:
        try:
            yield IdentityProvider(next(line for line in node.stdout if line.startswith("http")).strip())
        finally:
            node.kill()
