"""A scripted stand-in for a model, in OpenAI's chat format. It follows fixed rules, and knows only the starter."""

import re
from typing import Any

from engine.protocol import exact
from engine.protocol.exact import Json
from engine.protocol.wire import FINISH
from rulith.starter import TOOL_SERVER, scripted_case

NOTE = "(Scripted answer.)"


def complete(request: Json) -> Json:
    messages = request["messages"]
    user = next((str(message["content"]) for message in messages if message["role"] == "user"), "")
    inputs = {name: exact.loads(value) for name, value in re.findall(r'<input name="(\w+)">([^<]*)</input>', user)}
    results = [message["content"] for message in messages if message["role"] == "tool"]
    tools = [tool["function"]["name"] for tool in request.get("tools", [])]
    if FINISH in tools:
        message = _tool_call(*scripted_case.next_call(request))
    elif f"{TOOL_SERVER}__refund" in tools:
        message = _refund(inputs.get("order_id"), results)
    elif isinstance(inputs.get("employees"), int):
        message = _triage(inputs["employees"], inputs.get("message") or "")
    else:
        message = {"content": f"{NOTE} This is not an AI. Add a real provider under Settings, AI Providers."}
    prompt, completion = len(exact.dumps(messages)) // 4, len(exact.dumps(message)) // 4
    return {
        "id": f"scripted-{len(messages)}",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [
            {
                "index": 0,
                "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
                "message": {"role": "assistant", **message},
            }
        ],
        "usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion},
    }


def _say(reason: str, **answer: Any) -> Json:
    return {"content": exact.dumps({**answer, "reason": f"{reason} {NOTE}"})}


def _call(tool: str, **arguments: Any) -> Json:
    return _tool_call(f"{TOOL_SERVER}__{tool}", arguments)


def _tool_call(tool: str, arguments: Json) -> Json:
    function = {"name": tool, "arguments": exact.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": f"call_{tool}", "type": "function", "function": function}]}


def _refund(order_id: Any, results: list[str]) -> Json:
    if not results:
        return _call("get_order", order_id=order_id)
    answer = results[-1].splitlines()[-1] if results[-1].startswith("An approver changed") else results[-1]
    if not answer.startswith("{"):  # An error, or a person's no.
        return _say(results[-1], refunded=False)
    order = exact.loads(results[0])
    owed = order["paid"] - order["refunded"]
    if len(results) > 1:
        return _say(
            f"The order was {order['delivery']}, so it was refunded.",
            refunded=True,
            amount=exact.loads(answer)["amount"],
        )
    if order["delivery"] == "delivered" or not owed:
        return _say("The order arrived intact." if owed else "The order is already refunded.", refunded=False)
    return _call("refund", order_id=order_id, amount=owed, reason=f"{order['item']}: {order['delivery']} in delivery")


def _triage(employees: int, message: str) -> Json:
    priority = "HIGH" if employees >= 500 else "MEDIUM" if employees >= 50 else "LOW"
    return _say(f"The company has {employees} employees.", priority=priority, _confidence=90 if message.strip() else 55)
