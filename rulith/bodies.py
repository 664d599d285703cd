"""How large a request's body may be."""

from django.conf import settings


def has_files(path: str) -> bool:
    return path.startswith("/inbox/")


def size_limit(path: str) -> int:
    return settings.FILE_UPLOAD_MAX_MEMORY_SIZE if has_files(path) else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
