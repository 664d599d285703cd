"""Signed webhooks, in and out, as the Standard Webhooks specification has them."""

import base64
import hmac
import secrets
from collections.abc import Mapping
from datetime import datetime

from engine.protocol.errors import Unauthenticated

TOLERANCE_SECONDS = 300
_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def _signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    key, signed = base64.b64decode(secret.removeprefix(_PREFIX)), f"{message_id}.{timestamp}.".encode() + body
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


def headers(secret: str, message_id: str, now: datetime, body: bytes) -> dict[str, str]:
    timestamp = str(int(now.timestamp()))
    signature = _signature(secret, message_id, timestamp, body)
    return {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": signature}


def verify(secret: str, given: Mapping[str, str], now: datetime, body: bytes) -> str:
    """Returns the message's id, which is the same when a sender tries again."""
    message_id, timestamp, offered = (given.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
    if not (message_id and timestamp.isascii() and timestamp.isdecimal() and len(timestamp) < 12 and offered):
        raise Unauthenticated("Send the headers webhook-id, webhook-timestamp (in seconds) and webhook-signature.")
    expected = _signature(secret, message_id, timestamp, body).encode()
    if not any(hmac.compare_digest(expected, each.encode()) for each in offered.split()):
        raise Unauthenticated("The signature does not fit. Sign 'ID.TIMESTAMP.BODY' with this webhook's secret.")
    if abs(now.timestamp() - int(timestamp)) > TOLERANCE_SECONDS:
        raise Unauthenticated(
            "webhook-timestamp is more than five minutes from now. Sign it again, and check the clock."
        )
    return message_id
