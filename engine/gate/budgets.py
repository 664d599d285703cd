"""Limits on a Job's model calls, and what they cost. Workers report tokens; only the engine prices them."""

from decimal import Decimal

from engine.gate import reply_limit
from engine.protocol.errors import StepRejected
from engine.protocol.wire import NO_ANSWER, NO_CREDIT, AgentWork, AttemptMetadata, CallState, ResolvedFile, StepReport
from engine.providers import alerts, prices
from engine.providers.directory import Directory
from engine.runs.journal import charges, progress, totals
from engine.runs.models import Call, Job
from engine.runs.stops import Hold
from engine.runs.unit import Unit

FRAMING_TOKENS = 1024  # What a provider adds around the messages, such as its own preamble about tools.


def file_tokens(file: ResolvedFile) -> int:
    """Providers count by pixel or page and not by byte, so unlike the rest this is no strict bound."""
    return max(progress.IMAGE_TOKENS, file.size_bytes // 20 if file.content_type == "application/pdf" else 0)


def reserve(unit: Unit, job: Job, work: AgentWork, call: Call, report: StepReport) -> Hold | None:
    """Let a model call go only if its worst case fits. One that is reported afterwards is judged on the past.

    Past the Job's own limits it is refused. Past the project's it must wait, and the answer says why.
    """
    so_far, limits, ahead = progress.of(job), work.limits, report.state == CallState.STARTED
    if limits.max_turns and so_far.turns >= limits.max_turns:
        raise StepRejected(f"The agent has used its {limits.max_turns} turns (max_turns).", reason="TURN_LIMIT")
    if limits.max_tokens_total and so_far.tokens >= limits.max_tokens_total:
        message = f"The agent has used {so_far.tokens} of its {limits.max_tokens_total} tokens (max_tokens_total)."
        raise StepRejected(message, reason="TOKEN_LIMIT")
    provider = Directory().provider_for(call.model)
    prompt = so_far.context + FRAMING_TOKENS + (0 if so_far.turns else so_far.file_tokens)
    rates = prices.rates_for(call.model, provider, call.started_at or unit.now, prompt)
    call.provider, call.reserved_at = provider.id if provider else "", unit.now
    chosen = None
    if work.max_tokens_is_default and report.ask_max_tokens:
        left = limits.budget_usd - so_far.cost_usd if limits.budget_usd else None
        caps = totals.of_spend(unit.project, Decimal(0), unit.now)
        chosen = reply_limit.choose(
            rates, prompt, work.max_tokens, left, caps, totals.used((cap.key for cap in caps), unit)
        )
    progress.update(job, max_tokens=chosen)
    call.reserved_usd = rates.worst_case(prompt, chosen or work.max_tokens) if rates else None
    shares = totals.of_spend(unit.project, call.reserved_usd or Decimal(0), unit.now) if ahead else []
    if call.reserved_usd is None and (shares or limits.budget_usd):
        message = f"{'budget_usd' if limits.budget_usd else 'A spending limit'} needs a price for '{call.model}'."
        raise StepRejected(f"{message} Add one under Settings, Model Prices.", reason="BUDGET_UNPRICED")
    most, worst = limits.budget_usd, call.reserved_usd or 0
    if most and (so_far.cost_usd >= most or (ahead and so_far.cost_usd + worst > most)):
        raise StepRejected(
            f"The next call could cost ${worst:.6f}, and ${so_far.cost_usd:.6f} of the "
            f"${most} budget is spent. Raise budget_usd{'' if chosen else ', or lower max_tokens'}.",
            reason="BUDGET",
        )
    refused = totals.take(unit, call, shares)
    return _no_room(refused) if refused else None


def _no_room(refused: totals.Share) -> Hold:
    why = f"Its next model call could cost ${refused.amount:.4f}, which would pass the project's {refused.text}."
    return Hold(f"{why} It goes on when there is room.")


def hold_reason(unit: Unit, call: Call) -> Hold | None:
    """Asked at a claim, so that a Job is not handed to a worker only to be held."""
    shares = totals.of_spend(unit.project, call.reserved_usd, unit.now) if call.reserved_usd else []
    refused = totals.too_much(shares, totals.used(each.key for each in shares)) if shares else None
    return _no_room(refused) if refused else None


def charge_usage(unit: Unit, job: Job, work: AgentWork, call: Call, report: StepReport) -> None:
    answered = report.state == CallState.COMPLETED
    totals.count(unit, call, False)
    if report.error_type == NO_CREDIT and call.provider:
        alerts.note_no_credit(call.provider, unit.now)
    if not answered:
        # The next call brings the same messages again. Counting them twice would let an outage eat the budget.
        progress.update(job, context=progress.of(job).context - len(call.request))
    if report.prompt_tokens is not None and report.completion_tokens is not None:
        usage = prices.Usage(
            report.prompt_tokens,
            report.completion_tokens,
            report.cache_read_tokens or 0,
            report.cache_write_tokens or 0,
        )
        _price(unit, job, call, usage)
        tokens = context = usage.input + usage.output
    elif answered:
        # Missing usage is not free: sizes stand in for tokens, and the reservation for the cost.
        most = progress.of(job).max_tokens or work.max_tokens
        tokens = context = progress.of(job).context + min(most, len(unit.payloads.seal(report.result)))
        charges.forfeit(unit, job, call)
    else:
        if report.error_type == NO_ANSWER:
            charges.forfeit(unit, job, call)
        return
    so_far = progress.of(job)
    progress.update(
        job,
        tokens=so_far.tokens + tokens,
        turns=so_far.turns + answered,
        context=context if answered else so_far.context,
    )


def _price(unit: Unit, job: Job, call: Call, usage: prices.Usage) -> None:
    call.prompt_tokens, call.completion_tokens, call.cache_read_tokens = (usage.input, usage.output, usage.cache_read)
    rates = prices.rates_for(call.model, Directory().get(call.provider), call.started_at or unit.now, usage.input)
    if rates:
        call.price_source, call.priced_as = rates.source, rates.matched
    charges.charge(unit, job, call, rates.cost(usage) if rates else None)


def charge_attempt(unit: Unit, job: Job, metadata: AttemptMetadata) -> None:
    """For a worker that journals nothing, and reports its tokens at the end."""
    if metadata.prompt_tokens is None and metadata.completion_tokens is None:
        return
    usage, model = (
        prices.Usage(metadata.prompt_tokens or 0, metadata.completion_tokens or 0),
        metadata.model or job.model,
    )
    rates = prices.rates_for(model, Directory().provider_for(model), unit.now, usage.input)
    progress.update(job, tokens=progress.of(job).tokens + usage.input + usage.output)
    charges.charge(unit, job, None, rates.cost(usage) if rates else None)
