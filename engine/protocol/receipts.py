"""The receipt format: a hash chain of entries, signed with Ed25519. docs/receipts.md describes it.

An entry holds names, times and the salted digest of its content. The content itself stands beside the chain, so
it can be withheld or erased while the chain still verifies.
"""

import hashlib
from functools import reduce
from itertools import accumulate
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from engine.protocol import exact
from engine.protocol.errors import Refused
from engine.protocol.exact import Json

FORMAT = "rulith.receipt/v1"
_BESIDE = ("hash", "content", "salt")
_PARTS = {
    "format": str,
    "count": int,
    "head": str,
    "signature": str,
    "disclosed": list,
    "exportSignature": str,
    "entries": list,
}


class Broken(Refused):
    pass


def commitment(salt: str, content: Any) -> str:
    return exact.digest([salt, content])


def line(entry: Json) -> bytes:
    """The part of an entry that is chained."""
    return exact.canonical({name: value for name, value in entry.items() if name not in _BESIDE})


def _link(previous: str, line: bytes) -> str:
    return hashlib.sha256(previous.encode() + line).hexdigest()


def chain_of(lines: list[bytes]) -> list[Json]:
    hashes = list(accumulate(lines, _link, initial=""))[1:]
    return [exact.loads(each) | {"hash": link} for each, link in zip(lines, hashes, strict=True)]


def _signed(count: int, head: str, *more: Any) -> bytes:
    return exact.canonical([FORMAT, count, head, *more])


def sign(key: Ed25519PrivateKey, lines: list[bytes]) -> str:
    return key.sign(_signed(len(lines), reduce(_link, lines, ""))).hex()


def export(key: Ed25519PrivateKey, chain: list[Json], signature: str) -> Json:
    """A second signature says which entries came with their content, so that nobody can take some out unseen."""
    count, head = len(chain), chain[-1]["hash"]
    disclosed = [number for number, entry in enumerate(chain, 1) if "content" in entry]
    signed = {"count": count, "head": head, "signature": signature, "disclosed": disclosed}
    return {
        "format": FORMAT,
        **signed,
        "exportSignature": key.sign(_signed(count, head, disclosed)).hex(),
        "entries": chain,
    }


def check(receipt: Any, key: Ed25519PublicKey) -> list[Json]:
    """Its entries, or `Broken` with the place."""
    if not isinstance(receipt, dict) or receipt.get("format") != FORMAT:
        raise Broken(f"This is not a receipt in the format {FORMAT}.")
    for name in sorted({*_PARTS, *receipt}):
        if type(receipt.get(name)) is not _PARTS.get(name):
            raise Broken(f"The receipt's '{name[:80]}' is missing, changed or added.")
    count, head, entries = receipt["count"], receipt["head"], receipt["entries"]
    try:
        key.verify(bytes.fromhex(receipt["signature"]), _signed(count, head))
        key.verify(bytes.fromhex(receipt["exportSignature"]), _signed(count, head, receipt["disclosed"]))
    except (InvalidSignature, ValueError):
        raise Broken(
            "The signature does not match. The receipt's head was changed, or another key signed it."
        ) from None
    previous, disclosed = "", set(receipt["disclosed"])
    for number, entry in enumerate(entries, 1):
        if (
            number > count
            or not isinstance(entry, dict)
            or entry.get("hash") != (previous := _link(previous, line(entry)))
        ):
            raise Broken(
                f"Entry {number} is not as it was signed: it was changed, added or moved, or the one before it dropped."
            )
        if not _has_its_content(entry, number in disclosed):
            raise Broken(f"Entry {number} does not have the content that was signed.")
    if len(entries) < count:
        raise Broken(f"Entry {len(entries) + 1} is missing: {count} were signed.")
    if previous != head:
        raise Broken(f"Entry {count} does not end the chain that was signed: the chain was written anew.")
    return list(entries)


def _has_its_content(entry: Json, disclosed: bool) -> bool:
    if not disclosed:
        return not entry.keys() & {"content", "salt"}
    return {"content", "salt"} <= entry.keys() and commitment(entry["salt"], entry["content"]) == entry.get("digest")
