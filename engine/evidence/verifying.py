"""What a receipt shows to somebody who has only the public key. It needs no server."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from engine.board import questions
from engine.board.agent import check_agent
from engine.board.board import Board
from engine.board.capability import check_capability
from engine.board.log import read_entry
from engine.evidence import rejudging
from engine.protocol import edits, exact, receipts
from engine.protocol.documents.checking import load
from engine.protocol.documents.kinds import AGENT, CAPABILITY
from engine.protocol.exact import Json
from engine.protocol.wire import CallKind


@dataclass(frozen=True)
class Findings:
    run: Json
    entries: int
    documents: list[Json]
    decisions: list[Json]
    outcome: Json | None  # As the verifier has derived it from the receipt's facts.
    verdicts: list[Json]  # Of the calls that a tool server's clauses judged, derived again likewise.
    gaps: list[str]  # What can no longer be shown or derived.


def verify(receipt: Any, key: Ed25519PublicKey) -> Findings:
    entries = receipts.check(receipt, key)
    # A later entry for a call replaces an earlier one.
    run, calls = entries[0], {each["id"]: each for each in entries if each["entry"] == "call"}

    def of(kind: str) -> list[Json]:
        return [each for each in entries if each["entry"] == kind]

    erasure = next((each for each in of("event") if each["type"] == "RUN_ERASED"), None)
    cause = f"erased by {erasure['actor']} at {erasure['at']}" if erasure else "withheld, or past its retention"
    without = Counter(
        each["entry"] for each in [run, *of("task"), *of("fact"), *calls.values()] if "content" not in each
    )
    listed = ", ".join(f"{count} {kind}{'' if count == 1 else 's'}" for kind, count in without.items())
    gaps, outcome = [f"The content of {listed} is not here: {cause}."] if without else [], None
    if run.get("outcome"):
        needed = [run, *of("fact"), *(calls[fact["call"]] for fact in of("fact") if fact["call"])]
        if all("content" in each for each in needed):
            outcome = _derive(run, of("document"), of("fact"), calls)
        else:
            gaps.append(f"So the outcome '{run['outcome']}' is signed, but cannot be derived again.")
    verdicts = []
    if judged := sum(map(rejudging.was_judged_by_clauses, calls.values())):
        if all(rejudging.is_whole(each) for each in calls.values() if each["kind"] == CallKind.TOOL):
            verdicts = rejudging.rejudge(of("document"), calls, of("event"))
        else:
            gaps.append(f"The verdicts on {judged} of its calls are signed, but cannot be derived again.")
    decisions = [_decision(task, calls.get(task["call"], {})) for task in of("task") if task["signers"]]
    return Findings(_plain(run), len(entries), [*map(_plain, of("document"))], decisions, outcome, verdicts, gaps)


def _plain(entry: Json) -> Json:
    return {name: value for name, value in entry.items() if name not in ("entry", "hash", "salt", "content", "digest")}


def _decision(task: Json, call: Json) -> Json:
    request = call.get("content", {}).get("request")
    about = {"tool": call.get("tool"), "arguments": request.get("arguments") if isinstance(request, dict) else None}
    about |= {"edits": made} if (made := edits.of(request)) else {}
    return _plain(task) | about | {"callState": call.get("state")} | dict(task.get("content", {}))


def _derive(run: Json, documents: list[Json], facts: list[Json], calls: dict[str, Json]) -> Json:
    capabilities = {
        each["key"]: load(each["content"], check_capability) for each in documents if each["kind"] == CAPABILITY
    }
    [recipe] = [
        load(each["content"], check_agent, {CAPABILITY: capabilities}).recipe
        for each in documents
        if each["kind"] == AGENT
    ]
    assert recipe is not None
    log = [
        read_entry(
            each["content"]
            | ({"result": calls[each["call"]]["content"]["result"].get("result")} if each["call"] else {})
        )
        for each in facts
    ]
    derived = questions.outcome(Board.of(recipe, log), run["definition"].partition("/")[2])
    recorded = [run["outcome"], run["content"]["variables"]["result"]]
    if derived is None or exact.canonical([derived.name, derived.result]) != exact.canonical(recorded):
        found = f"'{derived.name}' with {exact.readable(derived.result)}" if derived else "no outcome"
        raise receipts.Broken(
            f"Entry 1 says '{recorded[0]}' with {exact.readable(recorded[1])}, but the rules and evidence give {found}."
        )
    return {"name": derived.name, "result": derived.result, "proof": derived.proof}
