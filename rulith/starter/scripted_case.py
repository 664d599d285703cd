"""The scripted model's way through a Case: it tries whatever the board offers. It understands nothing."""

import re

from engine.protocol import exact
from engine.protocol.exact import Json
from engine.protocol.wire import FINISH


def next_call(request: Json) -> tuple[str, Json]:
    """For a request in OpenAI's chat format."""
    told = [str(message["content"]) for message in request["messages"] if message["role"] in ("user", "tool")]
    called = [call["function"]["name"] for message in request["messages"] for call in message.get("tool_calls") or []]
    writes = [tool["function"]["name"] for tool in request["tools"] if "A write of" in tool["function"]["description"]]
    board, eligible = "\n".join(told), _eligible(told)
    if " is true" in re.findall(r"^Outcomes: .*", board, re.MULTILINE)[-1]:
        return FINISH, {}
    if asked := re.search(r"(\w+)\((.*)\): ask ", told[-1]):
        return "board_ask", {
            "fact": asked[1],
            "about": exact.loads(re.sub(r"(^|, )(\w+): ", r'\1"\2": ', asked[2]).join("{}")),
        }
    if untried := [name for name in eligible if name not in called]:
        return untried[0], {}
    if "board_state" not in called and (broken := _broken(board)):
        return "board_state", {"state": {"broken": broken}}
    if again := [name for name in eligible if name in writes]:
        return again[-1], {}
    return "board_stop", {"reason": "The board offers nothing more. (Scripted answer.)"}


def _eligible(told: list[str]) -> list[str]:
    """The Actions of the last whole list, with the changes since."""
    calls: list[str] = []
    for heading, block in re.findall(
        r"^(Eligible|Now eligible|No longer eligible):.*\n((?:  .*\n)*)", "\n".join([*told, ""]), re.MULTILINE
    ):
        listed = re.findall(r"^  (\w+\(.*)", block, re.MULTILINE)
        kept = [] if heading == "Eligible" else [call for call in calls if call not in listed]
        calls = kept if heading == "No longer eligible" else kept + listed
    return [call.partition("(")[0] for call in calls]


def _broken(board: str) -> list[Json]:
    """For the refunds Capability: one of each item that the complaint names."""
    message = "".join(re.findall(r"^  complaint\(.*message: (.*)", board, re.MULTILINE)).lower()
    names = dict.fromkeys(re.findall(r'^  item\(.*name: "([^"]*)"', board, re.MULTILINE))
    return [{"item": name, "qty": 1} for name in names if name.lower() in message]
