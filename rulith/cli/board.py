"""`board`. It needs no server."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.protocol import exact
from rulith.cli.documents import AsJson
from rulith.cli.files import say

if TYPE_CHECKING:
    from engine.board.board import Board

Facts = Annotated[Path | None, typer.Option(help="JSON lines; complete for each name that it holds.")]
Now = Annotated[str, typer.Option(metavar="TIME", help="The value of `now`, in ISO 8601. Default: this moment.")]


def board(
    rules: Annotated[Path, typer.Argument(help="A Capability (.yaml), or a bare file of rules.")],
    facts: Facts = None,
    now: Now = "",
    why: Annotated[str, typer.Option(metavar="ATOM", help="Print why this is true, or why not.")] = "",
    as_json: AsJson = False,
) -> None:
    """Print what the rules derive from the facts. Exits with 1 on a fault."""
    from engine.board import proofs, questions
    from rulith.cli import board_files

    evaluated = board_files.board_from(rules, facts, now)
    faults = [str(fault) for fault in evaluated.facts.faults()]
    if why:
        proof = questions.why(evaluated, why)
        for line in [exact.dumps(proof)] if as_json else proofs.lines(proof):
            say(line)
    else:
        faults += _print_derived(evaluated, as_json)
        for each in questions.missing_in(evaluated, evaluated.facts.gaps(evaluated.recipe.program.rules)):
            say(f"Unknown without {each.text}.", sys.stderr)
    if not (why or as_json):
        _print_case(evaluated)
    for fault in faults:
        say(f"{rules}: fault: {fault}", sys.stderr)
    raise typer.Exit(bool(faults))


def _print_derived(board: "Board", as_json: bool) -> list[str]:
    """Returns a fault for each name with a value that cannot leave the board."""
    from engine.board.values import Incomputable, show_atom, to_json

    faults = {}
    for name in filter(str.isidentifier, board.recipe.program.rules):
        for fields in map(board.recipe.program.declarations[name].named, board.facts[name].rows):
            try:
                plain = {name: {field: to_json(value) for field, value in fields.items()}}
            except Incomputable as cause:
                faults[name] = f"In '{name}', {cause}."
            else:
                say(exact.dumps(plain) if as_json else show_atom(name, fields, exact.MAX_BYTES))
    return list(faults.values())


def _print_case(board: "Board") -> None:
    from engine.board import calls, questions, verdicts

    for action in board.recipe.actions.values():
        for call in calls.eligible_calls(board, action.name)[0] if action.spec.effect == "write" else []:
            verdict = verdicts.judge(board, call)
            clauses = ", ".join(each.clause for each in verdict.clauses)
            say(f"Eligible: {calls.show_call(call)}: {verdict.decision}{f' ({clauses})' if clauses else ''}")
    for case in board.recipe.cases:
        if outcome := questions.outcome(board, case):
            say(f"Outcome of {case}: {outcome.name} {exact.readable(outcome.result)}")
