"""The values that facts hold, and their way in from JSON and out again.

Every value is hashable, and two are equal only if they mean the same: 5 is 5.00, but true is not 1.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property
from typing import Any

from engine.protocol import exact

MAX_SHOWN = 120  # Characters of one value in a proof or a message.

Value = Any  # Of one of the types in KINDS.
Row = tuple[Value, ...]


class Incomputable(Exception):
    """A value cannot be had exactly. The message gives the cause and the remedy."""


class Boolean(Enum):
    FALSE = False
    TRUE = True


class Record(dict[str, Value]):
    """Never changed once built."""

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash


class ContextRecord(Record):
    """A record inside the context. Asking it for what it lacks is unknown, where any other record gives null."""

    def get(self, name: str) -> Value:  # type: ignore[override]
        if (value := super().get(name)) is None:
            raise Incomputable(f"'{name[:80]}' is not given in the context")
        return value


KINDS: dict[type, str] = {
    str: "text",
    int: "number",
    Decimal: "number",
    Fraction: "number",  # Only where there is no finite decimal form.
    Boolean: "boolean",
    datetime: "time",
    timedelta: "duration",
    tuple: "list",
    Record: "record",
    ContextRecord: "record",
    type(None): "null",
}
MICROSECOND = timedelta(microseconds=1)


def from_json(value: Any, record: type[Record] = Record) -> Value:
    kind = type(value)
    if kind is bool:
        return Boolean(value)
    if kind is list:
        return tuple([from_json(item, record) for item in value])
    if kind is dict:
        return record({name: from_json(member, record) for name, member in value.items()})
    if kind not in KINDS:
        raise Incomputable(f"a Python {kind.__name__} is not exact JSON; use text, int or Decimal")
    return value


def to_json(value: Value) -> Any:
    """The value as it leaves the board."""
    match value:
        case Boolean():
            return value.value
        case tuple():
            return [to_json(item) for item in value]
        case Record():
            return {name: to_json(member) for name, member in value.items()}
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case timedelta():
            whole, part = divmod(abs(value) // MICROSECOND, 1_000_000)
            return ("-" if value.days < 0 else "") + f"PT{whole}.{part:06}".rstrip("0").rstrip(".") + "S"
        case Fraction():
            raise Incomputable(f"{show(value)} has no finite decimal form; pass it through round(x, places)")
        case Decimal() if not value:
            return value.copy_abs()
    return value


def plain(value: Value) -> Any:
    """For a reader, who may see a fraction as text."""
    try:
        return to_json(value)
    except Incomputable:
        return show(value)


def as_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Incomputable(
            f"{show(text)} is not a time; write it in ISO 8601, as 2027-01-31 or 2027-01-31T09:00:00Z"
        ) from None


def conform(value: Value, declared: str) -> Value:
    """The value for a field of that type. JSON has no times, so text stands for them; nothing else is converted."""
    kind = KINDS[type(value)]
    if kind == declared:
        return value
    wanted = declared.removesuffix("?")
    if wanted in (kind, "any") or (value is None and wanted != declared):
        return value
    if (wanted, kind) == ("time", "text"):
        return as_time(value)
    if value is None:
        raise Incomputable(f"it is missing or null; give {a_kind(wanted)}, or declare the field as '{wanted}?'")
    raise Incomputable(f"{show(value)} is {a_kind(kind)}; give {a_kind(wanted)}")


def a_kind(kind: str) -> str:
    return {"text": "text", "null": "null", "any": "any value", "boolean": "true or false"}.get(kind, f"a {kind}")


def show(value: Value, length: int = MAX_SHOWN) -> str:
    """The value for a reader, much as a rule would write it."""
    return clipped(_written(value, length), length)


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _written(value: Value, length: int) -> str:
    # Only the start is shown, so only the start of a large value is walked.
    match value:
        case str():
            return exact.readable(value[:length])
        case Decimal():
            return f"{to_json(value):f}"
        case int() | Fraction():
            return str(value)
        case tuple():
            return f"[{_joined((_written(item, length) for item in value), length)}]"
        case Record():
            members = (f"{exact.readable(name)}: {_written(member, length)}" for name, member in value.items())
            return f"{{{_joined(members, length)}}}"
        case datetime() | timedelta():
            return str(to_json(value))
    return exact.dumps(to_json(value))


def _joined(parts: Iterable[str], length: int) -> str:
    text = ""
    for part in parts:
        text += f", {part}" if text else part
        if len(text) > length:
            break
    return text


def show_atom(name: str, fields: dict[str, Value], length: int = MAX_SHOWN) -> str:
    return f"{name}({', '.join(f'{field}: {show(value, length)}' for field, value in fields.items())})"


def identity(value: Value) -> str:
    """Text that is the same for equal values however they were written: 100 and 100.00 have one."""
    match value:
        case int() | Decimal() | Fraction():
            return str(Fraction(value))
        case tuple():
            return f"[{','.join(map(identity, value))}]"
        case Record():
            return f"{{{','.join(f'{exact.dumps(name)}:{identity(value[name])}' for name in sorted(value))}}}"
    return exact.dumps(to_json(value))
