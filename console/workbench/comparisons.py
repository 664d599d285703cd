"""Comparisons in words: the test of a condition's branch, and the thresholds in a clause's rule."""

import re
from dataclasses import replace
from functools import partial

from console.workbench import fields
from console.workbench.fields import Field, Place
from engine.apl.expressions import PATH
from engine.protocol import exact
from engine.protocol.documents import rewriting
from engine.protocol.errors import InvalidRequest

SIGNS = {
    ">": "is more than",
    ">=": "is at least",
    "<": "is less than",
    "<=": "is at most",
    "==": "is",
    "!=": "is not",
}
_SIGN, _NUMBER = r"[<>]=?|[=!]=", r"-?\d+(?:\.\d+)?"
_SIMPLE_TEST = re.compile(rf"(?P<subject>{PATH.pattern}) *(?P<sign>{_SIGN}) *(?P<literal>.+)")
_THRESHOLD = re.compile(rf"(?P<sign>{_SIGN})\s*(?:(?P<unit>\w+)\()?(?P<number>{_NUMBER})(?(unit)\))(?=\s*(?:[,)]|$))")
_QUOTED_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|#.*')
_ALWAYS = "true"


def _literal(typed: str, sign: str, declared_type: str) -> str:
    """What was typed as CEL. The variable's declared type says whether 17 is a number or a text."""
    if declared_type == "string":
        return exact.readable(typed)
    if re.fullmatch(_NUMBER, typed) or (typed in ("true", "false", "null") and sign in ("==", "!=")):
        return typed
    if declared_type in ("number", "integer") or sign not in ("==", "!="):
        raise InvalidRequest("Write a number to compare it with, such as 1200 or 49.90.")
    return exact.readable(typed)


def _in_parts(expression: str, types: dict[str, str]) -> list[str]:
    """The subject, the sign and the value. Whatever would not be written back the same is a subject as a whole."""
    if found := _SIMPLE_TEST.fullmatch(expression.strip()):
        literal = re.sub(r"""\A'([^'"\\]*)'\Z""", r'"\1"', found["literal"])
        typed = exact.json_or_text(literal) if literal.startswith('"') else literal
        try:
            if _literal(typed, found["sign"], types.get(found["subject"], "")) == literal and typed == typed.strip():
                return [found["subject"], found["sign"], typed]
        except InvalidRequest:
            pass
    return ["" if expression == _ALWAYS else expression, "", ""]


def branch_test(place: Place, types: dict[str, str]) -> Field:
    """`types` has the declared type of each variable that is known."""

    def write(source: str, typed: list[str]) -> str:
        subject, sign, value = [each.strip() for each in [*typed, "", "", ""]][:3]
        if sign not in SIGNS:
            if value:
                raise InvalidRequest("Choose how to compare it, or empty the value.")
            return place.write(source, subject or _ALWAYS)
        if not subject:
            raise InvalidRequest("Name the variable to compare.")
        left = subject if PATH.fullmatch(subject) else f"({subject})"
        return place.write(source, f"{left} {sign} {_literal(value, sign, types.get(subject, ''))}")

    return Field(place.called("If"), "test", _in_parts(place.value, types), write, {"": "is true"} | SIGNS)


def thresholds(place: Place) -> list[Field]:
    """A field for each number that a clause's rule compares something with."""
    rule: str = place.value
    bare = _QUOTED_OR_COMMENT.sub(lambda found: " " * len(found[0]), rule)

    def write(start: int, end: int, source: str, typed: list[str]) -> str:
        if not re.fullmatch(_NUMBER, number := "".join(typed).strip()):
            raise InvalidRequest("Write a number, such as 1200 or 49.90.")
        return _reworded(place.write(source, rule[:start] + number + rule[end:]), place, rule[start:end], number)

    made = []
    for position, found in enumerate(_THRESHOLD.finditer(bare)):
        label = f"{_subject_in_words(bare, found.start())} {SIGNS[found['sign']]}"
        label += f" ({found['unit']})" if found["unit"] else ""
        here = replace(place, name=f"{place.name}.{position}", label=label[:1].upper() + label[1:])
        hint = "The wording follows, if it has this number once."
        made.append(Field(here, "line", [found["number"]], partial(write, *found.span("number")), hint=hint))
    return made


def _reworded(source: str, rule: Place, old: str, new: str) -> str:
    """Approvers read the clause's wording, so it must not go on naming the old threshold."""
    path = (*rule.path[:-1], "text")
    wording, count = re.subn(rf"(?<![\w.,]){re.escape(old)}(?![.,]?\d|\w)", new, str(rewriting.value(source, path)))
    return rewriting.assign(source, path, wording) if count == 1 else source


def _subject_in_words(rule: str, end: int) -> str:
    """What stands before a sign. In `refund(amount: A), A <= 100`, that is "refund amount"."""
    start, depth = end, 0
    while start and (depth or rule[start - 1] not in ",(["):
        start -= 1
        depth += (rule[start] in ")]") - (rule[start] in "([")
    meanings: dict[str, str] = {}
    for fact, inside in re.findall(r"(\w+)\(([^()]*)\)", rule):
        for field, variable in re.findall(r"(\w+)\s*:\s*([A-Z]\w*)\s*(?:,|$)", inside):
            meanings.setdefault(variable, f"{fact} {field}".replace("_", " "))
    return " ".join(re.sub(r"\w+", lambda word: meanings.get(word[0], word[0]), rule[start:end]).split())


def otherwise(place: Place) -> Field:
    """A clause's `else`, as the groups that are asked. Other terms of their review are kept."""
    review = place.at("review")

    def write(source: str, typed: list[str]) -> str:
        groups = fields.as_names("".join(typed))
        return review.write(source, groups) if groups else place.write(source, "deny")

    shown = ", ".join(map(str, fields.listed(review.value)))
    hint = "Groups, with commas between them. With none, the call is refused."
    return Field(place.called("Otherwise, ask"), "line", [shown], write, hint=hint)
