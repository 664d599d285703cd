"""Opaque values that a vendor attaches to a turn of tool calls and wants to see again."""

import base64
import hashlib


class Seals:
    """Remembers which turns this server made, to tell a lost seal from another vendor's turn.

    A turn is known by its number and the id of its first call, so a script that fixes its ids
    must not share them with another vendor's script.
    """

    def __init__(self, vendor):
        self._vendor = vendor
        self._issued = set()

    def issue(self, turn, call_id):
        seal = self._seal(turn, call_id)
        self._issued.add(seal)
        return seal

    def owed(self, turn, call_id):
        """The seal that this turn must carry, or None if the turn was made elsewhere."""
        seal = self._seal(turn, call_id)
        return seal if seal in self._issued else None

    def genuine(self, seal, turn, call_id):
        """A seal outlives its server, and survives a client that renames calls."""
        return seal in self._issued or seal == self._seal(turn, call_id)

    def _seal(self, turn, call_id):
        digest = hashlib.sha256(f"{self._vendor} {turn} {call_id}".encode()).digest()
        return base64.b64encode(digest).decode()
