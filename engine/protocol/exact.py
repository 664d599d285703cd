"""JSON that keeps every digit: fractions are `Decimal`, integers have no 53-bit ceiling.

Output is ASCII, so NUL and lone surrogates survive as escapes.
"""

import hashlib
import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import orjson
import simplejson

MAX_BYTES = 10 << 20
MAX_DEPTH = 64
MAX_DIGITS = 400

Json = dict[str, Any]
NUMBERS = (int, Decimal)  # Test with `type(value) in NUMBERS`, since a bool is an int.

_UNSAFE_CHARACTERS = re.compile("[\x00\ud800-\udfff]")
_NEGATIVE_EXPONENT = re.compile(rb"e-\d+(?:[,\]}]|$)")
_ORJSON_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep; flatten it"


class InvalidJson(ValueError):
    pass


def _as_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if isinstance(value, UUID):
        return str(value)
    raise TypeError(f"A {type(value).__name__} is not JSON")


_compact = simplejson.JSONEncoder(separators=(",", ":"), default=_as_text)
_sorted = simplejson.JSONEncoder(separators=(",", ":"), default=_as_text, sort_keys=True, ensure_ascii=False)
_trusted = simplejson.JSONDecoder(parse_float=Decimal)


def dumps(value: Any) -> str:
    return _compact.encode(value)


def readable(value: Any, indent: int | None = None) -> str:
    """JSON for a person or a model, with letters left as letters."""
    text = simplejson.dumps(value, indent=indent, ensure_ascii=False, default=_as_text)
    return _UNSAFE_CHARACTERS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def canonical(value: Any) -> bytes:
    """Key-sorted and compact. RFC 8785 would round large integers, so this is our own form.

    Stored digests and signatures rest on these bytes. `_sorted` defines them, and orjson is used wherever it writes
    the same: it refuses integers above 64 bits and half a surrogate pair, and spells a float's exponent differently.
    """
    with suppress(orjson.JSONEncodeError):
        text = orjson.dumps(value, _as_fragment, _ORJSON_OPTIONS)
        if not (b"e+" in text or b"0.0000" in text or _NEGATIVE_EXPONENT.search(text)):
            return text
    return _sorted.encode(value).encode(errors="surrogatepass")


def _as_fragment(value: object) -> object:
    return orjson.Fragment(str(value)) if isinstance(value, Decimal) and value.is_finite() else _as_text(value)


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def by_value(value: Any, *, keep_nulls: bool) -> Any:
    """20, 20.0 and 20.00 are one amount. Models also pad their calls with nulls, in some turns and not in others."""
    if isinstance(value, dict):
        members = ((name, member) for name, member in value.items() if keep_nulls or member is not None)
        return {name: by_value(member, keep_nulls=keep_nulls) for name, member in members}
    if isinstance(value, list):
        return [by_value(member, keep_nulls=keep_nulls) for member in value]
    if isinstance(value, Decimal):
        digits = f"{value:f}"
        return Decimal(digits.rstrip("0").rstrip(".") if "." in digits else digits)
    return value


def meaning(arguments: Any) -> str:
    """A digest that is the same for arguments which differ only in key order, nulls and how numbers are written."""
    return digest(by_value(arguments, keep_nulls=False))


def loads(text: str | bytes) -> Any:
    """Read JSON that Rulith wrote itself. Anything from outside goes through `parse`."""
    return _trusted.decode(text if isinstance(text, str) else text.decode())


def parse(source: str | bytes, depth: int = MAX_DEPTH) -> Any:
    """Read JSON from outside, refusing what is ambiguous or too large to work with."""
    try:
        text = source if isinstance(source, str) else source.decode("utf-8-sig")
        value = _untrusted.decode(text)
    except UnicodeDecodeError as error:
        raise InvalidJson(f"byte {error.start} is not UTF-8; save or send the JSON as UTF-8") from None
    except simplejson.JSONDecodeError as error:
        cause = error.msg.replace("%r", "").removesuffix(" at").strip()
        raise InvalidJson(f"line {error.lineno}, column {error.colno}: {cause}") from None
    except RecursionError:
        raise InvalidJson(_TOO_DEEP) from None
    _check_depth(value, depth)
    return value


def json_or_text(text: str) -> Any:
    """For a tool's answer, which is often JSON and as often prose."""
    try:
        return parse(text)
    except InvalidJson:
        return text


def number(text: str) -> Decimal:
    exponent = text.lower().partition("e")[2]
    if len(text) > MAX_DIGITS or abs(int(exponent or 0)) > MAX_DIGITS:
        raise InvalidJson(f"the number {text[:20]} has more than {MAX_DIGITS} digits; write it as text")
    return Decimal(text)


def _integer(text: str) -> int:
    return int(number(text))


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    members: Json = {}
    for key, value in pairs:
        if key in members:
            raise InvalidJson(f"the key {dumps(key[:100])} appears twice in one object; keep one")
        members[key] = value
    return members


_untrusted = simplejson.JSONDecoder(parse_float=number, parse_int=_integer, object_pairs_hook=_without_duplicates)


def _check_depth(value: Any, depth: int) -> None:
    level = [value]
    for _ in range(depth + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return
        level = [child for each in containers for child in (each.values() if isinstance(each, dict) else each)]
    raise InvalidJson(_TOO_DEEP)


def as_key(value: Any) -> str | None:
    """Text or a number as a correlation or business key, so that 17 and "17" are one key."""
    return (str(value).strip() or None) if isinstance(value, str) or type(value) in NUMBERS else None


def whole_number(text: str, digits: int = 9) -> int | None:
    """From an address, a header or a form. None if it is anything else."""
    return int(text) if text.isascii() and text.isdecimal() and len(text) <= digits else None


def printable(text: str) -> str:
    """A copy for readers that cannot hold NUL or half a surrogate pair: pages, CEL, providers."""
    return _UNSAFE_CHARACTERS.sub("\ufffd", text)


def with_floats(value: Any) -> Any:
    """A lossy copy for libraries that know nothing of `Decimal`. Never store it."""
    if isinstance(value, dict):
        return {printable(key): with_floats(member) for key, member in value.items()}
    if isinstance(value, list):
        return [with_floats(member) for member in value]
    if isinstance(value, str):
        return printable(value)
    return float(value) if isinstance(value, Decimal) else value
