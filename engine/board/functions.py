"""Operators and functions. One table of signatures serves both the checker and the evaluator."""

import math
import operator
import re
from collections.abc import Callable
from datetime import timedelta
from decimal import Context, Decimal, DecimalException, Inexact, Overflow, Subnormal
from fractions import Fraction
from functools import cache
from itertools import product
from typing import NamedTuple

from engine.board.values import (
    KINDS,
    MICROSECOND,
    Boolean,
    Incomputable,
    Row,
    Value,
    a_kind,
    as_time,
    show,
)
from engine.protocol.exact import MAX_DEPTH, MAX_DIGITS

MAX_BUILT = 10_000  # Characters in a text, or values in a list, that a rule builds.

Function = Callable[..., Value]
Number = int | Decimal | Fraction

_EXACT = Context(prec=MAX_DIGITS, Emax=MAX_DIGITS - 1, Emin=-MAX_DIGITS, traps=[Inexact, Overflow, Subnormal])
_CEILING = 10**MAX_DIGITS
_TOO_LONG = f"the result passes the limit of {MAX_DIGITS} digits; round earlier, or stop the rule that grows it"
_BOOLEANS = (Boolean.FALSE, Boolean.TRUE)
_ORDERED = ("number", "text", "time", "duration")


class Signature(NamedTuple):
    takes: tuple[str, ...]
    gives: str
    compute: Function


def _simplest(number: Fraction) -> Number:
    if abs(number.numerator) >= _CEILING or number.denominator >= _CEILING:
        raise Incomputable(_TOO_LONG)
    if number.denominator == 1:
        return number.numerator
    is_finite = pow(10, number.denominator.bit_length(), number.denominator) == 0
    return _EXACT.divide(number.numerator, number.denominator) if is_finite else number


def _arithmetic(plain: Function, decimal: Function) -> Function:
    def compute(left: Number, right: Number) -> Value:
        if type(left) is int and type(right) is int:
            if abs(result := plain(left, right)) >= _CEILING:
                raise Incomputable(_TOO_LONG)
            return result
        if type(left) is Fraction or type(right) is Fraction:
            return _simplest(plain(Fraction(left), Fraction(right)))
        return decimal(left, right)

    return compute


def _divide(left: Number, right: Number) -> Number:
    if not right:
        raise Incomputable(f"{show(left)} is divided by zero; add a condition that the divisor != 0")
    return _simplest(Fraction(left) / Fraction(right))


def _whole(number: Number, what: str) -> int:
    if number != int(number):
        raise Incomputable(f"{what} must be whole, and {show(number)} is not; round it first")
    return int(number)


def _round(number: Number, places: Number = 0) -> Number:
    digits = _whole(places, "the number of places")
    if abs(digits) > MAX_DIGITS:
        raise Incomputable(_TOO_LONG)
    units = math.floor(abs(Fraction(number)) * Fraction(10) ** digits + Fraction(1, 2)) * (-1 if number < 0 else 1)
    return _EXACT.scaleb(units, -digits) if digits > 0 else _simplest(Fraction(units * 10**-digits))


def _negated(number: Number) -> Value:
    return _EXACT.minus(number) if isinstance(number, Decimal) else -number


def _times(span: timedelta, factor: Number) -> timedelta:
    return MICROSECOND * _whole(span // MICROSECOND * Fraction(factor), "a duration's number of microseconds")


def _number(text: str) -> Number:
    if not re.fullmatch(r"[-+]?[0-9]+(\.[0-9]+)?", text.strip()):
        raise Incomputable(f"{show(text)} is not a number; only digits, a sign and a decimal point are read")
    return _EXACT.create_decimal(text.strip())


def _check_length(length: int) -> None:
    if length > MAX_BUILT:
        raise Incomputable(f"the text passes the limit of {MAX_BUILT:,} characters; stop the rule that grows it")


def _concat(left: str, right: str) -> str:
    _check_length(len(left) + len(right))
    return left + right


def _replace(text: str, old: str, new: str) -> str:
    _check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _item(items: Row, position: Number) -> Value:
    index = _whole(position, "a position in a list")
    return items[index] if -len(items) <= index < len(items) else None


def build_list(*items: Value) -> Row:
    level, size = [items], 0
    for _ in range(MAX_DEPTH):
        size += sum(map(len, level))
        if size > MAX_BUILT:
            break
        if not (level := [item for each in level for item in each if type(item) is tuple]):
            return items
    raise Incomputable(
        f"the list passes the limit of {MAX_BUILT:,} values or {MAX_DEPTH} levels; stop the rule that grows it"
    )


def _on(takes: str, gives: str, compute: Function) -> list[Signature]:
    return [Signature(tuple(takes.split()), gives, compute)]


def _test(takes: str, holds: Function) -> list[Signature]:
    return _on(takes, "boolean", lambda *values: _BOOLEANS[holds(*values)])


def _comparison(holds: Function) -> list[Signature]:
    return [each for kind in _ORDERED for each in _test(f"{kind} {kind}", holds)]


def _extreme(pick: Function) -> list[Signature]:
    return [Signature((kind, kind), kind, pick) for kind in _ORDERED]


def _span(unit: timedelta) -> list[Signature]:
    return _on("number", "duration", lambda count: _times(unit, count))


SIGNATURES: dict[str, list[Signature]] = {
    "+": _on("number number", "number", _arithmetic(operator.add, _EXACT.add))
    + _on("time duration", "time", operator.add)
    + _on("duration time", "time", operator.add)
    + _on("duration duration", "duration", operator.add),
    "-": _on("number number", "number", _arithmetic(operator.sub, _EXACT.subtract))
    + _on("time time", "duration", operator.sub)
    + _on("time duration", "time", operator.sub)
    + _on("duration duration", "duration", operator.sub)
    + _on("number", "number", _negated)
    + _on("duration", "duration", operator.neg),
    "*": _on("number number", "number", _arithmetic(operator.mul, _EXACT.multiply))
    + _on("duration number", "duration", _times)
    + _on("number duration", "duration", lambda factor, span: _times(span, factor)),
    "/": _on("number number", "number", _divide)
    + _on("duration duration", "number", lambda left, right: _divide(left // MICROSECOND, right // MICROSECOND)),
    "==": _test("any any", operator.eq),
    "!=": _test("any any", operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "in": _test("any list", lambda item, items: item in items)
    + _test("any record", lambda item, record: item in record.values()),
    "not": _test("boolean", lambda value: value is Boolean.FALSE),
    "[]": _on("record text", "any", lambda record, name: record.get(name))
    + _on("list number", "any", _item)
    + _on("null any", "any", lambda *_: None),
    "round": _on("number number", "number", _round) + _on("number", "number", _round),
    "floor": _on("number", "number", math.floor),
    "ceil": _on("number", "number", math.ceil),
    "abs": _on("number", "number", lambda number: _negated(number) if number < 0 else number)
    + _on("duration", "duration", abs),
    "min": _extreme(min),
    "max": _extreme(max),
    "len": _on("list", "number", len) + _on("text", "number", len) + _on("record", "number", len),
    "lower": _on("text", "text", str.lower),
    "upper": _on("text", "text", str.upper),
    "trim": _on("text", "text", str.strip),
    "concat": _on("text text", "text", _concat),
    "replace": _on("text text text", "text", _replace),
    "starts_with": _test("text text", str.startswith),
    "ends_with": _test("text text", str.endswith),
    "contains": _test("text text", operator.contains) + _test("list any", operator.contains),
    "type": _on("any", "text", lambda value: KINDS[type(value)]),
    "default": _on("any any", "any", lambda value, fallback: fallback if value is None else value),
    "number": _on("text", "number", _number) + _on("number", "number", lambda number: number),
    "time": _on("text", "time", as_time) + _on("time", "time", lambda moment: moment),
    "days": _span(timedelta(days=1)),
    "hours": _span(timedelta(hours=1)),
    "minutes": _span(timedelta(minutes=1)),
}
NAMED = [name for name in SIGNATURES if name.isidentifier() and name not in ("in", "not")]


def misuse(name: str, given: list[str]) -> tuple[str, str]:
    """The cause and the remedy, when `name` has no signature for what is given."""
    subject = "'.field' or '[...]'" if name == "[]" else f"'{name}'"
    takes = ", or ".join(" and ".join(map(a_kind, signature.takes)) for signature in SIGNATURES[name])
    return f"{subject} cannot take {' and '.join(given) or 'nothing'}", f"it takes {takes}"


@cache
def function(name: str) -> Function:
    """The function as the evaluator calls it: exact, or `Incomputable`."""
    by_types = {
        types: signature.compute
        for signature in SIGNATURES[name]
        for types in product(*([each for each in KINDS if kind in (KINDS[each], "any")] for kind in signature.takes))
    }

    def call(*values: Value) -> Value:
        compute = by_types.get(tuple(map(type, values)))
        if compute is None:
            raise Incomputable("; ".join(misuse(name, [show(value) for value in values])))
        try:
            return compute(*values)
        except DecimalException:
            raise Incomputable(_TOO_LONG) from None
        except OverflowError:
            raise Incomputable("the time or duration is out of range; keep within the years 1 to 9999") from None

    return call
