"""How an upload leaves again, from the API or the Console."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from engine.protocol.exact import Json


def as_download(reference: Json, content: bytes) -> HttpResponse:
    """Always as an attachment, so that an uploaded page can never run as one of ours."""
    headers = {
        "Content-Disposition": content_disposition_header(True, reference["name"]),
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cache-Control": "no-store",
    }
    return HttpResponse(content, content_type=reference["contentType"], headers=headers)
