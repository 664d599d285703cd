from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from ninja.errors import HttpError

from engine.api.plumbing import error_response

View = Callable[[HttpRequest], HttpResponse]


def refuse_unreadable(get_response: View) -> View:
    """Turn away, before any view, the requests that the layers below would misread."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = request.headers.get("Content-Length", "")
        has_files = request.path.startswith("/inbox/")
        limit = settings.FILE_UPLOAD_MAX_MEMORY_SIZE if has_files else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if "\x00" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            fault = HttpError(400, "The address holds a NUL character. Remove it.")
        elif "Transfer-Encoding" in request.headers and not length:  # Django would see an empty body.
            fault = HttpError(411, "Send the body with a Content-Length.")
        elif length.isdecimal() and int(length) > limit:
            fault = HttpError(413, f"The request is larger than {limit // (10 << 20) * 10} MiB. Send less.")
        elif (response := get_response(request)).status_code == 405 and request.path.startswith("/api/"):
            fault = HttpError(405, f"This route takes {response['Allow']}.")
        else:
            return response
        return error_response(request, fault)

    return middleware
