"""AES-GCM. The context is authenticated too, so sealed bytes cannot be moved to another row."""

import base64
import binascii
import json
import os
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.utils.crypto import salted_hmac

from engine.protocol.config import BadSetting

_NONCE = 12


@cache
def _installation_key() -> AESGCM:
    try:
        key = base64.b64decode(settings.ENCRYPTION_KEY, validate=True)
    except binascii.Error:
        key = b""
    if len(key) != 32:
        raise BadSetting("RULITH_ENCRYPTION_KEY must be 32 bytes in base64. Unset it, and `rulith up` makes one.")
    return AESGCM(key)


def keyed_digest(*parts: object) -> str:
    """For finding a value again without storing it. Only this installation can work it out."""
    _installation_key()  # Refuses a key that is missing or malformed.
    return salted_hmac(
        __name__, json.dumps(parts, default=str), settings.ENCRYPTION_KEY, algorithm="sha256"
    ).hexdigest()


def seal(plain: bytes, context: bytes, key: AESGCM | None = None) -> bytes:
    nonce = os.urandom(_NONCE)
    return nonce + (key or _installation_key()).encrypt(nonce, plain, context)


def unseal(sealed: bytes | memoryview, context: bytes, key: AESGCM | None = None) -> bytes:
    try:
        return (key or _installation_key()).decrypt(sealed[:_NONCE], sealed[_NONCE:], context)
    except InvalidTag:
        raise BadSetting(
            "The database was encrypted under another key. Restore its keys.json or its RULITH_ENCRYPTION_KEY."
        ) from None
