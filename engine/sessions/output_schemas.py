"""Clients refuse a result that does not fit the output schema that they were shown, so it must admit our notices."""

from typing import Any

from engine.protocol.exact import Json
from engine.sessions.answers import NOTICE_SCHEMA

_DEFINITIONS = ("$defs", "definitions")


def widened(schema: Json) -> Json:
    at_root = {name: schema[name] for name in ("$schema", "$id", *_DEFINITIONS) if name in schema}
    own = {name: part for name, part in schema.items() if name not in at_root}
    wide: Json = _with_moved_refs(at_root | {"anyOf": [own]})
    kind = {"type": "object"} if schema.get("type") == "object" else {}  # The older protocol insists on it.
    return kind | wide | {"anyOf": [*wide["anyOf"], NOTICE_SCHEMA]}


def _with_moved_refs(part: Any) -> Any:
    """What stood at the root now stands at the first place of `anyOf`."""
    if isinstance(part, list):
        return [_with_moved_refs(each) for each in part]
    if not isinstance(part, dict):
        return part
    moved = {name: _with_moved_refs(each) for name, each in part.items()}
    match ref.split("/") if isinstance(ref := part.get("$ref"), str) else []:
        case ["#", *path] if not (path and path[0] in _DEFINITIONS):
            moved["$ref"] = "/".join(["#/anyOf/0", *path])
    return moved
