"""CEL and JavaScript compute on doubles. This hands them a copy, and gives numbers their digits back."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from engine.protocol import exact


class Inexact(Exception):
    pass


class Doubles:
    def __init__(self, values: exact.Json, integer_bits: int) -> None:
        self.integer_bits = integer_bits
        self.doubles: dict[int | Decimal, float] = {}
        # Numbers that differ only beyond a double's digits, such as long ids, get neighbouring doubles.
        # So they stay unequal and in order, and each can be found again.
        last = -math.inf
        for number in sorted(set(self._inexact(values))):
            last = self.doubles[number] = max(float(Decimal(number)), math.nextafter(last, math.inf))
        self.originals = {double: number for number, double in self.doubles.items()}
        self.copy: exact.Json = self._copy(values)

    def _needs_double(self, value: Any) -> bool:
        return isinstance(value, Decimal) or (isinstance(value, int) and value.bit_length() > self.integer_bits)

    def _inexact(self, value: Any) -> Iterator[int | Decimal]:
        if isinstance(value, dict | list):
            for member in value.values() if isinstance(value, dict) else value:
                yield from self._inexact(member)
        elif self._needs_double(value):
            yield value

    def _copy(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {exact.printable(key): self._copy(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self._copy(member) for member in value]
        if self._needs_double(value):
            return self.doubles[value]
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
        if type(before) in exact.NUMBERS and self.doubles.get(before, before) == float(value):
            return before
        if isinstance(value, int) and value.bit_length() <= self.integer_bits:
            return value
        if not math.isfinite(value):
            raise Inexact("its result is a number that cannot be kept exactly")
        return self.originals.get(float(value), value if isinstance(value, int) else Decimal(repr(value)))
