"""A JSON Schema of process documents for editors, made from the same classes that check them."""

from functools import cache

from pydantic.json_schema import models_json_schema

from engine.apl.nodes import NODE_TYPES
from engine.apl.process import Outline
from engine.protocol.documents.shapes import Shape
from engine.protocol.exact import Json


@cache
def process_schema() -> Json:
    kinds: list[type[Shape]] = [Outline, *dict.fromkeys(NODE_TYPES.values())]
    definitions: Json = models_json_schema([(kind, "validation") for kind in kinds])[1]["$defs"]
    for definition in definitions.values():
        definition["additionalProperties"] = False
        for field in definition["properties"].values():
            field.pop("default", None)
    definitions["HumanInput"]["properties"] |= {"formId": {"type": "string"}, "slaHours": {"type": "number"}}
    # By `if`, not `oneOf`, so that an editor complains about the one type that was meant.
    by_type = [
        {
            "if": {"required": ["type"], "properties": {"type": {"const": name}}},
            "then": {"$ref": f"#/$defs/{kind.__name__}"},
        }
        for name, kind in NODE_TYPES.items()
    ]
    node = {"type": "object", "required": ["id", "type"], "properties": {"type": {"enum": list(NODE_TYPES)}}}
    definitions["Flow"]["properties"]["nodes"]["items"] = node | {"allOf": by_type}
    outline = definitions.pop("Outline") | {"title": "APL process", "description": "A process in abada.io/v1."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **outline, "$defs": definitions}
