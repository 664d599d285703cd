"""AES-GCM. The context is authenticated too, so sealed bytes cannot be moved to another row."""

import base64
import binascii
import hmac
import json
from contextlib import suppress
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

from engine.db.models import Secret, random_bytes
from engine.protocol.config import BadSetting

DIGESTS, RECEIPTS = "digests", "receipts"
_NONCE = 12
_as_json = json.JSONEncoder(default=str).encode


@cache
def _cipher(encoded: str) -> AESGCM:
    try:
        key = base64.b64decode(encoded, validate=True)
    except binascii.Error:
        key = b""
    if len(key) != 32:
        raise BadSetting(
            "An encryption key is 32 bytes in base64. Without RULITH_ENCRYPTION_KEY, `rulith up` makes one."
        )
    return AESGCM(key)


def seal(plain: bytes, context: bytes, key: AESGCM | None = None) -> bytes:
    nonce = random_bytes(_NONCE)
    return nonce + (key or _cipher(settings.ENCRYPTION_KEY)).encrypt(nonce, plain, context)


def unseal(sealed: bytes | memoryview, context: bytes, key: AESGCM | None = None) -> bytes:
    for cipher in [key] if key else map(_cipher, [settings.ENCRYPTION_KEY, *settings.OLD_ENCRYPTION_KEYS]):
        with suppress(InvalidTag):
            return cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], context)
    raise BadSetting(
        "The database was encrypted under another key. Restore its keys.json or its RULITH_ENCRYPTION_KEY."
    )


def make_secrets() -> None:
    """Create the installation's secrets if they are missing. Opening them also proves that the key is the right one."""
    for name in (DIGESTS, RECEIPTS):
        Secret.objects.get_or_create(name=name, defaults={"sealed": seal(random_bytes(32), name.encode())})
        secret(name)


@cache
def secret(name: str) -> bytes:
    return unseal(Secret.objects.get(name=name).sealed, name.encode())


def keyed_digest(*parts: object) -> str:
    """For finding a value again without storing it. Only this installation can work it out."""
    # `hmac.digest` would release the GIL even for a short value, which is slow among many threads.
    return hmac.new(secret(DIGESTS), _as_json(parts).encode(), "sha256").hexdigest()
