"""An agent node's toolbox: its bound MCP tools and its delegates, each call journaled before it is sent."""

import math
from functools import partial

from engine.protocol import config, exact, relays
from engine.protocol.errors import StepRejected
from engine.protocol.exact import Json
from engine.protocol.wire import (
    MAX_PAYLOAD_BYTES,
    NOT_SENT,
    AgentWork,
    CallKind,
    CallState,
    Delegate,
    Policy,
)
from workers import failures, sending
from workers.agent import prompt, tool_schemas
from workers.agent.faults import Unavailable
from workers.agent.journal import Journal
from workers.agent.tool_servers import ToolServers
from workers.faults import Fault, NotSent
from workers.held import LetGo
from workers.mcp import results
from workers.mcp.client import ErrorResult
from workers.mcp.results import ToolResult
from workers.tools import scrub

MAX_REPAIRS = 2  # Of the answer, in one conversation.


class McpToolbox:
    def __init__(self, work: AgentWork, servers: ToolServers) -> None:
        self.work, self.servers = work, servers
        self.bindings = {binding.ref: binding for binding in work.tool_bindings}
        self.delegates = {delegate.ref: delegate for delegate in work.delegates}
        self._listed: set[str] = set()  # The servers whose tools are at hand.
        for binding in work.tool_bindings:
            servers.require_allowed(binding)

    def describe(self) -> list[Json]:
        names = tool_schemas.aliases([*self.bindings, *self.delegates])
        tools = [
            {"name": names[ref], "ref": ref, **self.servers.definition(binding).to_wire()}
            for ref, binding in self.bindings.items()
        ]
        return tools + [
            {
                "name": names[ref],
                "ref": ref,
                "description": each.description,
                "inputSchema": each.input_schema,
                "frozen": True,
            }
            for ref, each in self.delegates.items()
        ]

    def run(self, journal: Journal, tool: Json, call: Json) -> None:
        if tool["ref"] in self.delegates:
            self._delegate(journal, self.delegates[tool["ref"]], call)
        else:
            self._call(journal, tool, call)

    def conclude(self, journal: Journal) -> Json | None:
        """The engine checks the answer, and an invalid one costs an attempt, which is a new conversation.

        A new conversation may make this one's writes again in other words. So one that has written is first asked to
        repair its answer.
        """
        turns = [step for step in journal.steps[: journal.position] if step.kind == CallKind.MODEL]
        answered = [step for step in turns if step.state == CallState.COMPLETED]
        repairs = sum(prompt.is_repair(step.request) for step in answered)
        has_turns_left = len(answered) < (self.work.limits.max_turns or math.inf)
        if not (journal.may_have_written() and repairs < MAX_REPAIRS and has_turns_left):
            return None
        return prompt.repair(self.work, answered[-1].result["content"])

    def _delegate(self, journal: Journal, delegate: Delegate, call: Json) -> None:
        """The engine runs the process and finishes the step. The lease ends meanwhile."""
        step = journal.current
        arguments, fault = tool_schemas.read_arguments(call, delegate.input_schema, delegate.input_schema)
        record = partial(
            journal.record,
            CallKind.DELEGATION,
            request={"callId": call["id"], "arguments": arguments},
            tool_ref=delegate.ref,
        )
        try:
            wanted = (
                CallState.PROPOSED if delegate.policy == Policy.APPROVAL_REQUIRED and not step else CallState.STARTED
            )
            if not fault and not record(wanted).state.finished:
                raise LetGo
        except StepRejected as refusal:
            if not (refusal.reason or "").startswith("DELEGATION_"):
                raise
            fault = refusal.message
        if fault:
            record(CallState.FAILED, **self._not_sent(fault))

    def _call(self, journal: Journal, tool: Json, call: Json) -> None:
        binding, step = self.bindings[tool["ref"]], journal.current
        # A call that the engine has seen carries the policy that it applied, which may be stricter than the binding's.
        writes = binding.policy != Policy.READ or bool(step and step.policy not in (None, Policy.READ))
        if writes:
            self.servers.forget(binding)  # A write is checked against the tool as it is right now.
        if writes or binding.server not in self._listed:
            journal.held.flush()  # Listing the tools is a request, and the model's answer must not wait for it.
        live = self.servers.definition(binding)
        self._listed.add(binding.server)
        arguments, flaw = tool_schemas.read_arguments(call, tool["inputSchema"], live.input_schema)
        request = step.request if step else {"callId": call["id"], "arguments": arguments}
        if flaw and not step:
            journal.record(CallKind.TOOL, CallState.FAILED, request, tool_ref=binding.ref, **self._not_sent(flaw))
            return
        state = CallState.PROPOSED if binding.policy == Policy.APPROVAL_REQUIRED and not step else CallState.STARTED
        outgoing = sending.OutgoingCall(
            journal.draft(CallKind.TOOL, state, request, tool_ref=binding.ref, tool_definitions={binding.ref: live}),
            writes=writes,
            transmit=lambda key, writes: self._result(self.servers.call(binding, request["arguments"], key, writes)),
            result_of=self._result_of,
            was_started=bool(step and step.state == CallState.STARTED),
            has_next=True,
        )
        try:
            step = sending.send(journal.held, self.servers.options.spool, outgoing, journal.remember)
        except Fault as fault:
            raise Unavailable(f"{binding.ref}: {fault}", "TOOL_UNAVAILABLE", fault.retry_after) from fault
        if not step.state.finished:
            raise LetGo  # A person is asked, and the engine has ended the lease.

    def _not_sent(self, why: str) -> Json:
        return {"result": self._result_of(NotSent(f"Not sent: {why}")), "error_type": NOT_SENT}

    def _result_of(self, fault: Fault) -> Json:
        result = fault.result if isinstance(fault, ErrorResult) else results.plain(str(fault), is_error=True)
        return self._result(result)

    def _result(self, result: ToolResult) -> Json:
        secrets = failures.spellings(self.servers.secrets)
        whole = failures.without(result.text(), secrets)
        kept = whole.encode(errors="replace")[: config.settings.agent.max_tool_result_bytes]
        text, room = whole[: len(kept.decode(errors="ignore"))], MAX_PAYLOAD_BYTES - results.NOTES_BYTES
        while (size := len(exact.dumps(text))) > room:  # Escapes can make it six times as long.
            text = text[: len(text) * 3 // 4]
        images, notes = result.images_within(room - size)
        content = "\n".join([text, *notes] if text else notes)
        stored: Json = {"content": content, "isError": result.is_error, "truncated": len(text) < len(whole)}
        stored |= {"images": images} if images else {}
        # The text is written for a model. Where a rule would read something else from it, the rule's value is kept too.
        if result.structured is not None or [content] != result.texts:
            value = scrub.result(relays.value_of(result.as_sent), secrets)
            if value != exact.json_or_text(content) and sending.can_be_reported(
                [stored, value], MAX_PAYLOAD_BYTES - 64
            ):
                stored["value"] = value
        return stored
