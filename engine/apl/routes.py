"""An agent's routes: the ways on that it may choose between."""

from typing import Annotated

from pydantic import Field

from engine.apl import expressions
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.shapes import Shape
from engine.protocol.exact import Json


class Route(Shape):
    next: str
    description: Annotated[str, Field(min_length=1, max_length=500)]
    when: expressions.Expression | None = None


def check_schema(schema: Json, check: Checker) -> None:
    properties = schema.get("properties")
    if schema.get("type", "object") != "object":
        check.at("type").error("With routes, the result is an object.", "Set 'type: object'.")
    elif isinstance(properties, dict) and "route" in properties:
        check.at("properties", "route").error("The engine adds 'route' to the schema itself.", "Remove it here.")


def with_route(schema: Json, routes: dict[str, Route]) -> Json:
    meanings = " ".join(f"{name}: {route.description.rstrip('.')}." for name, route in routes.items())
    choice = {"type": "string", "enum": list(routes), "description": f"Choose one. {meanings}"}
    properties, required = {**schema.get("properties", {}), "route": choice}, [*schema.get("required", []), "route"]
    return schema | {"type": "object", "properties": properties, "required": list(dict.fromkeys(required))}
