"""How many tokens one model call may produce, when its author has not said."""

from collections.abc import Mapping
from decimal import Decimal

from engine.providers.prices import Rates
from engine.runs.journal import totals

ROOMY = 32_000  # Reasoning counts towards the limit, and can take tens of thousands of tokens before the first word.
SMALLEST = 256  # With less room than this, a call is refused or held rather than cut short.


def choose(
    rates: Rates | None,
    prompt: int,
    plain: int,
    budget_left: Decimal | None,
    caps: list[totals.Share],
    used: Mapping[str, Decimal],
) -> int:
    """As many as the money allows. `plain` is enough for a reply without reasoning.

    A call that gets no answer is charged its worst case, so it takes only half of what is left, as long as that is
    more than `plain`. The other half can then pay for a fallback, or for the project's other calls.
    """
    if rates is None or not rates.output:
        return ROOMY
    for_prompt = rates.worst_case(prompt, 0)
    per_token = rates.worst_case(prompt, 1) - for_prompt

    def affordable(usd: Decimal) -> int:
        return int((usd - for_prompt) / per_token)

    limits = [ROOMY]
    if budget_left is not None:
        limits.append(max(affordable(budget_left) // 2, min(plain, affordable(budget_left))))
    for cap in caps:
        # Room under a project's cap comes back, so a call waits for it rather than go below `plain`.
        limits.append(max(affordable(cap.most - used.get(cap.key, 0)) // 2, min(plain, affordable(cap.most) // 2)))
    return max(SMALLEST, min(limits))
