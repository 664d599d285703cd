"""JSON Schema over exact values, for output contracts and tool arguments."""

from decimal import Decimal, localcontext
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from engine.protocol.exact import MAX_DIGITS, Json


def _is_integer(_checker: object, value: object) -> bool:
    return type(value) is int or (isinstance(value, Decimal) and value == value.to_integral_value())


_ExactValidator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", _is_integer)
)


def violation(schema: Json, value: Any) -> ValidationError | None:
    """The most telling way in which `value` breaks `schema`, if it does."""
    # An empty registry, because the default one would fetch a remote $ref over the network.
    validator = validators.validator_for(schema, default=Draft202012Validator)
    exact = _ExactValidator if validator is Draft202012Validator else validator
    try:
        with localcontext(prec=4 * MAX_DIGITS):  # multipleOf divides, and must not run out of digits.
            found: ValidationError | None = best_match(exact(schema, registry=Registry()).iter_errors(value))
    except (Unresolvable, RecursionError):
        return ValidationError("the schema has a $ref that leads nowhere", validator="$ref")
    return found


def schema_fault(schema: Json) -> ValidationError | None:
    """Why `schema` is not a JSON Schema 2020-12, if it is not."""
    found: ValidationError | None = best_match(
        Draft202012Validator(
            Draft202012Validator.META_SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER
        ).iter_errors(schema)
    )
    return found
