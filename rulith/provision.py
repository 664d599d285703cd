"""The secrets of docker-compose.yml, made on its first start. Each service gets a folder with only its own."""

import json
import secrets
from pathlib import Path
from typing import Any

from engine.access import permissions
from rulith import folder

PUBLIC_URL, KEYCLOAK_URL = "http://localhost:5601", "http://keycloak.localhost:8080"
ISSUER = f"{KEYCLOAK_URL}/realms/rulith"


def _settings(**values: str) -> str:
    return "".join(f"RULITH_{name}={value}\n" for name, value in values.items())


def _realm(console_secret: str, agent_secret: str, password: str) -> dict[str, Any]:
    def mapper(kind: str, **options: str) -> dict[str, Any]:
        tokens = {"id.token.claim": str(kind != "audience").lower(), "access.token.claim": "true"}
        return {
            "name": kind,
            "protocol": "openid-connect",
            "protocolMapper": f"oidc-{kind}-mapper",
            "config": tokens | options,
        }

    groups = mapper("group-membership", **{"claim.name": "groups", "full.path": "false"})
    console = {
        "clientId": "rulith",
        "secret": console_secret,
        "redirectUris": [f"{PUBLIC_URL}/sso/callback/"],
        "attributes": {"pkce.code.challenge.method": "S256", "post.logout.redirect.uris": f"{PUBLIC_URL}/sign-in/"},
        "protocolMappers": [groups],
    }
    agent = {
        "clientId": "rulith-agent",
        "secret": agent_secret,
        "standardFlowEnabled": False,
        "serviceAccountsEnabled": True,
        "protocolMappers": [groups, mapper("audience", **{"included.custom.audience": "rulith-api"})],
    }
    first_admin = {
        "username": "admin",
        "credentials": [{"type": "password", "value": password, "temporary": True}],
        "groups": [f"/{permissions.ADMIN}"],
    }
    worker = {"username": "service-account-rulith-agent", "serviceAccountClientId": "rulith-agent"}
    known = {group for permission in permissions.May for group in permission.value.groups} - {permissions.CONNECTION}
    return {
        "realm": "rulith",
        "enabled": True,
        "bruteForceProtected": True,
        "groups": [{"name": name} for name in sorted(known)],
        "clients": [{"enabled": True, "publicClient": False, **client} for client in (console, agent)],
        "users": [{"enabled": True, **user} for user in (first_admin, worker | {"groups": [f"/{permissions.WORKER}"]})],
    }


def provision(root: Path) -> bool:
    """False if it was done before: the database depends on those secrets."""
    keys = folder.new_keys()
    redis, console, agent, admin, keycloak = (secrets.token_hex(24) for _ in range(5))
    files = {
        "postgres/password": keys["database_password"],
        "redis/redis.conf": f'requirepass {redis}\nsave ""\n',  # Nothing in the broker needs to be kept.
        "keycloak/keycloak.conf": f"bootstrap-admin-username=admin\nbootstrap-admin-password={keycloak}\n",
        "keycloak/passwords.txt": f"Rulith, as admin: {admin}\nKeycloak's own console, as admin: {keycloak}\n",
        "keycloak/rulith-realm.json": json.dumps(_realm(console, agent, admin), indent=2),
        "agent/.env.dev": _settings(
            AGENT_OIDC_TOKEN_URL=f"{ISSUER}/protocol/openid-connect/token",
            AGENT_OIDC_CLIENT_ID="rulith-agent",
            AGENT_OIDC_CLIENT_SECRET=agent,
        ),
        # Last, since its presence says that all are there.
        "rulith/.env.dev": _settings(
            ENCRYPTION_KEY=keys["encryption_key"],
            SECRET_KEY=keys["secret_key"],
            DATABASE_URL=f"postgresql://rulith:{keys['database_password']}@postgres/rulith",
            BROKER_URL=f"redis://:{redis}@redis:6379/0",
            PUBLIC_URL=PUBLIC_URL,
            OIDC_ISSUER=ISSUER,
            OIDC_CLIENT_SECRET=console,
        ),
    }
    if (root / "rulith/.env.dev").exists():
        return False
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)  # Readable by all, since each service has another user and its own volume.
    return True
