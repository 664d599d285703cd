"""The pure heart of an Instance: from state and an outcome to the next state and its changes."""

from engine.apl.changes import End
from engine.apl.expressions import EvaluationFailed
from engine.apl.process import Process
from engine.apl.transition import EXPRESSION_FAILED, LOOP_EXHAUSTED, Token, Transition
from engine.protocol.exact import Json
from engine.protocol.outcomes import Outcome, Retried

# Nested loops that never wait could otherwise hold the Run's lock for a million hops.
MAX_HOPS = 10_000
RUNAWAY = "TOO_MANY_HOPS"


def start(process: Process, variables: Json) -> Transition:
    step = Transition(process, {"tokens": {}}, variables)
    step.tokens["1"] = Token("1", process.entry)
    step.arrive(step.tokens["1"])
    return _settle(step)


def resume(process: Process, state: Json, variables: Json, token_id: str, outcome: Outcome) -> Transition:
    step = Transition(process, state, variables)
    token = step.tokens[token_id]
    if isinstance(outcome, Retried):
        fresh = outcome.incident_type == LOOP_EXHAUSTED
        step.arrive(token, 1 if fresh else token.passes.get(token.node, 1))
    else:
        step.node_of(token).resume(step, token, outcome)
    return _settle(step)


def _settle(step: Transition) -> Transition:
    """Enter nodes until every token waits or has ended."""
    hops = 0
    while step.arrivals:
        token = step.arrivals.popleft()
        hops += 1
        if hops > MAX_HOPS:
            step.stop(token, RUNAWAY, f"The process passed {MAX_HOPS:,} nodes without waiting for anything.")
            continue
        try:
            step.node_of(token).enter(step, token)
        except EvaluationFailed as failure:
            # What led here is finished work, so it is kept and only this token stops.
            step.stop(token, EXPRESSION_FAILED, str(failure))
    if not step.tokens and not any(isinstance(change, End) for change in step.changes):
        step.ask(End())
    return step
