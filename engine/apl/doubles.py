"""CEL and JavaScript compute on doubles. This hands them a copy, and gives numbers their digits back."""

import math
from decimal import Decimal
from typing import Any

from engine.protocol import exact


class Inexact(Exception):
    pass


class Doubles:
    def __init__(self, integer_bits: int) -> None:
        self.integer_bits = integer_bits
        self.originals: dict[float, Any] = {}

    def copy(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {exact.printable(key): self.copy(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.copy(member) for member in value]
        if isinstance(value, Decimal) or (isinstance(value, int) and value.bit_length() > self.integer_bits):
            double = float(Decimal(value))
            # Two numbers that differ only beyond a double's digits cannot be told apart afterwards.
            self.originals[double] = value if self.originals.get(double, value) == value else None
            return double
        return exact.printable(value) if isinstance(value, str) else value  # CEL would cut text at NUL.

    def restore(self, value: Any, before: Any = None) -> Any:
        """`before` is what stood in the same place, and is kept wherever it has not changed."""
        if isinstance(value, dict):
            old = {exact.printable(key): member for key, member in before.items()} if isinstance(before, dict) else {}
            return {str(key): self.restore(member, old.get(key)) for key, member in value.items()}
        if isinstance(value, list):
            olds = before if isinstance(before, list) else []
            return [self.restore(member, olds[at] if at < len(olds) else None) for at, member in enumerate(value)]
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return before if isinstance(before, str) and exact.printable(before) == value else value
        if not isinstance(value, int | float):
            raise Inexact("its result is not a JSON value; make it a string")
        return self._number(value, before)

    def _number(self, value: int | float, before: Any) -> Any:
        if type(before) in (int, Decimal) and float(Decimal(before)) == float(value):
            return before
        if isinstance(value, int) and value.bit_length() <= self.integer_bits:
            return value
        original = self.originals.get(float(value), value if isinstance(value, int) else Decimal(repr(value)))
        if not math.isfinite(value) or original is None:
            raise Inexact("its result is a number that cannot be kept exactly")
        return original
