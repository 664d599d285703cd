from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.http.multipartparser import MultiPartParser
from ninja.errors import HttpError

from console.views import errors
from engine.api.plumbing import error_response
from rulith import bodies

View = Callable[[HttpRequest], HttpResponse]


def refuse_unreadable(get_response: View) -> View:
    """Turn away, before any view, the requests that the layers below would misread."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length, limit = str(request.META.get("CONTENT_LENGTH", "")), bodies.size_limit(request.path)
        if "\x00" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            fault = HttpError(400, "The address holds a NUL character. Remove it.")
        elif length.isdecimal() and int(length) > limit:
            fault = HttpError(413, f"The request is larger than {limit // (10 << 20) * 10} MiB. Send less.")
        elif (response := get_response(request)).status_code == 405 and request.path.startswith("/api/"):
            fault = HttpError(405, f"This route takes {response['Allow']}.")
        else:
            return response
        is_browser = request.method == "POST" and "text/html" in request.headers.get("Accept", "")
        return errors.unreadable(fault) if is_browser else error_response(request, fault)

    return middleware


class _NameKeepingParser(MultiPartParser):
    def sanitize_file_name(self, file_name: str) -> str | None:
        """Django's drops the narrow and wide spaces and the joiners in a name. `uploads.upload` judges it later."""
        file_name = file_name.replace("%22", '"')  # As a browser escapes a quotation mark.
        return file_name if super().sanitize_file_name(file_name) else None


def keep_file_names(get_response: View) -> View:
    """For the files of a Task's form. It must come before the CSRF check, which is the first to read the form."""

    def middleware(request: HttpRequest) -> HttpResponse:
        def parse(meta: Any, body: Any) -> Any:
            return _NameKeepingParser(meta, body, request.upload_handlers, request.encoding).parse()

        if bodies.has_files(request.path):
            request.parse_file_upload = parse  # type: ignore[method-assign, assignment]
        return get_response(request)

    return middleware
