"""Providers take fewer names and less of JSON Schema than MCP allows."""

import hashlib
import re
from collections import Counter
from typing import Any

from pydantic_ai import InlineDefsJsonSchemaTransformer

from engine.protocol import exact
from engine.protocol.exact import Json

MAX_NAME = 64


def aliases(refs: list[str]) -> dict[str, str]:
    """A legal name for each `server/tool`, and never the same one for two."""
    plain = {ref: re.sub(r"[^A-Za-z0-9_-]", "_", ref.replace("/", "__"))[:MAX_NAME] for ref in refs}
    uses = Counter(plain.values())
    return {
        ref: name if uses[name] == 1 else f"{name[: MAX_NAME - 9]}_{hashlib.sha256(ref.encode()).hexdigest()[:8]}"
        for ref, name in plain.items()
    }


def for_provider(schema: Json, *, plain: bool) -> Json:
    """What the model reads. Arguments are still checked against the original.

    `plain` does without $ref and lists of types, which Gemini's OpenAI-compatible endpoint is known to refuse.
    """
    copy: Json = {"type": "object", "properties": {}, **exact.with_floats(schema)}
    return InlineDefsJsonSchemaTransformer(_one_type_each(copy)).walk() if plain else copy


def _one_type_each(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_one_type_each(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    members = {key: _one_type_each(member) for key, member in schema.items()}
    if isinstance(members.get("type"), list):
        return {"anyOf": [{"type": kind} if kind == "null" else members | {"type": kind} for kind in members["type"]]}
    return members
