"""Judging a receipt's calls again, from nothing but the receipt: its tool servers, its calls and its history."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from engine.board import verdicts
from engine.board.memory import Memory, PastCall, Wanted
from engine.gate.governed import check_governed
from engine.protocol import exact, recorded
from engine.protocol.documents.checking import load
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.exact import Json
from engine.protocol.receipts import Broken


def was_judged_by_clauses(call: Json) -> bool:
    return bool(call.get("verdict", {}).get("versions"))


def is_whole(call: Json) -> bool:
    return "content" in call and call["kept"] == "full"


def rejudge(documents: list[Json], calls: dict[str, Json], events: list[Json]) -> list[Json]:
    """What the clauses said to each call that they judged. Raises `Broken` if they now say something else."""
    servers = {
        (each["key"], each["version"]): load(each["content"], check_governed)
        for each in documents
        if each["kind"] == TOOL_SERVER
    }
    found = []
    for call, past in _in_order_of_judging(calls, events):
        (server, _, tool), content = call["tool"].partition("/"), call["content"]
        grounds = content.get("grounds", {})
        known = Memory(past.get(server, []), grounds.get("context", {}), grounds.get("caller", {}))
        asked = (tool, recorded.arguments_of(content["request"]), datetime.fromisoformat(call["verdict"]["at"]))

        def recall_all(_: Wanted, known: Memory = known) -> Memory:
            return known

        judged = [servers[server, number].verdict(*asked, recall_all) for number in call["verdict"]["versions"]]
        derived = verdicts.objections(filter(None, judged))
        signed = [each for each in call["verdict"].get("objections", []) if "clause" in each]
        if derived != signed:
            raise Broken(
                f"Call {call['number']} records the objections {exact.readable(signed)}, "
                f"but the rules and evidence give {exact.readable(derived)}."
            )
        found.append({"number": call["number"], "tool": call["tool"], "objections": derived})
    return sorted(found, key=lambda each: each["number"])


def _in_order_of_judging(
    calls: dict[str, Json], events: list[Json]
) -> Iterator[tuple[Json, dict[str, list[PastCall]]]]:
    """Each judged call, with the calls that counted as earlier at that point of the history, by server."""
    past: dict[str, dict[str, PastCall]] = {}
    unread = sorted(events, key=lambda event: -event["number"])
    for call in sorted(filter(was_judged_by_clauses, calls.values()), key=lambda call: call["verdict"]["after"]):
        while unread and unread[-1]["number"] <= call["verdict"]["after"]:
            event = unread.pop()
            if event["type"].startswith("TOOL_CALL_") and (subject := calls.get(event["details"].get("callId"))):
                _follow(past.setdefault(subject["tool"].partition("/")[0], {}), subject, event)
        yield call, {server: list(each.values()) for server, each in past.items()}


def _follow(past: dict[str, PastCall], call: Json, event: Json) -> None:
    if call["sentAt"] is None:
        return
    arguments, sent_at = recorded.arguments_of(call["content"]["request"]), datetime.fromisoformat(call["sentAt"])
    sent = PastCall(call["number"], call["tool"].partition("/")[2], arguments, None, sent_at)
    if event["type"] == "TOOL_CALL_STARTED":  # Only a write has this event.
        past[call["id"]] = sent
    elif event["type"] == "TOOL_CALL_COMPLETED":
        result = None if call["answeredBy"] else recorded.value_of(call["content"]["result"])
        moment = datetime.fromisoformat(event["at"]) if call["id"] in past else sent_at
        past[call["id"]] = replace(sent, result=result, at=moment)
    elif event["type"] == "TOOL_CALL_FAILED":
        past.pop(call["id"], None)
