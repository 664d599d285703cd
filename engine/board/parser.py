"""Rule text to trees. A mistake is `Unreadable`, with its place in the file."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, reduce
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken, v_args
from lark.exceptions import VisitError
from lark.visitors import Transformer

from engine.board import functions
from engine.board.syntax import (
    LIST,
    NOW,
    Aggregate,
    Apply,
    Atom,
    Binding,
    Condition,
    Constant,
    Member,
    Negation,
    Place,
    Rule,
    Term,
    Test,
    Variable,
    make_rule,
    named,
    with_definitions,
    write,
    write_term,
)
from engine.board.values import Boolean
from engine.protocol import exact
from engine.protocol.documents.governance import MAX_RULE_TEXT
from engine.protocol.documents.problems import Unreadable
from engine.protocol.suggest import did_you_mean

MAX_NESTING = 60
MAX_CONDITIONS = 100
RESULT, ARGS = "result", "args"  # What an Action's `returns` calls the Tool's answer and the call's arguments.
RESERVED = ("if", "not", "in", "for", "true", "false", "null", NOW)

Locate = Callable[[int], Place]  # From an offset in the text.

_GRAMMAR = r"""
rules: rule*
rule: sum ["if" conditions] "."
conditions: condition ("," condition)*
query: conditions "."?
term: sum

?condition: positive | NOT positive -> negation
?positive: sum -> bare
    | sum COMPARE sum -> comparison
    | sum EQUALS sum -> binding
    | sum IN sum -> member
    | LABEL sum IN sum -> keyed_member

?sum: product | sum (PLUS | MINUS) product -> operation
?product: signed | product TIMES signed -> operation
?signed: path | MINUS signed -> negative
?path: primary | path FIELD -> field | path OPEN sum "]" -> item
?primary: (NUMBER | TEXT) -> literal
    | VARIABLE -> variable
    | NAME -> word
    | OPEN (sum ("," sum)*)? "]" -> sequence
    | "(" sum ")"
    | NAME "(" (sum ("," sum)*)? ")" -> call
    | NAME "(" LABEL sum ("," LABEL sum)* ")" -> atom
    | NAME "(" [sum] "for" conditions ")" -> aggregate

NOT: "not"
IN: "in"
EQUALS: "="
PLUS: "+"
MINUS: "-"
OPEN: "["
TIMES: /[*\/]/
COMPARE.2: /[=!<>]=|[<>]/
LABEL.2: /[^\W\d]\w*[ \t]*:(?!-)|[^\W\d]\w*:(?=-[\w(])/
FIELD.2: /\.[^\W\d]\w*\b(?!\()/
VARIABLE: /[A-Z]\w*/
NAME: /[^\W\dA-Z]\w*/
NUMBER: /[0-9]+(\.[0-9]+)?/
TEXT: /"([^"\\\n]|\\.)*"/
%ignore /\s+/
%ignore /#[^\n]*/
"""
_WORDS = {"true": Boolean.TRUE, "false": Boolean.FALSE, "null": None}
_AGGREGATES = ("sum", "min", "max", "count")
_FORM = "A rule is 'name(field: Term, ...) if condition, condition.' and ends with a full stop."
_DOUBLE_QUOTES = 'Write text between plain double quotes, on one line: "like this".'
_COMMAS = "Join conditions with a comma. For 'or', write two rules with the same head."
_REMEDIES = {
    **dict.fromkeys("\"'“”\u2018\u2019", _DOUBLE_QUOTES),
    **dict.fromkeys(["and", "or", "AND", "OR", "&", "|", ";"], _COMMAS),
    **dict.fromkeys(["IF", "If", "NOT", "Not", "IN", "In", "FOR", "For"], "Write keywords in lowercase."),
    ":": "Write 'if' between a rule's head and its conditions, and ':' only after a field's name.",
    "!": "Write 'not' before a condition, or != between two terms.",
    "%": "A comment starts with #. Write 2% as 0.02.",
    "?": "A variable starts with a capital letter, and has no '?'.",
}


def parse_rules(text: str, locate: Locate, given: Iterable[str] = ()) -> list[Rule]:
    return [make_rule(head, conditions, given=given) for head, conditions in _parse(text, locate, "rules")]


def parse_conditions(text: str, locate: Locate) -> list[Condition]:
    conditions: list[Condition] = _parse(text, locate, "query")
    return conditions


def parse_term(text: str, locate: Locate) -> Term:
    term: Term = _parse(text, locate, "term")
    return term


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", start=["rules", "query", "term"])


def _parse(text: str, locate: Locate, start: str) -> Any:
    if len(text) > MAX_RULE_TEXT:
        raise Unreadable(*locate(0), f"The rules pass {MAX_RULE_TEXT:,} characters.", "Move data into facts.")
    try:
        tree = _parser().parse(text, start=start)
        _check_nesting(tree, locate)
        return _Builder(locate).transform(tree)
    except UnexpectedCharacters as error:
        cause = f"The character {error.char!r} has no meaning here."
        raise Unreadable(*locate(error.pos_in_stream or 0), cause, _REMEDIES.get(error.char, _FORM)) from None
    except UnexpectedToken as error:
        raise _unexpected(error, text, locate) from None
    except VisitError as error:
        raise error.orig_exc from None


def _unexpected(error: UnexpectedToken, text: str, locate: Locate) -> Unreadable:
    token, accepts = error.token, error.accepts or set()
    if token.type == "$END":
        missing = "a full stop" if "DOT" in accepts else "')'" if "RPAR" in accepts else "the rest"
        return Unreadable(*locate(max((token.end_pos or 0) - 1, 0)), "The text ends too early.", f"Add {missing}.")
    before = text[: token.start_pos].split()
    remedy = _REMEDIES.get(token) or _REMEDIES.get(before[-1] if before else "")
    if not remedy and token.type == "LPAR":
        remedy = "The name of a fact or a function starts with a lowercase letter."
    if not remedy and "DOT" in accepts:
        remedy = "Before it, end the rule with a full stop, or put a comma between two conditions."
    if not remedy and "RPAR" in accepts:
        remedy = "Before it, put a comma or ')'. Every field is written 'name: Term'."
    return Unreadable(*locate(token.start_pos or 0), f"'{token[:40]}' is not expected here.", remedy or _FORM)


def _depth(term: Term) -> int:
    return 1 + max(map(_depth, term.arguments), default=0) if isinstance(term, Apply) else 0


def _check_nesting(tree: Tree[Token], locate: Locate) -> None:
    level = [tree]
    for _ in range(MAX_NESTING):
        level = [child for each in level for child in each.children if isinstance(child, Tree)]
    for token in (child for each in level for part in each.iter_subtrees() for child in part.children):
        if isinstance(token, Token):
            cause = f"This is nested more than {MAX_NESTING} levels deep."
            raise Unreadable(*locate(token.start_pos or 0), cause, "Name parts of it with 'V = ...'.")


def _term(part: Term | Atom) -> Term:
    if isinstance(part, Atom):
        cause = f"'{part.name}(...)' is a fact, and has no value."
        raise Unreadable(*part.at, cause, "Make it a condition of its own, and use a variable from it here.")
    return part


def _variable(part: Term | Atom, remedy: str) -> Variable:
    if not (isinstance(part, Variable) and part.name.isidentifier() and part.name[0].isupper()):
        raise Unreadable(*part.at, "A variable is expected here.", remedy)
    return part


def _label(token: Token) -> str:
    return token[:-1].rstrip()


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """One method for each name in the grammar."""

    def __init__(self, locate: Locate) -> None:
        super().__init__(visit_tokens=False)
        self.locate = locate

    def at(self, token: Token) -> Place:
        return self.locate(token.start_pos or 0)

    def rules(self, *rules: tuple[Atom, list[Condition]]) -> Any:
        return rules

    def rule(self, head: Term | Atom, conditions: list[Condition] | None) -> tuple[Atom, list[Condition]]:
        if not isinstance(head, Atom):
            raise Unreadable(*head.at, "A rule starts with the fact that it derives.", _FORM)
        return head, conditions or []

    def conditions(self, *conditions: Condition) -> list[Condition]:
        if len(conditions) > MAX_CONDITIONS:
            raise Unreadable(*conditions[0].at, f"There are over {MAX_CONDITIONS} conditions here.", "Split the rule.")
        return list(conditions)

    def query(self, conditions: list[Condition]) -> list[Condition]:
        return conditions

    def term(self, part: Term | Atom) -> Term:
        return _term(part)

    def negation(self, word: Token, inner: Condition) -> Condition:
        at = self.at(word)
        match inner:
            case Atom():
                return Negation(inner, at)
            case Test(term):
                return Test(Apply("not", (term,), at), at)
            case Member(None, item, container):
                return Test(Apply("not", (Apply("in", (item, container), at),), at), at)
        raise Unreadable(*at, "'not' cannot stand before this.", "Use != to say that two terms differ.")

    def bare(self, part: Term | Atom) -> Condition:
        return part if isinstance(part, Atom) else Test(part, part.at)

    def comparison(self, left: Term, sign: Token, right: Term) -> Test:
        return Test(self.operation(left, sign, right), left.at)

    def binding(self, left: Term, _sign: Token, right: Term) -> Condition:
        variable = _variable(left, "'=' gives a variable its value. To compare two terms, write ==.")
        if isinstance(right, Variable) and isinstance(right.definition, Aggregate):
            return replace(right.definition, variable=variable)
        return Binding(variable, _term(right), left.at)

    def member(self, item: Term, word: Token, container: Term) -> Condition:
        if isinstance(item, Variable):
            return Member(None, item, _term(container), item.at)
        return self.comparison(item, word, container)

    def keyed_member(self, label: Token, item: Term, _word: Token, container: Term) -> Member:
        remedy = "Write 'Key: Value in Container', with two variables."
        key = _variable(Variable(_label(label), self.at(label)), remedy)
        return Member(key, _variable(item, remedy), _term(container), key.at)

    def operation(self, left: Term, sign: Token, right: Term) -> Apply:
        return Apply(str(sign), (_term(left), _term(right)), self.at(sign))

    def negative(self, sign: Token, inner: Term) -> Apply:
        return Apply("-", (_term(inner),), self.at(sign))

    def field(self, owner: Term, name: Token) -> Apply:
        return Apply("[]", (_term(owner), Constant(name[1:], self.at(name))), owner.at)

    def item(self, owner: Term, _bracket: Token, position: Term) -> Apply:
        return Apply("[]", (_term(owner), _term(position)), owner.at)

    def literal(self, token: Token) -> Constant:
        try:
            return Constant(exact.parse(str(token)), self.at(token))
        except exact.InvalidJson:
            remedy = f"Write it as in JSON: up to {exact.MAX_DIGITS} digits, no leading zero, and \\\\ for a backslash."
            raise Unreadable(*self.at(token), f"{token[:40]} cannot be read.", remedy) from None

    def variable(self, name: Token) -> Variable:
        return Variable(str(name), self.at(name))

    def word(self, name: Token) -> Term:
        if name in _WORDS:
            return Constant(_WORDS[name], self.at(name))
        if name in (NOW, RESULT, ARGS):
            return self.variable(name)
        remedy = f'Write "{name}" for text, {name.capitalize()} for a variable, or {name}() for a fact.'
        if name.startswith("_"):
            remedy = "Leave out a field that does not matter."
        raise Unreadable(*self.at(name), f"'{name}' alone means nothing.", remedy)

    def sequence(self, bracket: Token, *items: Term) -> Apply:
        return Apply(LIST, tuple(map(_term, items)), self.at(bracket))

    def call(self, name: Token, *arguments: Term) -> Term | Atom:
        at, terms = self.at(name), tuple(map(_term, arguments))
        if not terms:
            return Atom(str(name), {}, at)
        if name not in functions.NAMED:
            otherwise = f"If it is a fact, name its fields: {name}(field: Term)."
            if name in _AGGREGATES:
                otherwise = "Write sum(Term for condition, ...) or count(for condition, ...)."
            raise Unreadable(*at, f"There is no function '{name}'.", did_you_mean(name, functions.NAMED, otherwise))
        if name in ("min", "max", "concat") and 2 < len(terms) <= MAX_NESTING:
            folded = reduce(lambda left, right: Apply(str(name), (left, right), at), terms)
            if _depth(folded) > 2 * MAX_NESTING:  # The text's own nesting was counted before this was folded.
                raise Unreadable(*at, "This is nested too deeply.", "Name parts of it with 'V = ...'.")
            return folded
        return Apply(str(name), terms, at)

    def atom(self, name: Token, *parts: Any) -> Atom:
        fields: dict[str, Term] = {}
        for label, term in zip(parts[::2], parts[1::2], strict=True):
            if _label(label) in fields:
                raise Unreadable(*self.at(label), f"The field '{_label(label)}' is named twice.", "Keep one.")
            fields[_label(label)] = _term(term)
        return Atom(str(name), fields, self.at(name))

    def aggregate(self, name: Token, term: Term | None, conditions: list[Condition]) -> Variable:
        at = self.at(name)
        if name not in _AGGREGATES or (term is None) != (name == "count"):
            remedy = "Write sum(Term for condition, ...), likewise min and max, or count(for condition, ...)."
            raise Unreadable(*at, f"This '{name}(...)' is not an aggregate.", remedy)
        if not isinstance(conditions[0], Atom | Member):
            cause = "An aggregate's first condition says what its rows are, and this one has no rows."
            raise Unreadable(*conditions[0].at, cause, "Start with a fact, or with 'Item in List'.")
        each = named(_term(term)) if term else None
        text = f"{name}({f'{write_term(term)} ' if term else ''}for {', '.join(map(write, conditions))})"
        body = with_definitions(conditions, filter(None, [each]))
        return Variable(text, at, Aggregate(Variable(text, at), str(name), each, body, text, at))
