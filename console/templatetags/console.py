"""How states, times, money, models and values look, wherever they show."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from django import template
from django.template.defaultfilters import filesizeformat
from django.urls import reverse
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator

from console import exact_text, paging, search
from engine import readers
from engine.gate import controls
from engine.protocol import exact
from engine.protocol.wire import CallState
from engine.providers.directory import SCRIPTED
from engine.runs.files import id_in
from engine.runs.models import Call, JobState, Run
from engine.runs.payloads import Payloads

register = template.Library()
register.filter("visible", exact_text.visible)
register.filter("json", exact_text.as_html)
register.filter("lines_against", exact_text.lines_against)

# The tone gives the colour and the icon.
_STATES = {
    "busy": {
        "ACTIVE": "Active",
        "LOCKED": "Running",
        "STARTED": "Started",
        "CLAIMED": "Claimed",
        "WRITING": "Being written",
    },
    "waiting": {
        "AVAILABLE": "Open",
        "OPEN": "Queued",
        "PROPOSED": "Awaiting approval",
        "AWAITING_APPROVAL": "Awaiting approval",
        "AWAITING_CHILD": "Delegating",
        "AWAITING_BOARD": "Waiting",
        "AWAITING_TURN": "Waiting",
        "AWAITING_READS": "Reading again",
        "QUEUED": "Queued",
        "UNPINNED": "Not pinned yet",
        "PERSON": "Needs a person",
        "approval_required": "Needs approval",
    },
    "paused": {"SUSPENDED": "Suspended", "PAUSED": "Paused", "HELD": "Held"},
    "good": {
        "COMPLETED": "Completed",
        "APPROVED": "Approved",
        "ONLINE": "Online",
        "ENABLED": "Enabled",
        "PINNED": "Pinned",
        "PASSED": "Passed",
        "ADOPTED": "Adopted",
        "true": "True",
    },
    "warning": {
        "OUTCOME_UNKNOWN": "Outcome unknown",
        "OVERDUE": "Overdue",
        "WEAK": "Weak",
        "WARNING": "Warning",
        "unknown": "Unknown",
        "NO_KEY": "No key",
        "UNPRICED": "Unpriced",
        "NOT_SAVED": "Not saved",
    },
    "bad": {
        "FAILED": "Failed",
        "DENIED": "Denied",
        "REJECTED": "Rejected",
        "ERROR": "Error",
        "BPMN_ERROR": "Business error",
    },
    "alarm": {"INCIDENT": "Incident", "NO_CREDIT": "Out of credit", "STOPPED": "Stopped", "DRIFT": "Manifest changed"},
    "off": {
        "CANCELLED": "Cancelled",
        "OFFLINE": "Offline",
        "DISABLED": "Disabled",
        "WITHDRAWN": "Withdrawn",
        "REVOKED": "Revoked",
        "false": "False",
    },
    "read": {"read": "Read"},
    "write": {"write": "Write"},
}
_EFFECTS = {
    "deny": ("denied", "would have denied"),
    "review": ("sent to review", "would have sent to review"),
    "evidence_missing": ("could not judge", "could not have judged"),
}
_LOOKS = {state: (tone, word) for tone, words in _STATES.items() for state, word in words.items()}


@register.filter
def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


register.filter("joined", lambda first, second: f"{first}{second}")
register.filter("pairs", lambda mapping: list(mapping.items()))  # A key called "items" would hide the method.
register.filter("is_id", lambda text: bool(search.ID.fullmatch(text)))
register.filter("at", lambda mapping, key: mapping[key])
register.filter("split", lambda text: text.split())


@register.filter
def lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text.rstrip())


@register.filter
def ticks(text: str) -> SafeString:
    """The engine writes commands between backticks."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#icon-{}"/></svg>', name)


@register.simple_tag
def status(state: str) -> SafeString:
    tone, word = _LOOKS.get(state, ("off", words(state)))
    return format_html('<span class="status {}">{}{}</span>', tone, icon(tone), word)


@register.simple_tag
def model(name: str, markup: bool = True) -> str:
    """A model's name. The starter's stand-in must never pass for an AI."""
    scripted = name.startswith(SCRIPTED)
    if not markup:
        return f"{name} (scripted, not an AI)" if scripted else name
    pattern = '<code>{}</code> <span class="tag notice">scripted, not an AI</span>' if scripted else "<code>{}</code>"
    return format_html(pattern, exact_text.visible(name))


@register.simple_tag(takes_context=True)
def when(context: template.Context, moment: datetime | None) -> str:
    if moment is None:
        return "never"
    seconds = (moment - context["now"]).total_seconds()
    size, unit = next(each for each in [(86400, "d"), (3600, "h"), (60, "min"), (0, "")] if abs(seconds) >= each[0])
    if size:
        text = ("in {} {}" if seconds > 0 else "{} {} ago").format(round(abs(seconds) / size), unit)
    else:
        text = "in under a minute" if seconds > 0 else "just now"
    utc = moment.astimezone(UTC)
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', utc.isoformat(), f"{utc:%Y-%m-%d %H:%M:%S} UTC", text
    )


@register.filter
def milliseconds(count: float) -> str:
    return (
        f"{count:.0f} ms"
        if count < 1000
        else f"{count / 1000:,.1f} s"
        if count < 600_000
        else lasting(timedelta(milliseconds=count))
    )


@register.filter
def until(start: datetime, end: datetime) -> str:
    return milliseconds((end - start).total_seconds() * 1000)


@register.filter
def usd(amount: Decimal | None) -> str:
    """Cents at least, and every further digit that is not zero."""
    if amount is None:
        return ""
    whole, _, fraction = f"{amount:f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


@register.filter
def short(row_id: Any) -> str:
    return str(row_id)[-8:]  # As `SHORT_ID`, so that a search finds it.


@register.filter
def counted(number: int) -> str:
    return f"{paging.MOST_COUNTED}+" if number > paging.MOST_COUNTED else str(number)


@register.filter
def address(run: Run) -> str:
    return reverse(readers.of(run).NOUN, args=[run.id])


@register.filter
def call_state(call: Call) -> str:
    """An unsent call is PROPOSED whatever it waits for, so its Job is asked."""
    if call.error_type in (controls.DENIED, controls.LIMIT_REACHED):
        return "DENIED"
    if call.state not in (CallState.PROPOSED, CallState.APPROVED) or call.job is None:
        return call.state
    if call.job.held:
        return "HELD"
    if call.state == CallState.APPROVED or call.job.state == JobState.AWAITING_APPROVAL:
        return call.state
    return "INCIDENT" if call.job.state == JobState.FAILED else "QUEUED"


@register.filter
def effect(objection: dict[str, Any]) -> str:
    """What a clause or a limit did to a call, or would have done."""
    done, would = _EFFECTS[objection["effect"]]
    return would if objection["observed"] else done


@register.filter
def as_time(text: str) -> datetime:
    return datetime.fromisoformat(text)


@register.filter
def defined_by(run: Run) -> str:
    return readers.of(run).DEFINED_BY


@register.filter
def lasting(span: timedelta | None) -> str:
    seconds = span.total_seconds() if span else 0
    size, unit = next(
        each for each in [(86400, "d"), (3600, "h"), (60, "min"), (1, "s")] if seconds >= each[0] or each[0] == 1
    )
    return f"{seconds / size:.1f}".removesuffix(".0") + f" {unit}"


@register.inclusion_tag("console/parts/values.html")
def values(given: Any, masked: frozenset[str] = frozenset(), *, exactly: bool = False) -> dict[str, Any]:
    """An object as rows of name and exact value. A name that could be misread is quoted."""
    if not isinstance(given, dict) or not given:
        return {"whole": given, "exactly": exactly}
    rows = [
        (name if re.fullmatch(r"[\w.-]+", name, re.ASCII) else exact_text.as_html(name), value, name in masked)
        for name, value in given.items()
    ]
    return {"rows": rows, "exactly": exactly}


@register.filter
def cell(value: Any) -> str:
    """Text as it reads, without quotes, and no more than a table has room for."""
    return exact_text.visible(Truncator(value if isinstance(value, str) else exact.readable(value)).chars(300))


@register.filter
def files(value: Any) -> list[dict[str, Any]]:
    """The value's file references, if that is all that it holds: nothing may hide behind a link."""
    listed = value if isinstance(value, list) else [value]
    return listed if all(map(_is_reference, listed)) else []


def _is_reference(value: Any) -> bool:
    match value:
        case {"fileId": _, "name": str(), "contentType": str(kind), "size": int(size), "sha256": str(digest), **more}:
            plain = re.fullmatch(r"[\w.+-]{1,80}/[\w.+-]{1,80} [0-9a-f]{64}", f"{kind} {digest}", re.ASCII)
            return bool(plain and id_in(value) and 0 <= size < 1 << 40 and not more)
    return False


@register.simple_tag
def file_link(reference: dict[str, Any]) -> SafeString:
    address, name = reverse("file", args=[id_in(reference)]), exact_text.visible(str(reference["name"]))
    return format_html(
        '<a href="{}">{}</a> <span class="muted">{}</span>', address, name, filesizeformat(reference["size"])
    )


@register.simple_tag(takes_context=True)
def action(context: template.Context, name: str) -> SafeString:
    """What every form needs in order to reach one of its page's actions. With no name, its buttons say which."""
    fields = {"csrfmiddlewaretoken": context["csrf_token"], "do": name, "project": context["project_id"]}
    return format_html_join(
        "", '<input type="hidden" name="{}" value="{}">', [each for each in fields.items() if each[1]]
    )


@register.simple_tag(takes_context=True)
def page_address(context: template.Context, parameter: str, number: int) -> str:
    query = context["request"].GET.copy()
    query[parameter] = str(number)
    return f"?{query.urlencode()}"


@register.filter
def business_key(run: Run) -> str:
    return str(Payloads(run).open(run.business_key) or "") if run.business_key else ""
