"""One lease on an agent node or a Case: run the loop, and turn however it ends into a report."""

import hashlib
import logging
import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from engine.protocol.errors import LIMIT_REASONS, Denied, FileUnavailable, InvalidRequest, NotFound, Refused
from engine.protocol.providers import route
from engine.protocol.wire import (
    AGENT_PROFILE,
    AgentWork,
    AttemptMetadata,
    CallKind,
    CallState,
    Completion,
    Failure,
    Report,
    ResolvedFile,
)
from workers import failures
from workers.agent import loop, prompt
from workers.agent.board import BoardToolbox
from workers.agent.conversation import Conversation
from workers.agent.faults import BUDGET_EXHAUSTED, CONFIGURATION, FILE_INTEGRITY, AttemptFault, Final, Unavailable
from workers.agent.journal import Journal
from workers.agent.models import Models
from workers.agent.options import AgentOptions
from workers.agent.tool_servers import ToolServers
from workers.agent.toolbox import McpToolbox
from workers.held import Held, LetGo

log = logging.getLogger(__name__)


def run(
    options: AgentOptions,
    held: Held,
    models_of: Callable[..., Models] = Models,
    servers_of: Callable[..., ToolServers] = ToolServers,
) -> Report:
    """`rulith test` gives its own models and tools."""
    job, work = held.job, held.job.agent_work
    if work is None or work.profile_version != AGENT_PROFILE:
        return Failure(error_message=f"This worker runs only {AGENT_PROFILE} work.", error_code=CONFIGURATION)
    began, secrets = time.monotonic(), set[str]()
    journal, models = Journal(held), models_of(held, work, options, secrets)
    report: Completion | Failure
    try:
        toolbox: loop.Toolbox
        if work.board_tools:
            opening = (toolbox := BoardToolbox(work, job.variables)).opening()
        else:
            toolbox, opening = (
                McpToolbox(work, servers_of(held, options, secrets)),
                prompt.opening(work, job.variables, [*(job.prior_writes or []), *job.prior_failed_writes]),
            )
        try:
            said = loop.converse(journal, models, toolbox, Conversation(_files(held, work)), opening)
        finally:
            held.flush()
        value = prompt.read_answer(work, said)
        report, extra = Completion(variables={work.result_variable: value}), {"confidence": _confidence(value)}
    except LetGo:
        journal.keep()
        raise
    except Exception as error:
        report, error_type = _failure(held, _meaning(error), journal, secrets)
        log.warning("job %s, attempt %s: %s", job.id, job.attempt, error_type)
        extra = {"error_type": error_type}
    report.agent = _metadata(work, journal, models, duration_ms=round((time.monotonic() - began) * 1000), **extra)
    return report


def _failure(held: Held, error: Exception, journal: Journal, secrets: set[str]) -> tuple[Failure, str]:
    """The report, and the error's type."""
    failure = failures.failed(held.job, error, secrets)
    if not isinstance(error, AttemptFault):
        return failure, type(error).__name__
    failure.error_message = failures.redact(str(error), secrets)[:2000]
    if isinstance(error, Final):
        failure.error_code, failure.retries = error.error_type, held.job.retries
        return failure, error.error_type
    if isinstance(error, Unavailable):
        failure.deferred, failure.retries = True, held.job.retries
        failure.retry_timeout = round((error.retry_after or 0) * 1000)
    # A model that starts afresh may make the same write again, in other words.
    failure.keep_conversation = journal.may_have_written()
    return failure, error.error_type


def _files(held: Held, work: AgentWork) -> list[tuple[ResolvedFile, bytes]]:
    found = []
    for file in work.resolved_files:
        try:
            content = held.ask(partial(held.engine.file, held.lease, file.file_id))
        except (FileUnavailable, NotFound) as missing:
            raise Final(missing.message, FILE_INTEGRITY) from None
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise Final(f"The file '{file.name}' is not as it was uploaded.", FILE_INTEGRITY)
        found.append((file, content))
    return found


def _meaning(error: Exception) -> Exception:
    """Most refusals mean that the Job is no longer ours. The rest are faults to report."""
    if not isinstance(error, Refused):
        return error
    if error.reason in LIMIT_REASONS:
        return Final(error.message, BUDGET_EXHAUSTED)
    if isinstance(error, InvalidRequest | Denied):
        return Final(error.message, CONFIGURATION)
    if error.reason in ("DIVERGENT_STEP", "SEQUENCE", "OPEN_STEP", "STEP_FINISHED"):
        return error  # Letting go would only replay the same disagreement for ever.
    raise error


def _confidence(value: Any) -> Any:
    given = value.get("_confidence") if isinstance(value, dict) else None
    return (
        float(given) if isinstance(given, int | Decimal) and not isinstance(given, bool) and 0 <= given <= 100 else None
    )


def _metadata(work: AgentWork, journal: Journal, models: Models, **extra: Any) -> AttemptMetadata:
    turns = [step for step in journal.steps if step.kind == CallKind.MODEL]
    answered = [step for step in turns if step.state == CallState.COMPLETED]
    counted = [step for step in answered if step.prompt_tokens is not None]
    model = (answered or turns)[-1].model if turns else work.model
    provider = route(models.providers, model or "")
    return AttemptMetadata(
        model=model,
        requested_model=work.model if answered and model != work.model else None,
        provider={"gemini": "google-gemini"}.get(provider.type, provider.type) if provider else None,
        attempt=journal.held.job.attempt,
        tools=work.tools,
        result_variable=work.result_variable,
        prompt_hash=models.prompt_hash,
        prompt_tokens=sum(step.prompt_tokens or 0 for step in counted) if counted else None,
        completion_tokens=sum(step.completion_tokens or 0 for step in counted) if counted else None,
        **extra,
    )
