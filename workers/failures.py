"""An exception as a failure report, with its stack trace and without its secrets."""

import os
import re
import traceback
from collections.abc import Iterable
from urllib.parse import quote

from engine.protocol import exact
from engine.protocol.wire import Failure, LockedJob

MAX_TRACE = 16_384
REMOVED = "[removed]"
SHORTEST_SECRET = 8

SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_LOOKS_SECRET = re.compile(
    r"""(?ix)
    (?: (\b(?:bearer|basic)\s+) [\w.~+/=-]{8,}
      | ((?:api[_-]?key|token|secret|password)["']?\s{0,3}[=:]\s{0,3}["']?) [^\s"'&,;)]{8,}
      | (://[^/\s:@]{1,100}:) [^/\s@]{1,200} (?=@)
      | \b(?:sk-|rlt_|AIza) [\w*-]{8,} )"""
)


def spellings(secrets: Iterable[str]) -> frozenset[str]:
    """Each secret as a server may echo it: without 'Bearer' or a last slash, in a URL, or inside JSON text."""
    found = set[str]()
    for secret in secrets:
        scheme, _, rest = secret.partition(" ")
        for part in (secret, secret.rstrip("/"), rest if scheme.lower() in ("bearer", "basic", "token") else ""):
            escaped = exact.dumps(part)[1:-1]
            found |= {part, quote(part, safe="", errors="replace"), escaped, escaped.replace("/", "\\/")}
    return frozenset(each for each in found if len(each) >= SHORTEST_SECRET)


def without(text: str, secrets: Iterable[str]) -> str:
    """Remove these very secrets. A very short one would take innocent text with it, and is left."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, REMOVED)
    return text


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Remove these secrets, those in the environment, and whatever else looks like one."""
    from_environment = [value for name, value in os.environ.items() if SECRET_NAME.search(name)]
    text = without(exact.printable(text), spellings([*secrets, *from_environment]))
    return _LOOKS_SECRET.sub(lambda found: (found[1] or found[2] or found[3] or "") + REMOVED, text)


def failed(job: LockedJob, error: BaseException, secrets: Iterable[str] = ()) -> Failure:
    """A failure that costs one attempt."""
    trace = redact("".join(traceback.format_exception(error)), secrets)
    return Failure(
        error_message=redact(f"{type(error).__name__}: {error}", secrets)[:2000],
        error_details=trace
        if len(trace) <= MAX_TRACE
        else f"{trace[: MAX_TRACE // 2]}\n...\n{trace[5 - MAX_TRACE // 2 :]}",
        retries=max(0, job.retries - 1),
        retry_timeout=job.agent_work.retry_backoff_ms if job.agent_work else 2000,
    )
