"""What the Constitution would have said to each write of a recorded conversation.

The conversation is followed as it happened: a write that took effect changes the board, whatever its verdict.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from engine.board import calls
from engine.board.board import Board
from engine.board.log import Call, Outdating, Result
from engine.board.recipe import Action
from engine.board.transcripts import Recorded, Transcript, recorded_calls
from engine.board.values import from_json
from engine.board.verdicts import Verdict, judge
from engine.protocol import exact, patterns
from engine.protocol.exact import Json

FAILURE = r'(?i)\s*(error\b|\{\s*"error"\s*:(?!\s*(null|false)))'


@dataclass(frozen=True)
class Judged:
    position: int  # Among all of the conversation's tool calls, from 0.
    call: Call
    applied: bool | None  # None if no result was recorded.
    eligible: bool  # Whether the board would have offered a call with these arguments.
    verdict: Verdict


@dataclass
class Backtest:
    board: Board  # What each conversation starts from.
    failure: str = FAILURE  # Matches the start of a failed call's result.
    skipped: Counter[str] = field(default_factory=Counter)  # Calls that no Action describes, by tool.

    def replay(self, transcript: Transcript) -> Iterator[Judged]:
        board, actions = self.board, self.board.recipe.actions
        by_name = {each.spec.tool.partition("@")[0]: each for each in actions.values()} | actions
        for position, each in enumerate(recorded_calls(transcript)):
            action = by_name.get(each.tool)
            if action is None or each.arguments is None:
                self.skipped[each.tool if action is None else f"{each.tool} with unreadable arguments"] += 1
                continue
            call, eligible = _as_call(board, action, each.arguments)
            applied = was_applied(each, self.failure)
            if action.spec.effect == "write":
                yield Judged(position, call, applied, eligible, judge(board, call))
            origin = f"call {position} ({each.tool})"
            if applied:
                board = board.apply([Result(origin=origin, call=call, result=exact.json_or_text(each.result or ""))])
            elif applied is None:
                board = board.apply([Outdating(origin=origin, call=call)])


def was_applied(call: Recorded, failure: str) -> bool | None:
    return None if call.result is None else not patterns.match_start(failure, call.result)


def _as_call(board: Board, action: Action, arguments: Json) -> tuple[Call, bool]:
    for offered in calls.eligible_calls(board, action.name)[0]:
        if all(from_json(arguments.get(name)) == from_json(value) for name, value in offered.arguments.items()):
            return offered.model_copy(update={"arguments": arguments}), True
    # The recorded agent had no board. Where an argument is just a variable, its value is still known.
    plain = {term.strip(): name for name, term in action.spec.args.items() if isinstance(term, str)}
    bindings = {variable: arguments.get(plain[variable]) for variable in action.variables if variable in plain}
    return Call(action=action.name, arguments=arguments, bindings=bindings), False
