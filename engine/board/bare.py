"""A bare file of rules. Nothing declares its facts, so they are whatever a facts file holds."""

from collections.abc import Iterable

from engine.board.log import Snapshot
from engine.board.parser import parse_rules
from engine.board.program import BUILT_IN, Program
from engine.board.recipe import Recipe
from engine.board.relations import Declaration
from engine.board.rule_checks import check_rules, parsed
from engine.protocol.documents.checking import Checker, Surroundings
from engine.protocol.documents.problems import Problem
from engine.protocol.documents.yaml_text import Tree


def check_bare(text: str, snapshots: Iterable[Snapshot]) -> tuple[Recipe | None, list[Problem]]:
    check, declarations = Checker(Tree(text, source=text, spans={(): (0, len(text))}), Surroundings()), {}
    for snapshot in snapshots:
        fields = {name: "any" for row in snapshot.rows.values() for name in row}
        declarations[snapshot.fact] = Declaration(snapshot.fact, "input", fields, tuple(fields))
    rules = parsed(check, text, parse_rules)
    program = None if rules is None else check_rules(check, Program(declarations | BUILT_IN, {}), rules)
    return Recipe(program) if program else None, check.problems
