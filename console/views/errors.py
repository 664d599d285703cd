"""The pages that Django shows when no view of ours can answer."""

import sys

from django.http import HttpRequest, HttpResponse
from ninja.errors import HttpError

from console.pages import problem, send
from engine.db import disk, time_limits


def _bare(status: int, title: str, message: str) -> HttpResponse:
    """Without the frame, which needs a session and a database: either may be what is wrong."""
    return send("problem", {"title": title, "message": message}, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "It could not be read, or it names a host that is not in RULITH_ALLOWED_HOSTS."
    return _bare(400, "The request was refused", message)


def unreadable(fault: HttpError) -> HttpResponse:
    return _bare(fault.status_code, "Nothing was saved", f"{fault.message} Go back: what you typed is still there.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "Nothing was changed. Go back, and send it again. The Console needs cookies."
    return _bare(403, "This form has expired", message)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 403, "Your groups do not allow this.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 404, "There is no page at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    error = sys.exception()
    if error and (message := disk.explain(error)):
        return _bare(503, "There is no room to save anything", message)
    if time_limits.is_lock_timeout(error):
        return _bare(503, "This is busy", "Something else has held a lock on it for too long. Try again shortly.")
    return _bare(500, "Something went wrong", "The server's log says where. Try again in a moment.")
