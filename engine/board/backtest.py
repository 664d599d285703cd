"""What the Constitution would have said to each call of a recorded conversation.

The conversation is followed as it happened: a write that took effect changes the board, whatever its verdict.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from engine.board import calls
from engine.board.board import Board
from engine.board.log import Call, Outdating, Rejected, Result
from engine.board.questions import missing_in
from engine.board.recipe import Action
from engine.board.syntax import NOW
from engine.board.transcripts import Recorded, Transcript, recorded_calls
from engine.board.values import from_json, to_json
from engine.board.verdicts import Verdict, judge, refusals
from engine.protocol import patterns
from engine.protocol.actions import ActionResult
from engine.protocol.exact import Json

FAILURE = r'(?i)\s*(error\b|\{\s*"error"\s*:(?!\s*(null|false)))'


@dataclass(frozen=True)
class Judged:
    position: int  # Among all of the conversation's tool calls, from 0.
    call: Call
    applied: bool | None  # None if no result was recorded.
    eligible: bool  # Whether the board would have offered a call with these arguments.
    verdict: Verdict
    lacks: tuple[str, ...] = ()  # The `auto` reads that a Case would have made first, and the conversation did not.

    @property
    def decision(self) -> str:
        return "not_judged" if self.lacks else self.verdict.decision


@dataclass
class Backtest:
    board: Board  # What each conversation starts from.
    failure: str = FAILURE  # Matches the start of a failed call's result.
    skipped: Counter[str] = field(default_factory=Counter)  # Calls that no Action describes, by tool.

    def replay(self, transcript: Transcript) -> Iterator[Judged]:
        """Each write, and each read that a clause guards."""
        board, actions = self.board, self.board.recipe.actions
        guarded = {name for clause in board.recipe.clauses.values() for name in clause.actions}
        at = next((to_json(now) for (now,) in board.facts[NOW].rows), None)
        by_name = {each.spec.tool.partition("@")[0]: each for each in actions.values()} | actions
        for position, each in enumerate(recorded_calls(transcript)):
            action = by_name.get(each.tool)
            if action is None or each.arguments is None:
                self.skipped[each.tool if action is None else f"{each.tool} with unreadable arguments"] += 1
                continue
            call, eligible = _as_call(board, action, each.arguments)
            applied = was_applied(each, self.failure)
            origin = f"call {position} ({each.tool})"
            if action.spec.effect == "write" or action.name in guarded:
                verdict = judge(board, call)
                yield Judged(position, call, applied, eligible, verdict, _lacking(board, action, eligible, verdict))
                if eligible and verdict.decision == "deny" and not applied:
                    board = board.apply(
                        refusals(origin, call, [board.recipe.clauses[r.clause] for r in verdict.clauses])
                    )
            if applied:
                answer = ActionResult.of_text(each.result or "")
                board = board.apply(
                    [Result(origin=origin, call=call, result=answer.result, is_text=answer.is_text, at=at)]
                )
            elif applied is None and action.spec.effect == "write":
                board = board.apply([Outdating(origin=origin, call=call, at=at)])


def _lacking(board: Board, action: Action, eligible: bool, verdict: Verdict) -> tuple[str, ...]:
    missing = list(verdict.missing) if verdict.decision == "evidence_missing" else []
    missing += [] if eligible else missing_in(board, board.facts.gaps([action.when]))
    return tuple(sorted({name for each in missing for name in each.actions if board.recipe.actions[name].spec.auto}))


def was_applied(call: Recorded, failure: str) -> bool | None:
    return None if call.result is None else not patterns.match_start(failure, call.result)


def _as_call(board: Board, action: Action, arguments: Json) -> tuple[Call, bool]:
    with suppress(Rejected):
        return calls.resolve(board, action.name, arguments), True  # As in a Case.
    for offered in calls.eligible_calls(board, action.name)[0]:
        if all(from_json(arguments.get(name)) == from_json(value) for name, value in offered.arguments.items()):
            return offered.model_copy(update={"arguments": arguments}), False
    # The recorded agent had no board. Where an argument is just a variable, its value is still known.
    plain = {term.strip(): name for name, term in action.spec.args.items() if isinstance(term, str)}
    bindings = {variable: arguments.get(plain[variable]) for variable in action.variables if variable in plain}
    return Call(action=action.name, arguments=arguments, bindings=bindings), False
