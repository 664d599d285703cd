"""Where each speaker of Chat Completions goes its own way."""

import re

from . import google
from .chat import Chat, call_turns, refuse_parameters
from .conversation import text_of
from .rules import require


class OpenAI(Chat):
    def check(self, body):
        if re.match(r"gpt-5|o\d", body["model"]):
            refuse_parameters(body, ["max_tokens"])
            require(
                body.get("temperature") in (None, 1),
                "temperature",
                "Unsupported value: 'temperature' supports only the default (1) with this model.",
                param="temperature",
                code="unsupported_value",
            )
        check_json_is_mentioned(body)


class Gateway(Chat):
    """Written before max_completion_tokens existed."""

    def check(self, body):
        name = "max_completion_tokens"
        require(name not in body, name, f"Unrecognized request argument supplied: {name}")


class DeepSeek(Chat):
    roles = ("system", "user", "assistant", "tool")
    faults = Chat.faults | {"no_credit": (402, "invalid_request_error", "Insufficient Balance")}

    def check(self, body):
        offered = response_format(body) != "json_schema"
        require(offered, "response_format", "This response_format type is unavailable now")
        check_json_is_mentioned(body)
        if (body.get("thinking") or {}).get("type") == "disabled":
            return
        for _, turn, call_id, message in call_turns(body["messages"]):
            # Another vendor's turn needs the field too, but it may be empty.
            sent, owed = message.get("reasoning_content"), self.seals.owed(turn, call_id)
            require(
                sent == self.reasoning(owed) if owed else sent is not None,
                "reasoning_content",
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
                code="invalid_request_error",
            )

    def seal(self, message, seal):
        message.update(content="", reasoning_content=self.reasoning(seal))

    def reasoning(self, seal):
        return f"A tool is needed here ({seal})."

    def usage(self, usage):
        cache = {"prompt_cache_hit_tokens": usage.cached, "prompt_cache_miss_tokens": usage.fresh}
        return super().usage(usage) | cache


class OpenRouter(Chat):
    faults = Chat.faults | {
        "no_credit": (402, None, "Insufficient credits."),
        "overloaded": (503, None, "No provider is available for this model."),
        "server_error": (502, None, "The provider returned an invalid response."),
        "error_in_200": (502, None, "The provider failed while generating."),
    }

    def check(self, body):
        for _, turn, call_id, message in call_turns(body["messages"]):
            if owed := self.seals.owed(turn, call_id):
                sent = [
                    {name: value for name, value in detail.items() if value is not None}
                    for detail in message.get("reasoning_details") or []
                ]
                require(sent == self.details(owed), "reasoning_details", "reasoning_details were changed.")

    def seal(self, message, seal):
        message.update(reasoning="A tool is needed here.", reasoning_details=self.details(seal))

    def details(self, seal):
        return [
            {"type": "reasoning.text", "text": "A tool is needed here.", "format": "unknown", "index": 0},
            {"type": "reasoning.encrypted", "data": seal, "id": "rs_1", "format": "unknown", "index": 1},
        ]

    def write(self, answer, conversation):
        body = super().write(answer, conversation)
        for choice in body["choices"]:
            choice["native_finish_reason"] = choice["finish_reason"]
        return body | {"provider": "Upstream"}

    def error(self, status, message, code=None, param=None):
        if code == "unsupported_parameter":
            return super().error(status, message, code, param)
        return {"error": {"code": status, "message": message}}

    def fail(self, fault):
        status, body, headers = super().fail(fault)
        return 200 if fault.kind == "error_in_200" else status, body, headers

    def listing(self, models):
        return {"data": [{"id": model, "name": model, "created": 0} for model in models]}


class GeminiOpenAI(Chat):
    call_prefix = "function-call-"
    tool_names = google.TOOL_NAMES

    def admit(self, headers, key):
        google.check_key(headers["Authorization"] == f"Bearer {key}")

    def check_schema(self, name, schema):
        super().check_schema(name, schema)
        # Google does not say which keywords this endpoint drops and which it refuses. These two
        # cannot be dropped without changing the shape of the arguments, so assume the worse.
        for node in google.subschemas(schema):
            google.check_single_type(node)
            require("$ref" not in node, "tool_schema", 'Unknown name "$ref": Cannot find field.')

    def check(self, body):
        messages = body["messages"]
        asked_at = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=0)
        for at, turn, call_id, message in call_turns(messages):
            if at > asked_at:
                extra = message["tool_calls"][0].get("extra_content") or {}
                signature = extra.get("google", {}).get("thought_signature")
                google.check_signature(self.seals, signature, turn, call_id)

    def seal(self, message, seal):
        message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": seal}}

    def usage(self, usage):
        # Thinking is billed as output but shows only in the total.
        return {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.visible,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
        }

    def error(self, status, message, code=None, param=None):
        if code == "unsupported_parameter":
            return super().error(status, message, code, param)
        return [google.error(status, message, code)]

    def fail(self, fault):
        status, body = google.failure(fault)
        return status, [body], {}

    def listing(self, models):
        return super().listing([f"models/{model}" for model in models])


def response_format(body):
    return (body.get("response_format") or {}).get("type")


def check_json_is_mentioned(body):
    if response_format(body) == "json_object":
        require(
            any("json" in text_of(message.get("content")).lower() for message in body["messages"]),
            "json_word",
            "'messages' must contain the word 'json' to use 'response_format' of type 'json_object'.",
            param="messages",
        )
