"""Declared variables, and the check of start input against them."""

from decimal import Decimal
from typing import Any, Literal

from engine.protocol.documents.shapes import Identifier, Shape
from engine.protocol.exact import Json
from engine.protocol.suggest import did_you_mean

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, Decimal),
    "integer": (int,),
    "boolean": (bool,),
    "object": (dict,),
    "list": (list,),
}


class Variable(Shape):
    name: Identifier
    type: Literal["string", "number", "integer", "boolean", "object", "list", "any"] = "any"
    required: bool = False
    description: str = ""
    sensitive: bool = False

    def accepts(self, value: Any) -> bool:
        if self.type == "integer" and isinstance(value, Decimal):
            return value == value.to_integral_value()
        return self.type == "any" or type(value) in _TYPES[self.type]


def input_faults(declared: list[Variable], given: Json) -> dict[str, str]:
    """What is wrong with each variable, by name. Variables that are not declared pass."""
    faults = {}
    strays = given.keys() - {variable.name for variable in declared}
    for variable in declared:
        value = given.get(variable.name)
        if value is None and variable.required:
            near = " The input has a similar name: check its spelling." if did_you_mean(variable.name, strays) else ""
            faults[variable.name] = f"'{variable.name}' is required.{near}"
        elif value is not None and not variable.accepts(value):
            faults[variable.name] = f"'{variable.name}' must be of type {variable.type}."
    return faults
