"""Values as YAML that a person would have written."""

import re
from decimal import Decimal
from textwrap import indent
from typing import Any

from engine.protocol import exact
from engine.protocol.exact import Json


def quoted(text: str) -> str:
    """In quotation marks only where it might be read as anything but this text."""
    is_plain = re.fullmatch(r"[A-Za-z_][\w ./-]*(?<! )|https?://[\w.:/-]*[\w/]", text, re.ASCII)
    is_a_word = text.lower() in ("true", "false", "null", "yes", "no", "on", "off", "y", "n")
    if is_plain and not is_a_word:
        return text
    if not text.isprintable():
        return exact.dumps(text)
    is_rule = ('"' in text or ": " in text) and "'" not in text  # Single quotes spare it the backslashes.
    return f"'{text}'" if is_rule else exact.readable(text)


def inline(value: Any) -> str:
    match value:
        case dict() if value:
            return "{ " + ", ".join(f"{quoted(name)}: {inline(each)}" for name, each in value.items()) + " }"
        case list():
            return f"[{', '.join(map(inline, value))}]"
        case str():
            return quoted(value)
        case Decimal():
            return f"{value:f}"
    return exact.dumps(value)


def fields(mapping: Json) -> str:
    """One field a line. A field that holds only mappings gives each of them lines of its own."""
    return "\n".join(
        f"{quoted(name)}:\n{indent(_written(value), '  ')}" if _is_nested(value) else f"{quoted(name)}: {inline(value)}"
        for name, value in mapping.items()
    )


def _is_nested(value: Any) -> bool:
    members = list(value.values()) if isinstance(value, dict) else value
    return isinstance(members, list) and bool(members) and all(isinstance(each, dict) for each in members)


def _written(value: Any) -> str:
    if not _is_nested(value):
        return inline(value)
    if isinstance(value, dict):
        return fields(value)
    return "\n".join(f"- {indent(fields(item), '  ').lstrip()}" for item in value)
