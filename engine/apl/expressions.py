"""CEL expressions. They compute on converted copies; what they only pass along keeps its digits."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any

from cel_expr_python import cel
from pydantic import AfterValidator, BeforeValidator

from engine.apl.doubles import Doubles, Inexact
from engine.protocol import exact
from engine.protocol.documents.shapes import IDENTIFIER, Misshapen

MAX_LENGTH = 4096
PATH = re.compile(rf"{IDENTIFIER}(\.{IDENTIFIER})*")

_OPERATORS = {"and": "&&", "or": "||", "eq": "==", "ne": "!="}
_QUOTED_OR_OPERATOR = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(?<![\w.])(and|or|eq|ne)\b""")
_COMPLAINT = re.compile(r"ERROR: <input>:-?\d+:-?\d+: (.*?)(?: \(in container ''\)| \[[A-Z_]+\])?$", re.MULTILINE)
_UNDECLARED = re.compile(r"undeclared reference to '\.?(\w+)")
_LITERALS = ("true", "false", "null")
_environment = cel.NewEnv()


class EvaluationFailed(Exception):
    pass


def _unwrapped(source: str) -> str:
    text = source.strip()
    for opening, closing in (("<![CDATA[", "]]>"), ("${", "}")):
        if text.startswith(opening) and text.endswith(closing):
            text = text[len(opening) : -len(closing)].strip()
    return text


def _normalise(source: str) -> str:
    return _QUOTED_OR_OPERATOR.sub(lambda found: found[1] or _OPERATORS[found[2]], _unwrapped(source))


def _path(source: str) -> list[str] | None:
    """A plain path never reaches CEL, which reserves words such as `package` and `in`."""
    text = _unwrapped(source)
    return text.split(".") if PATH.fullmatch(text) and text not in _LITERALS else None


@lru_cache(maxsize=4096)
def variables_read(source: str) -> frozenset[str]:
    """The variables that an expression names. Raises `Misshapen` if it is not valid CEL."""
    if len(source) > MAX_LENGTH:
        raise Misshapen(f"is longer than {MAX_LENGTH} characters", "Split it over several rules.")
    if path := _path(source):
        return frozenset(path[:1])
    text = _normalise(source)
    try:
        # With nothing declared, the checker lists each name as undeclared: the only way to get them.
        _environment.compile(text)
    except RuntimeError as error:
        complaints = _COMPLAINT.findall(str(error)) or ["it is nested too deeply"]
        names = set()
        for complaint in complaints:
            name = _UNDECLARED.match(complaint)
            if not name or re.search(rf"\b{name[1]}\s*\(", text):
                cause = f"there is no function {name[1]}()" if name else complaint
                remedy = "Write CEL, such as order.total > 100 && order.country == 'FR'."
                raise Misshapen(f"is not a valid expression: {cause}", remedy) from None
            names.add(name[1])
        return frozenset(names)
    return frozenset()


def _checked(source: str) -> str:
    if source.strip():
        variables_read(source)
    return source


def _literal_as_source(value: Any) -> Any:
    return exact.dumps(value) if isinstance(value, bool | int | Decimal) else "" if value is None else value


def _not_blank(source: str) -> str:
    if not source.strip():
        raise Misshapen("is blank", "Write an expression, such as order.total > 100.")
    return source


OptionalExpression = Annotated[
    str, BeforeValidator(_literal_as_source, json_schema_input_type=str | float | bool | None), AfterValidator(_checked)
]
Expression = Annotated[OptionalExpression, AfterValidator(_not_blank)]


@lru_cache(maxsize=4096)
def _compile(source: str) -> tuple[cel.Expression, frozenset[str]]:
    text = _normalise(source)
    return _environment.compile(text, disable_check=True), frozenset(re.findall(IDENTIFIER, text))


def evaluate(source: str, variables: exact.Json) -> Any:
    if path := _path(source):
        return _follow(path, variables)
    try:
        program, words = _compile(source)
        doubles = Doubles({name: variables[name] for name in words & variables.keys()}, integer_bits=63)
        result = program.eval(data=doubles.copy)
        if result.type() == cel.Type.ERROR:
            raise EvaluationFailed(_plain_words(str(result.plain_value())))
        return doubles.restore(result.plain_value())
    except (RuntimeError, Inexact) as error:
        raise EvaluationFailed(str(error)) from None


def value_of(source: str, variables: exact.Json) -> Any:
    """A plain path that leads nowhere is null. Any other expression that fails is a failure."""
    try:
        return evaluate(source, variables)
    except EvaluationFailed as failure:
        if _path(source):
            return None
        raise EvaluationFailed(f"The expression {_normalise(source)} failed: {failure}.") from None


def holds(source: str, variables: exact.Json) -> bool:
    """A condition is true or false; anything else is a failure, never the default branch."""
    try:
        result = evaluate(source, variables)
        if not isinstance(result, bool):
            raise EvaluationFailed("its result is not true or false")
    except EvaluationFailed as failure:
        raise EvaluationFailed(f"The condition {_normalise(source)} failed: {failure}.") from None
    return result


def value_or_null(source: str, variables: exact.Json) -> Any:
    try:
        return evaluate(source, variables)
    except EvaluationFailed:
        return None


def _follow(path: list[str], value: Any) -> Any:
    for depth, key in enumerate(path, 1):
        if not isinstance(value, dict) or key not in value:
            raise EvaluationFailed(f"there is no variable {'.'.join(path[:depth])}")
        value = value[key]
    return value


def _plain_words(message: str) -> str:
    if missing := re.search(r'No value with name "(\w+)"', message):
        return f"there is no variable {missing[1]}"
    return re.sub(r"^[A-Z_]+: ", "", message)
